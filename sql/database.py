"""Build results.duckdb from a run's files, and query it."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from spanmend.errors import InputError
from spanmend.own_files import OwnFiles
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.text import printable

_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False}
_READ_FILES = """
CREATE TEMPORARY TABLE files AS
SELECT * FROM read_json(?, format = 'newline_delimited', maximum_object_size = ?,
    columns = {case_id: 'VARCHAR', file: 'VARCHAR', line: 'BIGINT', value: 'JSON'})
"""
_READ_SHARDS = """
INSERT INTO files
SELECT id, unnest(['case', 'result', 'study']), 1,
    unnest(["case", result, json_object('provenance', provenance, 'measures', measures)])
FROM read_json(?, format = 'newline_delimited', maximum_object_size = 67108864,
    columns = {id: 'VARCHAR', "case": 'JSON', result: 'JSON', provenance: 'JSON', measures: 'JSON'})
"""
_MEMORY_FOR_A_STUDY = "1200MB"
_CATALOGUE = """
SELECT 'table', table_name, sql FROM system.main.duckdb_tables()
UNION ALL SELECT 'view', view_name, sql FROM system.main.duckdb_views() WHERE NOT internal
UNION ALL SELECT 'macro', function_name, macro_definition
    FROM system.main.duckdb_functions() WHERE NOT internal
ORDER BY ALL
"""
_NAMES = "SELECT table_name FROM information_schema.tables WHERE table_catalog = 'run_0'"
_VIEWS = "SELECT view_name FROM system.main.duckdb_views() WHERE NOT internal"
SCRIPTS = (
    "schema.sql",
    "views.sql",
    "explanation_views.sql",
    "fix_views.sql",
    "answer_views.sql",
    "study_views.sql",
    "regeneration_views.sql",
)
_SMALLEST_BUFFER = 1 << 24
_BYTES_IN_A_BATCH = 1 << 24
_MEMORY_TO_APPEND = 1 << 27
_ROWS_IN_A_VECTOR = 2048


def build_database(run: RunFolder, own: OwnFiles) -> None:
    """Under another name first, so that a reader who has the old file open blocks nothing."""
    with own.replacing(run.database) as draft:
        _build(run, draft)


class _Batch(NamedTuple):
    """Whole cases, as the rows of `files`."""

    file: Path
    size: int
    longest: int


def _build(run: RunFolder, target: Path) -> None:
    """DuckDB cannot spill the JSON that it is parsing, so the scripts see a batch at a time. That
    is sound because a table's rows each come from one case, and are in the order of the ids."""
    with scratch_folder() as scratch:
        built, batches = (
            Path(scratch, "results.duckdb"),
            _batches(run, Path(scratch, "files.jsonl")),
        )
        shards = [str(each.file) for each in run.shards() if each.file.exists()]
        try:
            _load(first := next(batches), shards, built, run.manifest().left_out)
            if first.size >= _BYTES_IN_A_BATCH:
                _append(batches, first, built)
        except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
            raise InputError(f"{run.path}: a file of the run is damaged: {error}") from None
        except duckdb.OutOfMemoryException:
            raise InputError(
                f"{run.path}: there is not enough memory to build its database. Its cases are "
                "kept; give the same command where there is more"
            ) from None
        except duckdb.Error as error:
            if os.strerror(errno.ENOSPC) in str(error):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            raise
        shutil.move(built, target)


def _batches(run: RunFolder, gathered: Path) -> Iterator[_Batch]:
    """Each takes the place of the one before. Only the last is not full, and it may be empty."""
    ids, size = iter(sorted(run.manifest().definition.cases)), _BYTES_IN_A_BATCH
    while size >= _BYTES_IN_A_BATCH:
        size = longest = 0
        with gathered.open("wb") as file:
            while size < _BYTES_IN_A_BATCH and (case_id := next(ids, None)) is not None:
                for written in map(file.write, _rows(run, case_id)):
                    size, longest = size + written, max(longest, written)
        yield _Batch(gathered, size, longest)


@contextmanager
def _writing(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    # The old storage version is the one that every DuckDB since 1.0 can open.
    config = {**_CONFIG, "storage_compatibility_version": "v1.0.0"}
    with duckdb.connect(path, config=config) as connection:
        connection.execute("SET enable_progress_bar = false")
        yield connection
        connection.execute("CHECKPOINT")  # closing would hide a failure to write


def _load(batch: _Batch, shards: list[str], path: Path, left_out: Mapping[Any, int]) -> None:
    with _writing(path) as connection:
        connection.execute(_READ_FILES, [str(batch.file), max(batch.longest, _SMALLEST_BUFFER)])
        if shards:
            connection.execute(f"SET memory_limit = '{_MEMORY_FOR_A_STUDY}'")
            connection.execute(_READ_SHARDS, [shards])
        for script in SCRIPTS:
            connection.execute(files("spanmend.sql").joinpath(script).read_text("utf-8"))
        for row in sorted(left_out.items()):
            connection.execute("INSERT INTO left_out VALUES (?, ?)", row)


def _append(batches: Iterator[_Batch], first: _Batch, built: Path) -> None:
    part, size, longest = built.with_name("part.duckdb"), first.size, first.longest
    with _writing(built) as whole:
        # Each checkpoint would write the last rows of every table anew.
        whole.execute("SET checkpoint_threshold = '1TB'; SET threads = 1")
        tables = whole.execute("SELECT table_name FROM duckdb_tables()").fetchall()
        for batch in batches:
            _load(batch, [], part, {})
            size, longest = size + batch.size, max(longest, batch.longest)
            # Past the limit it spills to disk, but the rows of one vector must fit.
            memory = _MEMORY_TO_APPEND + 3 * min(size, _ROWS_IN_A_VECTOR * longest)
            whole.execute(f"SET memory_limit = '{memory}B'")
            whole.execute(f"ATTACH {_literal(part)} AS part (READ_ONLY)")
            for (table,) in tables:
                whole.execute(f"INSERT INTO {table} FROM part.{table}")
            whole.execute("DETACH part")
            part.unlink()


@contextmanager
def open_database(run: RunFolder) -> Iterator["Database"]:
    """Where the run's own is missing, or a notebook has it locked, one is built elsewhere."""
    try:
        connection = duckdb.connect(run.database, read_only=True, config=_CONFIG)
    except (duckdb.IOException, duckdb.ConnectionException):
        with open_rebuilt(run) as database:
            yield database
        return
    with _naming_errors(), connection:
        yield Database(connection)


@contextmanager
def open_rebuilt(run: RunFolder) -> Iterator["Database"]:
    """Built elsewhere from the run's files, so it can be neither stale nor altered."""
    with _built_elsewhere([run]) as (path,), _queried(path, read_only=True) as connection:
        yield Database(connection)


@contextmanager
def open_together(runs: Sequence[RunFolder]) -> Iterator["Database"]:
    """Each table and view holds the rows of every run, behind a column `run` with its path."""
    with _built_elsewhere(runs) as paths, _queried(":memory:", read_only=False) as connection:
        for number, path in enumerate(paths):
            connection.execute(f"ATTACH {_literal(path)} AS run_{number} (READ_ONLY)")
        for (name,) in connection.execute(_NAMES).fetchall():
            parts = (
                f"SELECT {_literal(run.path)} AS run, * FROM run_{number}.{name}"
                for number, run in enumerate(runs)
            )
            connection.execute(f"CREATE VIEW {name} AS {' UNION ALL '.join(parts)}")
        yield Database(connection)


@contextmanager
def _built_elsewhere(runs: Sequence[RunFolder]) -> Iterator[list[Path]]:
    with scratch_folder() as scratch:
        paths = [Path(scratch, f"run_{number}.duckdb") for number in range(len(runs))]
        for run, path in zip(runs, paths, strict=True):
            require_intact(run)
            _build(run, path)
        yield paths


@contextmanager
def _queried(path: Path | str, *, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    with _naming_errors(), duckdb.connect(path, read_only=read_only, config=_CONFIG) as connection:
        yield connection


@contextmanager
def _naming_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise InputError(str(error)) from None


def _literal(path: Path) -> str:
    return "'{}'".format(printable(path).replace("'", "''"))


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

    def views(self) -> set[str]:
        """Name the views that it has. The database of an older run lacks the newer ones."""
        return {row["view_name"] for row in self.rows(_VIEWS)}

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


def _rows(run: RunFolder, case_id: str) -> Iterator[bytes]:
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
