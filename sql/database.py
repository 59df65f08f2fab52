"""Build results.duckdb from a run's files, and query it."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb

from spanmend.errors import InputError
from spanmend.files import replacing
from spanmend.records.folder import CaseFolder, RunFolder

_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False}
_READ_FILES = """
CREATE TEMPORARY TABLE files AS
SELECT * FROM read_json(?, format = 'newline_delimited', maximum_object_size = ?,
    columns = {case_id: 'VARCHAR', file: 'VARCHAR', line: 'BIGINT', value: 'JSON'})
"""
_CATALOGUE = """
SELECT 'table', table_name, sql FROM system.main.duckdb_tables()
UNION ALL SELECT 'view', view_name, sql FROM system.main.duckdb_views() WHERE NOT internal
UNION ALL SELECT 'macro', function_name, macro_definition
    FROM system.main.duckdb_functions() WHERE NOT internal
ORDER BY ALL
"""
_SMALLEST_BUFFER = 1 << 24


def build_database(run: RunFolder) -> None:
    """Under another name first, so that a reader who has the old file open blocks nothing."""
    run.database_log.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch, replacing(run.database) as draft:
        gathered = Path(scratch, "files.jsonl")
        longest = _SMALLEST_BUFFER
        with gathered.open("wb") as target:
            for row in _rows(run):
                longest = max(longest, target.write(row))
        # The old storage version is the one that every DuckDB since 1.0 can open.
        config = {**_CONFIG, "storage_compatibility_version": "v1.0.0"}
        with duckdb.connect(draft, config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            try:
                connection.execute(_READ_FILES, [str(gathered), longest])
                for script in ("schema.sql", "views.sql", "fix_views.sql"):
                    connection.execute(files("spanmend.sql").joinpath(script).read_text("utf-8"))
            except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
                raise InputError(f"{run.path}: a file of the run is damaged: {error}") from None


@contextmanager
def open_database(run: RunFolder) -> Iterator["Database"]:
    if not run.database.exists():
        build_database(run)
    try:
        with duckdb.connect(run.database, read_only=True, config=_CONFIG) as connection:
            yield Database(connection)
    except duckdb.Error as error:
        raise InputError(f"{run.database}: {error}") from None


def describe_content(path: Path) -> object:
    """Equal for two databases that hold the same. No view or macro in the file is run."""
    config = {**_CONFIG, "enable_external_access": False}
    try:
        with duckdb.connect(path, read_only=True, config=config) as connection:
            catalogue = connection.execute(_CATALOGUE).fetchall()
            tables = [name for kind, name, _ in catalogue if kind == "table"]
            return catalogue, [_digest_rows(connection, name) for name in tables]
    except duckdb.Error as error:
        return str(error)


def _digest_rows(connection: duckdb.DuckDBPyConnection, table: str) -> str:
    rows = connection.execute('FROM "{}"'.format(table.replace('"', '""')))
    digest = hashlib.sha256()
    while batch := rows.fetchmany(10_000):
        digest.update(ascii(batch).encode())
    return digest.hexdigest()


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def rows(self, query: str) -> list[dict[str, Any]]:
        """JSON columns come back parsed. A repeated column name gets a number."""
        relation = self._connection.sql(query)
        if relation is None:
            return []
        relation = relation.select("*")
        is_json = [str(kind) == "JSON" for kind in relation.types]
        return [
            {
                name: json.loads(value) if parse and value is not None else value
                for name, parse, value in zip(relation.columns, is_json, row, strict=True)
            }
            for row in relation.fetchall()
        ]


def _rows(run: RunFolder) -> Iterator[bytes]:
    for case_id in run.manifest().definition.cases:
        for file, line, value in _values(run.case_folder(case_id)):
            head = json.dumps({"case_id": case_id, "file": file, "line": line}).removesuffix("}")
            yield b'%s, "value": %s}\n' % (head.encode(), value.replace(b"\n", b""))


def _values(folder: CaseFolder) -> Iterator[tuple[str, int, bytes]]:
    """The trace of an unfinished case is left out: its last line may be cut."""
    yield "case", 1, folder.case_file.read_bytes()
    if folder.result_file.exists():
        yield "result", 1, folder.result().model_dump_json().encode()
        for number, path in enumerate(folder.trail.files(), 1):
            yield "trail", number, path.read_bytes()
        for path in (folder.trace_file, folder.requests_file):
            with path.open("rb") as lines:
                yield from ((path.stem, number, line) for number, line in enumerate(lines, 1))
