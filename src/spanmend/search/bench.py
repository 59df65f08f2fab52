"""Where a case's attempts are made, and the audits that decide how far they can be trusted.

`exact` rests on the attempts that failed, and those are not confirmed one by one. So the recorded
run is replayed a second time straight, and once through snapshots, before any attempt is made.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from spanmend.cases.actions import Actions, Observation, keys_of
from spanmend.comparison import same_observation
from spanmend.environments.protocol import is_slow_to_fork
from spanmend.errors import EnvironmentFailure
from spanmend.proposers.protocol import Span
from spanmend.search.claims import Attempt, Purpose, Suffix
from spanmend.search.memo import Cursor, Memo
from spanmend.search.player import Counted, Played
from spanmend.search.snapshots import ROOM
from spanmend.search.spans import Candidate
from spanmend.search.steady import Rechecker

# The report finds these in a result's warnings.
DISTRUSTED = "so the case was searched without snapshots"
NO_VERDICT = "the timeline has no verdict after step"


class BothVerdicts(Exception):
    """The same actions passed the check once, and failed it another time."""


class Bench:
    def __init__(
        self,
        rechecker: Rechecker,
        actions: Actions,
        replayed: Played,
        suffix: Suffix,
        on_attempt: Callable[[Attempt, Actions], None],
    ) -> None:
        self.player = rechecker.player
        self._rechecker = rechecker
        self.actions = actions
        self.replayed = replayed
        self.passed_after: tuple[int, ...] | None = None
        self.warnings: list[str] = []
        self.doubts: list[str] = []
        """Why a failed attempt here might not always fail."""
        self._suffix = suffix
        self._on_attempt = on_attempt
        self._memo: Memo | None = None
        self._made: dict[tuple[Span, tuple[str, ...]], Attempt] = {}

    @property
    def has_snapshots(self) -> bool:
        return self._memo is not None

    def audit(self, *, snapshots: bool, room: float = ROOM) -> None:
        """Also takes the timeline, unless snapshots are off or there is no check."""
        again = self.player.play(self.player.start(), self.actions)
        if again.passed != self.replayed.passed:
            raise BothVerdicts("two replays of the recorded steps gave both verdicts")
        same = partial(same_observation, fidelity=self.player.environment.fidelity)
        if _exit_codes(again) != _exit_codes(self.replayed):
            self.doubts.append("two straight replays gave different exit codes")
        elif self._suffix == "strict" and not all(
            map(same, again.observations, self.replayed.observations)
        ):
            self.doubts.append("two straight replays gave different outputs, which strict compares")
        if not snapshots:
            return
        self._memo = Memo(self.player, room)
        self._take_timeline()
        forked = self.player.play(self._start(), self.actions)
        seen = (each.observations for each in (self.replayed, again, forked))
        if forked.passed != again.passed or any(map(self._is_odd_one_out, *seen)):
            self._distrust_snapshots("a replay through snapshots differed from a straight one")
        elif is_slow_to_fork(self.player.environment):
            self._memo.thrift.wary, self._memo.thrift.balance = True, 0

    def attempt(self, candidate: Candidate, purpose: Purpose) -> tuple[Attempt, Played | None]:
        """The prefix, the replacement, the suffix, then the check. None: the sandbox failed."""
        played, passed = None, None
        try:
            actions, ending = self._changed(candidate)
            first, apart = candidate.span.start - 1, len(candidate.replacement) * (purpose == "fix")
            played = self.player.play(
                self._start(), actions, ending=ending, apart=range(first, first + apart)
            )
            passed = played.verdict.passed if played.verdict else None
            reason = played.verdict.reason if played.verdict else "the case has no check"
        except EnvironmentFailure as failure:
            reason = str(failure)
        self._doubt_a_timeout(played, purpose)
        return self.record(candidate, purpose, passed, reason), played

    def record(
        self, candidate: Candidate, purpose: Purpose, passed: bool | None, reason: str
    ) -> Attempt:
        attempt = self._made[candidate.span, keys_of(candidate.replacement)] = Attempt(
            purpose=purpose,
            start=candidate.span.start,
            length=candidate.span.length,
            proposer=candidate.proposer,
            snapshots=self.has_snapshots,
            passed=passed,
            reason=reason,
        )
        self._on_attempt(attempt, candidate.replacement)
        return attempt

    def after_prefix(self, steps: int) -> Counted:
        """A live environment of the caller's own, to go on in and to close."""
        with ExitStack() as unless_reached:
            position = unless_reached.enter_context(closing(self._start()))
            for action in self.actions[:steps]:
                position.step(action)
            live = position.take()
            unless_reached.pop_all()
        return live

    def earlier_attempt(self, candidate: Candidate) -> Attempt | None:
        return self._made.get((candidate.span, keys_of(candidate.replacement)))

    def trusted_attempts(self) -> list[Attempt]:
        return list(self._made.values())

    def replay(self, candidate: Candidate) -> Played:
        """From the start, with every run of the check and no shortcut in its verdict."""
        actions, ending = self._changed(candidate)
        played = self._rechecker.play(actions, confirming=True, ending=ending)
        if played.verdict and played.verdict.flaky:
            raise BothVerdicts("the check gave both verdicts on a replacement's end state")
        return played

    def confirm(self, winner: Candidate, *, may_search_again: bool = True) -> Played | None:
        """Replay it from the start. None: snapshots misled, and their attempts are forgotten."""
        if (confirmed := self.replay(winner)).passed:
            return confirmed
        if not (self.has_snapshots and may_search_again):
            raise BothVerdicts("a replacement passed, and then failed when it was replayed again")
        self._distrust_snapshots("a winner failed when it was replayed from the start")
        return None

    def close(self) -> None:
        if self._memo:
            self._memo.close()
            self._memo = None

    def _start(self) -> Counted | Cursor:
        return (self._memo or self.player).start()

    def _changed(self, candidate: Candidate) -> tuple[Actions, tuple[Observation, ...]]:
        """The whole run with the replacement, and what its last steps must give back."""
        prefix, _, suffix = candidate.span.split(self.actions)
        unchanged = len(suffix) if self._suffix == "strict" else 0
        ending = self.replayed.observations[len(self.actions) - unchanged :]
        return prefix + candidate.replacement + suffix, ending

    def _doubt_a_timeout(self, played: Played | None, purpose: Purpose) -> None:
        """A slow machine can cause one, unless hanging is the very failure that was recorded."""
        doubt = "the check timed out in an attempt"
        now, then = (
            each and each.verdict and each.verdict.timed_out for each in (played, self.replayed)
        )
        if purpose == "search" and now and not then and doubt not in self.doubts:
            self.doubts.append(doubt)

    def _take_timeline(self) -> None:
        """With a memo, each step here runs on a fork of its state: the audit relies on that."""
        passed_after = []
        with ExitStack() as walk:
            position, done = None, 0
            for steps in range(len(self.actions) + 1):
                try:
                    if not (position and self._memo):  # only a memo's goes on after a verdict
                        walk.close()
                        position, done = walk.enter_context(closing(self._start())), 0
                    for action in self.actions[done:steps]:
                        position.step(action)
                    done = steps
                    if self.player.judges and position.judge().passed:
                        passed_after.append(steps)
                except EnvironmentFailure as failure:
                    position = None
                    self.warnings.append(f"{NO_VERDICT} {steps}: {failure}")
                if isinstance(position, Cursor) and not self.player.judges:
                    position.close()
        self.passed_after = tuple(passed_after) if self.player.judges else None

    def _is_odd_one_out(self, first: Observation, second: Observation, forked: Observation) -> bool:
        """An output counts only where the two straight replays agree on it."""
        fidelity = self.player.environment.fidelity
        return forked.exit_code != first.exit_code or (
            same_observation(first, second, fidelity)
            and not same_observation(first, forked, fidelity)
        )

    def _distrust_snapshots(self, why: str) -> None:
        self.warnings.append(f"{why}, {DISTRUSTED}")
        self.close()
        self._made.clear()
        if self.player.judges:
            self._take_timeline()


def _exit_codes(played: Played) -> list[int | None]:
    return [seen.exit_code for seen in played.observations]
