"""The Importer protocol."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from spanmend.cases.case import Case


@dataclass(frozen=True)
class Rejected:
    """A part of the input that is no case. The rest is still read."""

    where: str
    problem: str

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}".encode(errors="backslashreplace").decode()


class Importer(Protocol):
    """What an entry point of `spanmend.importers` names. It is made with no arguments."""

    def recognises(self, document: Any) -> bool:
        """Whether this parsed JSON or YAML is its format, judged by content alone."""

    def cases(self, document: Any, where: str) -> Iterator[Case | Rejected]:
        """`where` names the document; a rejection adds the place within it."""
