"""What a run's worker processes share, through files and locks in the run folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from shutil import rmtree

from pydantic import BaseModel

from spanmend.files import write_text


class Spent(BaseModel):
    attempts: int = 0
    tokens: int = 0
    cost: float = 0


class Ledger:
    def __init__(self, run: Path) -> None:
        self._folder = run / ".shared"

    @contextmanager
    def spent(self) -> Iterator[Spent]:
        """What the whole run has spent. Changes are kept unless the block raises."""
        with self._file("spent").open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            spent = Spent.model_validate_json(file.read() or "{}")
            yield spent
            file.truncate(0)
            file.write(spent.model_dump_json())

    @contextmanager
    def free_slot(self, slots: int) -> Iterator[bool]:
        """Holds one of the slots, or gives False. A worker that dies frees its own."""
        for number in range(slots):
            with self._file(f"slot-{number}").open("w") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield True
                return
        yield False

    @contextmanager
    def leasing(self, began: datetime) -> Iterator[None]:
        """The lease of the flow that began then. It ends with the block, or with its process."""
        with self._file(f"lease-{began.timestamp()}").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def is_leased(self, began: datetime) -> bool:
        try:
            with (self._folder / f"lease-{began.timestamp()}").open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as refusal:
            return isinstance(refusal, BlockingIOError)
        return False

    def stop(self, why: str) -> None:
        write_text(self._file("stopped"), why)

    def stopped(self) -> str | None:
        path = self._folder / "stopped"
        return path.read_text("utf-8") if path.exists() else None

    def remove(self) -> None:
        rmtree(self._folder, ignore_errors=True)

    def _file(self, name: str) -> Path:
        self._folder.mkdir(exist_ok=True)
        return self._folder / name
