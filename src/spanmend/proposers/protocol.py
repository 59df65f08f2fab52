"""The Proposer protocol."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pydantic import Field

from spanmend.base import Model
from spanmend.cases.actions import Actions
from spanmend.cases.case import Case

T = TypeVar("T")


@dataclass(frozen=True)
class Span:
    """`length` steps from step `start`, counted from 1. Length 0 inserts before `start`."""

    start: int
    length: int

    def split(self, actions: tuple[T, ...]) -> tuple[tuple[T, ...], tuple[T, ...], tuple[T, ...]]:
        """The prefix, the span's own actions, and the suffix."""
        first, end = self.start - 1, self.start - 1 + self.length
        return actions[:first], actions[first:end], actions[end:]


class Donor(Model):
    """A passing run of the same task, from the same start state."""

    id: str
    actions: Actions
    outputs: tuple[str | None, ...] = Field((), exclude_if=lambda outputs: not outputs)
    """What each call gave back, if it succeeded. Only ids and times are read from these."""


@dataclass(frozen=True)
class Material:
    """All that a proposer is given. An entry point of `spanmend.proposers` is called with it."""

    case: Case
    reference: Actions
    donors: tuple[Donor, ...]
    max_replacement_length: int


class Proposer(Protocol):
    @property
    def finite(self) -> bool:
        """Whether it offers the whole of a fixed space. If not, no certificate is `exact`."""

    @property
    def saw_reference(self) -> bool: ...

    @property
    def space(self) -> str:
        """What it offers, in words, for the certificate."""

    def propose(self, span: Span) -> Iterable[Actions]: ...
