"""Attempts: the prefix, one replacement, the suffix, then the check."""

from collections.abc import Callable, Mapping

from spanmend.cases.actions import Actions, keys_of
from spanmend.errors import EnvironmentFailure
from spanmend.proposers.protocol import Proposer, Span
from spanmend.search.claims import Attempt, Limits, Purpose
from spanmend.search.memo import Memo
from spanmend.search.player import Played, Player, Position
from spanmend.search.spans import Candidate, OutOfBudget


class Attempts:
    def __init__(
        self,
        player: Player,
        actions: Actions,
        replayed: Played,
        proposers: Mapping[str, Proposer],
        limits: Limits,
        on_attempt: Callable[[Attempt, Actions], None],
    ) -> None:
        self.count = 0
        self._player = player
        self._actions = actions
        self._replayed = replayed
        self._proposers = proposers
        self._limits = limits
        self._on_attempt = on_attempt

    def candidates(self, span: Span) -> list[Candidate]:
        """Shortest first, then in the proposers' order. None is repeated, or changes nothing."""
        offers: dict[tuple[str, ...], Candidate] = {}
        for name, proposer in self._proposers.items():
            for replacement in proposer.propose(span):
                offers.setdefault(keys_of(replacement), Candidate(span, replacement, name))
        offers.pop(keys_of(span.split(self._actions)[1]), None)
        return sorted(offers.values(), key=lambda candidate: len(candidate.replacement))

    def play(self, candidate: Candidate, position: Position) -> Played:
        prefix, _, suffix = candidate.span.split(self._actions)
        unchanged = len(suffix) if self._limits.suffix == "strict" else 0
        ending = self._replayed.observations[len(self._actions) - unchanged :]
        return self._player.play(position, prefix + candidate.replacement + suffix, ending)

    def make(self, candidate: Candidate, purpose: Purpose, memo: Memo | None) -> Attempt:
        """Through the memo, or with none from the start."""
        if self.count == self._limits.max_attempts:
            raise OutOfBudget
        self.count += 1
        passed: bool | None
        try:
            verdict = self.play(candidate, (memo or self._player).start()).verdict
            assert verdict is not None
            passed, reason = verdict.passed, verdict.reason
        except EnvironmentFailure as failure:
            passed, reason = None, str(failure)
        attempt = Attempt(
            purpose=purpose,
            start=candidate.span.start,
            length=candidate.span.length,
            proposer=candidate.proposer,
            snapshots=memo is not None,
            passed=passed,
            reason=reason,
        )
        self._on_attempt(attempt, candidate.replacement)
        return attempt
