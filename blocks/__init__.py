"""Prefect blocks. Flows take them by name."""
