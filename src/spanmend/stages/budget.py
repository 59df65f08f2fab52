"""The caps on one case and on its run.

They are looked at before each attempt and request, so whatever is under way may overshoot them.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from spanmend.errors import OutOfBudget
from spanmend.models.exchange import Exchange
from spanmend.models.failures import Refused
from spanmend.records.ledger import Ledger, Spent
from spanmend.settings.model import AttemptCaps, ExplanationCaps
from spanmend.stages.decisions import Stops
from spanmend.stages.job import Job

START = "start"
THE_RUNS_CAP = "the run's cap"
"""A stop is on record by its words alone, and these tell the run's caps from a case's."""
_SECONDS_BETWEEN_LOOKS = 0.05


class Budget:
    def __init__(self, job: Job, stops: Stops) -> None:
        self.spent = Spent()
        self._stops = stops
        self._settings = settings = job.settings
        self._caps = AttemptCaps.model_validate(
            settings.model_dump(include={*AttemptCaps.model_fields})
        )
        self.answered: set[str] = set()
        """The keys of the case's decisions, also of those that came from a record."""
        self._checks = 0
        self._checks_are = "check"
        self.most_checks: int = getattr(settings, "max_checks", ExplanationCaps().max_checks)
        self._is_capped = not (job.source and job.source.exact)
        """An exact replay stops where its record says, which the clock and other cases decided."""
        self._ledger = Ledger(job.run)
        self._deadlines = [
            (start + seconds, f"the {whose}'s cap of {seconds:g} seconds")
            for whose, start, seconds in (
                ("case", time.time(), self._settings.max_seconds),
                ("run", job.run_started.timestamp(), self._caps.max_run_seconds),
            )
            if seconds and self._is_capped
        ]

    def begin(self) -> None:
        with self._stops.at(START):
            self.seconds_left()

    def spend_attempt(self) -> None:
        with self._stops.at(f"attempt {self.spent.attempts + 1}"):
            self.seconds_left()
            if self._is_capped:
                _below(self._caps.max_attempts, self.spent.attempts, "case", "attempts")
            if self._is_capped and self._caps.max_run_attempts:
                with self._ledger.spent() as run:
                    _below(self._caps.max_run_attempts, run.attempts, "run", "attempts")
                    run.attempts += 1
        self.spent.attempts += 1

    def spend_check(self) -> None:
        """Count a state that is judged for an explanation."""
        with self._stops.at(f"{self._checks_are} {self._checks + 1}"):
            self.seconds_left()
            if self._is_capped:
                _below(self.most_checks, self._checks, "case", "checks")
        self._checks += 1

    def renew_checks(self) -> None:
        """Give a second explanation as many checks as the first."""
        self._checks, self._checks_are = 0, "second check"

    def spend_model_attempt(self) -> None:
        with self._stops.at(f"model attempt {self.spent.attempts + 1}"):
            if self._is_capped:
                self._require_funds()
        self.spend_attempt()

    def seconds_left(self) -> float:
        deadline, cap = min(self._deadlines, default=(math.inf, ""))
        if (left := deadline - time.time()) <= 0:
            raise OutOfBudget(cap)
        return left

    def wait(self, seconds: float) -> None:
        time.sleep(min(seconds, self.seconds_left()))
        self.seconds_left()

    @contextmanager
    def slot(self) -> Iterator[float]:
        while True:
            with self._ledger.free_slot(self._settings.max_concurrent_requests) as free:
                if free:
                    self._require_funds()
                    yield self.seconds_left()
                    return
            self.wait(_SECONDS_BETWEEN_LOOKS)

    def add_usage(self, exchange: Exchange) -> None:
        cost = 0 if exchange.repeated else exchange.reply and exchange.reply.cost
        with self._ledger.spent() as run:
            for spent in (self.spent, run):
                spent.tokens += exchange.tokens
                spent.cost += cost or 0
        if cost is None and (self._settings.max_cost or self._caps.max_run_cost):
            raise Refused("the endpoint reports no token use, so a cap on cost cannot be kept")

    def _require_funds(self) -> None:
        if why := self._ledger.stopped():
            raise Refused(why)
        _below(self._settings.max_requests, len(self.answered), "case", "requests")
        _below(self._settings.max_tokens, self.spent.tokens, "case", "tokens")
        _below(self._settings.max_cost, self.spent.cost, "case", "dollars")
        with self._ledger.spent() as run:
            _below(self._caps.max_run_tokens, run.tokens, "run", "tokens")
            _below(self._caps.max_run_cost, run.cost, "run", "dollars")


def _below(cap: float, spent: float, whose: str, unit: str) -> None:
    if 0 < cap <= spent:
        raise OutOfBudget(f"the {whose}'s cap of {cap:.10g} {unit}")
