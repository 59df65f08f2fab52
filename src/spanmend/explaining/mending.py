"""Find a least set of changes, towards one target or several, that makes failing tests pass."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from spanmend.cases.files import Files
from spanmend.environments.protocol import Verdict
from spanmend.errors import EnvironmentFailure
from spanmend.execution.history import History
from spanmend.execution.states import States
from spanmend.explaining.blocks import is_code
from spanmend.explaining.changes import Change, Changes, Region, Target, apply, conflict
from spanmend.explaining.outcomes import Outcomes
from spanmend.explaining.reduction import Works, first_trials, is_least
from spanmend.explaining.regions import Difference, difference, file_of, kind_of
from spanmend.explaining.splitting import reduce_and_split
from spanmend.explaining.undoing import undoing_the_next_step

_MOST_ALTERNATIVES = 4
_FEW = 50
_MOST_FORESEEN = 12


@dataclass(frozen=True)
class Mending:
    """A set of changes, and what the check said with them made."""

    changes: Changes
    mends: frozenset[str]
    breaks: frozenset[str]
    solves: bool
    least: bool = False

    @property
    def worth(self) -> tuple[bool, int, int]:
        return self.solves, len(self.mends), -len(self.breaks)


def best(found: Iterable[Mending | None]) -> Mending | None:
    """Take the first that solves the task, and look no further. Otherwise take the worthiest."""
    partial_ones = []
    for each in filter(None, found):
        if each.solves:
            return each
        partial_ones += [each] if each.mends else []
    return max(partial_ones, key=lambda each: each.worth, default=None)


def changed_files(states: States, changes: Iterable[Change]) -> Files:
    history = states.history
    return apply(changes, partial(history.file, step=history.steps), history.workspace)


def verdict_with(states: States, changes: Changes) -> Verdict | None:
    try:
        return states.verdict(states.history.steps, changed_files(states, changes))
    except EnvironmentFailure:
        return None


def expect_with(states: States, coming: Iterable[Changes]) -> None:
    """Have the end state judged ahead with each of these sets of changes."""
    states.expect(_end_states(states, coming))


def foresee_the_reference(states: States, reference: Target | None) -> None:
    """Most runs are mended towards it, so cores that the timeline leaves idle begin on that."""

    def trials() -> Iterator[Changes]:
        with suppress(EnvironmentFailure):
            changes = difference(states.history, reference).candidates if reference else ()
            yield from _likely_trials([*_tiers(changes, states.history)])

    states.expect_later(_end_states(states, islice(trials(), 2)))


def _likely_trials(sets: Sequence[Changes]) -> Iterator[Changes]:
    """The first set is taken to work, and its parts not to."""
    return chain(sets[:1], first_trials(sets[0] if sets else ()), sets[1:])


def _end_states(states: States, coming: Iterable[Changes]) -> Iterator[tuple[int, Files]]:
    for changes in islice(coming, _MOST_FORESEEN):
        with suppress(EnvironmentFailure):
            yield states.history.steps, changed_files(states, changes)


class Mender:
    def __init__(self, states: States, outcomes: Outcomes) -> None:
        self._states, self._history, self._outcomes = states, states.history, outcomes
        self._known: dict[frozenset[Change], Mending | None] = {}
        self._expect = partial(expect_with, states)
        self.differences: list[Difference] = []
        """Those to every target that was tried."""

    def towards(self, target: Target, kept: Changes = ()) -> Mending | None:
        """`kept` mends other tests. It stays, unless the target needs the same lines otherwise."""
        self.differences.append(found := difference(self._history, target))
        undoing = (
            undoing_the_next_step(self._history, target) if target.kind == "earlier_state" else ()
        )
        tiers = [*filter(None, [undoing]), *_tiers(found.candidates, self._history)]
        sets = [_joined(kept, tier) for tier in tiers]
        sets += [_joined(tier, kept) for tier in tiers] if kept else []
        self._expect(_likely_trials(sets))
        start, before = best(map(self._tried, sets)), self._tried(kept)
        if not (start and before and start.worth > before.worth):
            start = self._with_the_targets_tests(target, found.of_tests, tiers, kept)
        return self._breaking_least(start) if start else None

    def _tried(self, changes: Changes, tests_of: int | None = None) -> Mending | None:
        """Judge a set. `tests_of` is the step whose tests it puts back, if it does.

        After a cap, a large set's files are not even built: thousands might be asked for.
        """
        outcomes, key = self._outcomes, frozenset(changes)
        if key not in self._known and not (self._states.stopped and len(changes) > _FEW):
            verdict, self._known[key] = verdict_with(self._states, changes), None
            if verdict and outcomes.can_tell(verdict):
                mends, breaks = outcomes.mended(verdict, tests_of), outcomes.broken(verdict)
                self._known[key] = Mending((), mends, breaks, outcomes.solves(verdict))
        return (found := self._known.get(key)) and replace(found, changes=changes)

    def _as_good_as(self, start: Mending) -> Works[Change]:
        def works(changes: Changes) -> bool | None:
            if not (now := self._tried(changes)):
                return None
            return (
                now.solves >= start.solves
                and now.mends >= start.mends
                and now.breaks <= start.breaks
            )

        return works

    def _reduced(self, start: Mending) -> Mending:
        """What is left may do better than the start did, and is then held to that."""
        while True:
            changes = reduce_and_split(
                start.changes, works := self._as_good_as(start), self._expect, self._history
            )
            now = self._tried(changes) or start
            if now.worth == start.worth:
                return replace(now, least=is_least(changes, works))
            start = now

    def _breaking_least(self, start: Mending) -> Mending:
        """If the least set breaks other tests, look for another, without one of its members."""
        found = self._reduced(start)
        for member in found.changes[:_MOST_ALTERNATIVES]:
            rest = tuple(each for each in start.changes if not conflict(each, member))
            if found.breaks and (other := self._tried(rest)) and other.mends >= found.mends:
                found = max(found, self._reduced(other), key=lambda each: each.worth)
        return found

    def _with_the_targets_tests(
        self, target: Target, tests: Changes, tiers: Sequence[Changes], kept: Changes
    ) -> Mending | None:
        """The end state's tests may import what the target lacks, so that none of them runs. Then
        reduce under the target's own tests, and try what is left under those of the end state."""
        tried = partial(self._tried, tests_of=target.step)
        if not (tests and tiers and (alone := tried(tests + kept))):
            return None
        start = best(tried(tests + _joined(kept, tier)) for tier in tiers)
        if not (start and start.mends > alone.mends):
            return None

        def works(changes: Changes) -> bool | None:
            now = tried(tests + changes)
            return now.mends >= start.mends if now else None

        def expect(coming: Iterable[Changes]) -> None:
            self._expect(tests + changes for changes in coming)

        changes = reduce_and_split(start.changes[len(tests) :], works, expect, self._history)
        return best([self._tried(changes)])


def _tiers(changes: Changes, history: History) -> Iterator[Changes]:
    """Give ever larger sets to start from, each with its unlikeliest changes first."""
    ranks = {change: _rank(change, history) for change in changes}
    for rank in sorted({*ranks.values()}):
        within = (change for change in changes if ranks[change] <= rank)
        yield tuple(sorted(within, key=lambda change: (-ranks[change], not _is_trivial(change))))


def _rank(change: Change, history: History) -> int:
    """The target's own work comes first, then the agent's edits, and then its new files."""
    assert change.target
    wanted = file_of(change.target, change.path, history)
    if wanted != history.file(change.path, 0) and kind_of(change, history) != "harmful":
        return 0
    return 1 if wanted else 2


def _joined(first: Changes, second: Changes) -> Changes:
    """Where the two conflict, the first wins."""
    return (*(each for each in second if not any(conflict(each, one) for one in first)), *first)


def _is_trivial(change: Change) -> bool:
    lines = (*change.removed, *change.added) if isinstance(change, Region) else (b"a file",)
    return not any(map(is_code, lines))
