"""The attempt runner, and the audits that decide how far its attempts can be trusted.

`exact` rests on the attempts that failed, and those are not confirmed one by one. So the recorded
run is replayed a second time straight, and once through snapshots, before any attempt is made, and
afterwards a sample of the failed attempts is replayed from the start.
"""

import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from spanmend.activity import counting
from spanmend.cases.actions import Actions, Observation, keys_of
from spanmend.environments.protocol import Verdict, is_slow_to_fork, shares_its_start
from spanmend.errors import EnvironmentFailure, FlakyCheck
from spanmend.execution.comparison import same_observation
from spanmend.execution.memo import Cursor, Memo
from spanmend.execution.protocol import AttemptOutcome
from spanmend.execution.replacement import Replacements, SpanReplacement, combine
from spanmend.execution.replayer import CountingLive, Playback, Replayer
from spanmend.execution.sampling import FailedAttempts
from spanmend.execution.states import States
from spanmend.execution.timeline import Timeline, take_timeline
from spanmend.proposers.protocol import Span
from spanmend.records.search import Attempt, Purpose, Suffix


class AttemptRunner:
    """The Runner for any environment. Until `audit` has run, every attempt is a whole replay."""

    def __init__(
        self,
        replayer: Replayer,
        actions: Actions,
        recorded: Playback,
        suffix: Suffix = "keep",
        charge: Callable[[], None] = lambda: None,
    ) -> None:
        """`recorded` is the first replay of `actions`. `charge` is called before each new attempt
        of a search, and may raise OutOfBudget."""
        self.replayer, self.actions, self.recorded = replayer, actions, recorded
        self.attempts = self.audited = 0
        self.doubts: list[str] = []
        self.objection: str | None = None
        """Why the first pass that was not earned did not count."""
        self.timeline: Timeline | None = None
        self.snapshots_misled: str | None = None
        """How they did, if so."""
        self._suffix, self._charge = suffix, charge
        self._memo: Memo | None = None
        self._timeline_is_the_memos = False
        self._failed = FailedAttempts()
        self._outcomes: dict[tuple[Span, tuple[str, ...]], AttemptOutcome] = {}

    @property
    def has_snapshots(self) -> bool:
        return self._memo is not None

    @property
    def outcomes(self) -> Collection[AttemptOutcome]:
        return self._outcomes.values()

    def audit(self, states: States | None = None) -> None:
        """Replay the recorded run again and, unless snapshots are off, take the timeline: from the
        run's file states if there are any, so that an explanation need not take a second."""
        replayer = self.replayer
        replayer.stage = "audit"
        began = time.perf_counter()
        again = replayer.replay(self.actions, recheck=False)
        self._failed.replay_seconds = time.perf_counter() - began
        if again.passed != self.recorded.passed:
            raise FlakyCheck("two replays of the recorded steps gave both verdicts")
        same = partial(same_observation, fidelity=replayer.environment.fidelity)
        if _exit_codes(again) != _exit_codes(self.recorded):
            self.doubts.append("two straight replays gave different exit codes")
        elif self._suffix == "strict" and not all(
            map(same, again.observations, self.recorded.observations)
        ):
            self.doubts.append("two straight replays gave different outputs, which strict compares")
        if replayer.snapshots:
            self.timeline = states.timeline() if states else None
            self._timeline_is_the_memos = replayer.judges and not states
            if not self._snapshots_hold(again):
                self._distrust_snapshots("a replay through snapshots differed from a straight one")
        replayer.stage = "search"

    def attempt(
        self, replacements: Replacements, purpose: Purpose = "search", *, anew: bool = False
    ) -> AttemptOutcome:
        """Run the prefix, the replacements, the suffix, and then the check.

        A search is charged for it, and gets the earlier outcome of an attempt that it repeats.
        With `anew` it always runs, and the caller keeps its own account.
        """
        change = combine(replacements, self.actions)
        if not anew:
            if earlier := self._outcomes.get((change.span, keys_of(change.actions))):
                return earlier
            self._charge()
            self.attempts += 1
        actions, ending = self._changed_run(change)
        first = change.span.start - 1
        apart = range(first, first + len(change.actions) if purpose == "fix" else first)
        steps, checks = self.replayer.steps_executed, self.replayer.checks_executed
        try:
            with closing(self._start()) as position:
                played = self.replayer.play(position, actions, ending=ending, apart=apart)
            played = self._accepted(played)
        except EnvironmentFailure as failure:
            return self.record(change, AttemptOutcome(purpose, None, str(failure)))
        if (verdict := played.verdict) is None:
            return self.record(
                change, AttemptOutcome(purpose, None, "the case has no check", played)
            )
        checked = self.replayer.checks_executed > checks
        self._failed.search_cost += self.replayer.steps_executed - steps + checked
        if purpose == "search" and self.has_snapshots and not verdict.passed:
            self._failed.add(change, checked=checked)
        if purpose == "search" and verdict.timed_out:
            self._doubt_a_timeout()
        return self.record(change, AttemptOutcome(purpose, verdict.passed, verdict.reason, played))

    def failures_hold(self) -> bool:
        sample = self._failed.sample(len(self.actions), self.replayer.cheap_audit)
        with counting("auditing, failed attempt", sample if self._memo else ()) as changes:
            for change in changes:
                actions, ending = self._changed_run(change)
                self.replayer.stage = "audit"
                try:
                    played = self._accepted(
                        self.replayer.replay(actions, ending=ending, recheck=False)
                    )
                except EnvironmentFailure as failure:
                    self.doubts.append(f"a failed attempt could not be audited ({failure})")
                    break
                finally:
                    self.replayer.stage = "search"
                if played.passed:
                    self._distrust_snapshots(
                        "an attempt that had failed passed when it was replayed"
                    )
                    # Its confirmation shows if that was chance. A second try might hide it.
                    self.record(change, AttemptOutcome("search", True))
                    return False
                self.audited += 1
        return True

    def accept(self, verdict: Verdict) -> Verdict:
        """Judge an attempt's verdict against the recorded one: its failing tests must now pass."""
        accepted = self.replayer.accept(verdict, self.recorded.verdict)
        if accepted is not verdict:
            self.objection = self.objection or accepted.reason
        return accepted

    def record(self, change: SpanReplacement, outcome: AttemptOutcome) -> AttemptOutcome:
        """Remember an attempt and trace it. One made from `after_prefix` is handed in here."""
        key = change.span, keys_of(change.actions)
        self._outcomes[key] = AttemptOutcome(outcome.purpose, outcome.passed, outcome.reason)
        if trace := self.replayer.trace:
            attempt = Attempt(
                purpose=outcome.purpose,
                start=change.span.start,
                length=change.span.length,
                proposer=change.proposer,
                snapshots=self.has_snapshots,
                passed=outcome.passed,
                reason=outcome.reason,
            )
            trace.attempted(attempt, change.actions)
        return outcome

    def after_prefix(self, steps: int) -> CountingLive:
        """Give the caller a live environment after so many steps, to go on in and to close."""
        with ExitStack() as unless_reached:
            position = unless_reached.enter_context(closing(self._start()))
            for action in self.actions[:steps]:
                position.step(action)
            live = position.take()
            unless_reached.pop_all()
        return live

    def replay(self, replacements: Replacements) -> Playback:
        actions, ending = self._changed_run(combine(replacements, self.actions))
        self.replayer.stage = "confirmation"
        played = self.replayer.replay(
            actions, confirming=True, ending=ending, inventory=self.recorded.inventory is not None
        )
        self.replayer.stage = "search"
        if played.verdict and played.verdict.flaky:
            raise FlakyCheck("the check gave both verdicts on a replacement's end state")
        return self._accepted(played)

    def confirm(
        self, replacements: Replacements, *, may_search_again: bool = True
    ) -> Playback | None:
        """Replay an attempt that passed.

        If it fails now, snapshots misled, their attempts are forgotten, and None is returned.
        Without snapshots, or with no second search to be had, that raises FlakyCheck.
        """
        if (confirmed := self.replay(replacements)).passed:
            return confirmed
        if not (self.has_snapshots and may_search_again):
            raise FlakyCheck("a replacement passed, and then failed when it was replayed again")
        self._distrust_snapshots("a winner failed when it was replayed from the start")
        return None

    def _snapshots_hold(self, again: Playback) -> bool:
        """Start a memo, and replay the recorded run through it. A start state that is shared lists
        new files after the old ones; if that shows, the snapshots get a second try without."""
        replayer = self.replayer
        self._memo = memo = replayer.resources.enter_context(closing(Memo(replayer)))
        timeline = take_timeline(memo.start, self.actions, judge=self._timeline_is_the_memos)
        self.timeline = timeline if self._timeline_is_the_memos else self.timeline
        with closing(memo.start()) as cursor:
            forked = replayer.play(cursor, self.actions)
        seen = (each.observations for each in (self.recorded, again, forked))
        if forked.passed == again.passed and not any(map(self._is_odd_one_out, *seen)):
            if is_slow_to_fork(replayer.environment):
                memo.time.wary, memo.time.balance = True, 0
            return True
        if not (replayer.shares and shares_its_start(replayer.environment)):
            return False
        memo.close()
        replayer.shares = False
        return self._snapshots_hold(again)

    def _accepted(self, played: Playback) -> Playback:
        if played.verdict and played.verdict.passed:
            return replace(played, verdict=self.accept(played.verdict))
        return played

    def _start(self) -> CountingLive | Cursor:
        return (self._memo or self.replayer).start()

    def _changed_run(self, change: SpanReplacement) -> tuple[Actions, tuple[Observation, ...]]:
        """Return all the actions of the changed run, and what its last ones must give back."""
        prefix, _, suffix = change.span.split(self.actions)
        unchanged = len(suffix) if self._suffix == "strict" else 0
        ending = self.recorded.observations[len(self.actions) - unchanged :]
        return prefix + change.actions + suffix, ending

    def _doubt_a_timeout(self) -> None:
        """A slow machine can cause one, unless hanging is the very failure that was recorded."""
        doubt, then = "the check timed out in an attempt", self.recorded.verdict
        if not (then and then.timed_out) and doubt not in self.doubts:
            self.doubts.append(doubt)

    def _is_odd_one_out(self, first: Observation, second: Observation, forked: Observation) -> bool:
        """An output counts only where the two straight replays agree on it."""
        same = partial(same_observation, fidelity=self.replayer.environment.fidelity)
        return forked.exit_code != first.exit_code or (
            same(first, second) and not same(first, forked)
        )

    def _distrust_snapshots(self, how: str) -> None:
        assert self._memo
        self._memo.close()
        self._memo, self.snapshots_misled = None, how
        self._outcomes.clear()
        self.audited = 0
        if self._timeline_is_the_memos:
            self.replayer.stage = "audit"
            self.timeline = take_timeline(self.replayer.start, self.actions, judge=True)
            self.replayer.stage = "search"


def _exit_codes(played: Playback) -> list[int | None]:
    return [seen.exit_code for seen in played.observations]
