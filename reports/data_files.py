"""Tables as Parquet and CSV. Each is staged as Parquet, so that one writer serves them all."""

import json
from collections.abc import Mapping
from pathlib import Path

import duckdb

from spanmend.reports.paper_tables import PaperTable
from spanmend.reports.tables import Rows
from spanmend.sql.database import Database

_BASE_TABLES = """
SELECT table_name, list(column_name ORDER BY column_index) FILTER (data_type = 'HUGEINT') AS huge
FROM duckdb_columns() WHERE table_oid IN (SELECT table_oid FROM duckdb_tables()) GROUP BY ALL
"""
_TYPES = {str: "VARCHAR", bool: "BOOLEAN", float: "DOUBLE", int: "BIGINT"}
_NOT_TEXT = {"boolean", "integer", "bigint", "double", "decimal", "timestamp"}
# A spreadsheet skips blanks before the sign, and some read the full-width signs too.
_FORMULA = r"^([\t\r\n]|[\s\pZ\pC]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"


def stage_base_tables(database: Database, label: str, stage: Path) -> None:
    for row in database.rows(_BASE_TABLES):
        (folder := stage / "base" / row["table_name"]).mkdir(parents=True, exist_ok=True)
        # DuckDB would write these as floating point.
        exact = ", ".join(f"{name}::DECIMAL(38) AS {name}" for name in row["huge"] or ())
        columns = (label and f"'{label}' AS run, ") + "*" + (exact and f" REPLACE ({exact})")
        path = str(folder / f"{label:0>4}.parquet").replace("'", "''")
        database.rows(f"COPY (SELECT {columns} FROM {row['table_name']}) TO '{path}'")


def stage_tables(tables: Mapping[str, PaperTable], stage: Path) -> None:
    stage_rows({name: table.rows for name, table in tables.items()}, stage)


def stage_rows(tables: Mapping[str, Rows], stage: Path) -> None:
    with duckdb.connect() as connection:
        for name, rows in tables.items():
            (folder := stage / name).mkdir(parents=True)
            (file := folder / "rows.json").write_text(json.dumps(rows))
            types = {column: _type_of(rows, column) for column in rows[0]}
            relation = connection.read_json(str(file), columns=types, format="array")
            relation.write_parquet(str(folder / "rows.parquet"))


def write_staged(stage: Path, format: str, folder: Path) -> None:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        for table in {part.parent for part in stage.rglob("*.parquet")}:
            relation = connection.read_parquet(sorted(map(str, table.glob("*.parquet"))))
            target = folder / f"{table.relative_to(stage)}.{format}"
            target.parent.mkdir(parents=True, exist_ok=True)
            if format == "parquet":
                relation.write_parquet(str(target), compression="zstd")
                continue
            columns = zip(relation.columns, relation.types, strict=True)
            cells = (
                f'"{name}"' if t.id in _NOT_TEXT else _inert(name, t.id) for name, t in columns
            )
            # Quoted, since some spreadsheets would otherwise begin a new cell at a semicolon.
            relation.select(", ".join(cells)).write_csv(str(target), header=True, quoting="all")


def _inert(column: str, type: str) -> str:
    text = f'to_json("{column}")::VARCHAR' if type == "list" else f'"{column}"::VARCHAR'
    return f"""if(regexp_matches({text}, '{_FORMULA}'), '''', '') || {text} AS "{column}" """


def _type_of(rows: Rows, column: str) -> str:
    found = {type(row[column]) for row in rows}
    return next((name for kind, name in _TYPES.items() if kind in found), "DOUBLE")
