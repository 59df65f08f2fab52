"""A case's decisions: taken from a record where it has them, and otherwise asked for.

A decision has a key that says where in the loop it was needed, such as `fix 3+1 try 2`. The prompt
is no part of it, so a record still serves after a template or an output has changed.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from spanmend.errors import OutOfBudget
from spanmend.fixing.questioner import QUESTIONS_KEY
from spanmend.models.exchange import Ask, Asking, Exchange, append_exchange, read_exchanges
from spanmend.models.failures import BadRequest, ModelFailure, TooLong
from spanmend.records.case_folder import CaseFolder
from spanmend.records.trace import Decided, Entry, Stopped, read_trace
from spanmend.redaction.redactor import Redactor
from spanmend.stages.job import Job

_STOPS: dict[str, type[Exception]] = {
    "cap": OutOfBudget,
    "too_long": TooLong,
    "bad_request": BadRequest,
    "failure": ModelFailure,
}


class OffTheRecord(Exception):
    """An exact replay needs a decision that the original never did."""


def decisions_in(folder: CaseFolder) -> dict[str, Exchange]:
    """Read a case's decisions, in the order in which they were made."""
    exchanges = read_exchanges(folder.requests_file)
    return {exchange.key: exchange for exchange in exchanges if exchange.reply}


def steers(key: str) -> bool:
    """A user's questions change nothing that runs, so `--fork` does not count them."""
    return not key.startswith(QUESTIONS_KEY)


@dataclass(frozen=True)
class Stops:
    """The points at which a cap or a failed request stopped a case. Neither recurs by itself."""

    write: Callable[[Entry], None]
    recorded: Mapping[str, Stopped] = field(default_factory=dict)

    @contextmanager
    def at(self, point: str) -> Iterator[None]:
        try:
            if stop := self.recorded.get(point):
                raise _STOPS[stop.kind](stop.message)
            yield
        except (OutOfBudget, ModelFailure) as stopped:
            kind = next(name for name, each in _STOPS.items() if isinstance(stopped, each))
            self.write(Stopped.model_validate({"at": point, "kind": kind, "message": str(stopped)}))
            raise


class Decisions:
    def __init__(self, job: Job, write: Callable[[Entry], None], redactor: Redactor) -> None:
        self._log: Path = job.folder.requests_file
        self._write = write
        self._redactor = redactor
        self._source = source = job.source
        self._own = decisions_in(job.folder)
        self._earlier: dict[str, Exchange] = {}
        stops = {}
        if source and (folder := job.earlier_folder):
            self._earlier = decisions_in(folder)
            if source.fork is not None:
                kept = islice(filter(steers, self._earlier), source.fork)
                self._earlier = {key: self._earlier[key] for key in kept}
            if source.obeys_stops and folder.trace_file.exists():
                stops = {e.at: e for e in read_trace(folder.trace_file) if isinstance(e, Stopped)}
        self.stops = Stops(write, stops)

    @property
    def known(self) -> list[str]:
        """The keys of those that need no request."""
        return [
            *self._own,
            *self._earlier,
            *(at.removeprefix("request ") for at in self.stops.recorded),
        ]

    def ask(self, asking: Asking, live: Ask, charge: Callable[[Exchange], None]) -> Exchange:
        """`charge` counts a repeated decision against the caps, as the original was."""
        key, source = asking.key, self._source
        if (made := self._own.get(key) or self._earlier.get(key)) and self._is_whole(made):
            if key not in self._own:
                append_exchange(self._log, made.as_repeated())
            if not (source and source.obeys_stops and key in self._earlier):
                charge(self._earlier.get(key, made))
            self._write(Decided(key=key, repeated=True))
            return made
        with self.stops.at(f"request {key}"):
            if source and source.exact and (steers(key) or not source.asks_questions):
                raise OffTheRecord(f"it needed the decision `{key}`, which the original never made")
            made = live(asking)
        self._write(Decided(key=key, repeated=False))
        return made

    def _is_whole(self, made: Exchange) -> bool:
        """A secret that the model made up is not on record. Its placeholder must not run in its
        place, except in an exact replay, which shows the difference as drift."""
        is_exact = self._source is not None and self._source.exact
        return is_exact or made.reply is None or self._redactor.can_restore(made.reply.text)
