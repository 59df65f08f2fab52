"""The folder in which images are kept between runs, and its locks."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """The folder is private, since images hold set-user-id programs."""
    folder = user_cache_path("spanmend") / "images"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def locked(key: str) -> Iterator[None]:
    """Wait until no other process or thread works on what `key` names."""
    with (cache_folder() / f".{key}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
