"""The DuckDB schema and views. Every published number is a query here."""
