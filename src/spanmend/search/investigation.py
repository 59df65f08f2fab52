"""One case's search, and the audits that decide how far its result can be trusted.

`exact` rests on the attempts that failed, and those are not confirmed one by one. So the recorded
run is replayed a second time straight, and once through snapshots, before any attempt is made.
"""

from collections.abc import Callable, Mapping

from spanmend.cases.actions import Actions, Observation, keys_of
from spanmend.errors import EnvironmentFailure
from spanmend.proposers.protocol import Proposer, Span
from spanmend.replay.compare import same_observation
from spanmend.search.attempts import Attempts
from spanmend.search.claims import Attempt, Limits, Purpose, Repair, SearchSummary
from spanmend.search.memo import Memo
from spanmend.search.player import Played, Player
from spanmend.search.spans import Candidate, OutOfBudget, Searched, search_spans


class BothVerdicts(Exception):
    """The same actions, replayed from the start twice, passed once and failed once."""


class Investigation:
    def __init__(
        self,
        player: Player,
        actions: Actions,
        replayed: Played,
        proposers: Mapping[str, Proposer],
        limits: Limits,
        on_attempt: Callable[[Attempt, Actions], None],
    ) -> None:
        self.passed_after: tuple[int, ...] | None = None
        self.warnings: list[str] = []
        self._player = player
        self._actions = actions
        self._replayed = replayed
        self._proposers = proposers
        self._limits = limits
        self._attempts = Attempts(player, actions, replayed, proposers, limits, on_attempt)
        self._memo: Memo | None = None
        self._unsteady = False
        self._searched = Searched()
        self._append_passes: bool | None = None
        self._replace_all_passes: bool | None = None
        self._made: dict[tuple[Span, tuple[str, ...]], Attempt] = {}

    def audit(self, *, snapshots: bool) -> None:
        """Also takes the timeline, unless snapshots are off."""
        again = self._player.play(self._player.start(), self._actions)
        if again.passed != self._replayed.passed:
            raise BothVerdicts("two replays of the recorded steps gave both verdicts")
        self._unsteady = _exit_codes(again) != _exit_codes(self._replayed)
        if not snapshots:
            return
        self._memo = Memo(self._player)
        self._take_timeline()
        forked = self._player.play(self._memo.start(), self._actions)
        seen = (each.observations for each in (self._replayed, again, forked))
        if forked.passed != again.passed or any(map(self._is_odd_one_out, *seen)):
            self._distrust_snapshots("a replay through snapshots differed from a straight one")

    def search(self) -> bool:
        """Whether there is a winner to confirm."""
        self._made.clear()
        lengths = range(self._limits.min_span_length, self._limits.max_span_length + 1)
        self._searched = search_spans(
            len(self._actions),
            lengths,
            self._attempts.candidates,
            lambda candidate: bool(self._attempt(candidate, "search").passed),
        )
        if self._made and all(attempt.passed is None for attempt in self._made.values()):
            raise EnvironmentFailure(f"no attempt could be judged: {self._unjudged()[0].reason}")
        steps = len(self._actions)
        self._append_passes = self._baseline(Span(steps + 1, 0), "append")
        self._replace_all_passes = self._baseline(Span(1, steps), "replace_all")
        return bool(self._searched.winners)

    def confirm(self) -> Played | None:
        """Replay the winner from the start. None: snapshots misled the search, so search again."""
        winner = self._searched.winners[0]
        confirmed = self._attempts.play(winner, self._player.start(confirming=True))
        if confirmed.passed:
            return confirmed
        if self._memo is None:
            raise BothVerdicts("a replacement passed, and then failed when it was replayed again")
        self._distrust_snapshots("a winner failed when it was replayed from the start")
        return None

    @property
    def cut_short(self) -> bool:
        return self._searched.cut_short

    def repair(self) -> Repair:
        """Of the winner, which the caller has confirmed."""
        winner = self._searched.winners[0]
        return Repair(
            start=winner.span.start,
            length=winner.span.length,
            replacement=winner.replacement,
            tied_starts=tuple(tied.span.start for tied in self._searched.winners),
            proposer=winner.proposer,
            certificate="shortest_found" if self._doubts() else "exact",
        )

    def summary(self) -> SearchSummary:
        doubts = self._doubts()
        return SearchSummary(
            **self._limits.model_dump(),
            space={name: proposer.space for name, proposer in self._proposers.items()},
            saw_reference=any(proposer.saw_reference for proposer in self._proposers.values()),
            spans_exhausted=self._searched.spans_exhausted,
            candidates_exhausted=self._searched.candidates_exhausted,
            attempts=self._attempts.count,
            snapshots=self._memo is not None,
            exhaustive=not doubts,
            doubts=doubts,
            append_passes=self._append_passes,
            replace_all_passes=self._replace_all_passes,
        )

    def close(self) -> None:
        if self._memo:
            self._memo.close()
            self._memo = None

    def _attempt(self, candidate: Candidate, purpose: Purpose) -> Attempt:
        key = candidate.span, keys_of(candidate.replacement)
        if key not in self._made:
            self._made[key] = self._attempts.make(candidate, purpose, self._memo)
        return self._made[key]

    def _baseline(self, span: Span, purpose: Purpose) -> bool | None:
        known = True
        try:
            for candidate in reversed(self._attempts.candidates(span)):  # longer ones pass sooner
                if passed := self._attempt(candidate, purpose).passed:
                    return True
                known = known and passed is not None
        except OutOfBudget:
            return None
        return False if known else None

    def _unjudged(self) -> list[Attempt]:
        return [a for a in self._made.values() if a.passed is None and a.purpose == "search"]

    def _doubts(self) -> tuple[str, ...]:
        doubts = [
            f"the proposer {name} offers no finite space"
            for name, proposer in self._proposers.items()
            if not proposer.finite
        ]
        if self._unsteady:
            doubts.append("two straight replays gave different exit codes")
        if unjudged := self._unjudged():
            doubts.append(f"{len(unjudged)} attempts could not be judged ({unjudged[0].reason})")
        if self._searched.cut_short:
            doubts.append(f"the search stopped at its cap of {self._limits.max_attempts} attempts")
        return tuple(doubts)

    def _take_timeline(self) -> None:
        """A check spends its environment, so with a memo each step here runs on a new fork."""
        passed_after = []
        for steps in range(len(self._actions) + 1):
            try:
                start = (self._memo or self._player).start()
                if self._player.play(start, self._actions[:steps]).passed:
                    passed_after.append(steps)
            except EnvironmentFailure as failure:
                self.warnings.append(f"the timeline has no verdict after step {steps}: {failure}")
        self.passed_after = tuple(passed_after)

    def _is_odd_one_out(self, first: Observation, second: Observation, forked: Observation) -> bool:
        """An output counts only where the two straight replays agree on it."""
        fidelity = self._player.environment.fidelity
        return forked.exit_code != first.exit_code or (
            same_observation(first, second, fidelity)
            and not same_observation(first, forked, fidelity)
        )

    def _distrust_snapshots(self, why: str) -> None:
        self.warnings.append(f"{why}, so the case was searched without snapshots")
        self.close()
        self._take_timeline()


def _exit_codes(played: Played) -> list[int | None]:
    return [seen.exit_code for seen in played.observations]
