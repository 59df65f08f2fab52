"""An evaluation's results as a database in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import duckdb

from spanmend.errors import InputError
from spanmend.sql.database import Database

_READ_SCORES = """
CREATE TABLE scores AS
SELECT * FROM read_json(?, format = 'newline_delimited', columns = {
    contender: 'VARCHAR', run: 'VARCHAR', "case": 'VARCHAR', environment: 'VARCHAR',
    outcome: 'VARCHAR', span: 'STRUCT(start INTEGER, length INTEGER)', inserted: 'INTEGER',
    certificate: 'VARCHAR', minimal_length: 'INTEGER', tied_starts: 'INTEGER[]',
    commonest_span: 'STRUCT(start INTEGER, length INTEGER)', span_given: 'BOOLEAN'})
"""


@contextmanager
def open_scores(paths: list[Path]) -> Iterator[Database]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        try:
            connection.execute(_READ_SCORES, [[*map(str, paths)]])
        except duckdb.Error as error:
            raise InputError(f"a file of the evaluation is damaged: {error}") from None
        connection.execute(files("spanmend.sql").joinpath("learning.sql").read_text("utf-8"))
        yield Database(connection)
