"""The rows of a Parquet file, in which data sets are published."""

from collections.abc import Iterator

from spanmend.importers.contents import Content, require_small

_MARK = b"PAR1"


def is_parquet(content: Content) -> bool:
    return content.head().startswith(_MARK) and not content.packed


def rows_as_json(content: Content) -> Iterator[str]:
    """Raises ValueError. A field that a row lacks is null."""
    import duckdb  # it takes long to load, and few inputs need it

    # DuckDB takes a path for a pattern, so it is given the open file.
    path, size = f"/dev/fd/{content.file.fileno()}", 0
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SELECT to_json(_row) FROM read_parquet(?) AS _row", [path])
            while row := connection.fetchone():
                require_small(size := size + len(row[0]), content.stored_size)
                yield row[0]
    except duckdb.Error as error:
        why = str(error).replace(path, "it").partition("\n")[0]
        raise ValueError(f"not a whole Parquet file; it may be truncated ({why})") from None
