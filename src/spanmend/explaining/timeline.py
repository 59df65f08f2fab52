"""The timeline by test, from as few checks as will do.

Most steps write nothing, and most of the rest write scratch files. So at first only the states are
judged that differ in other files. Every other state is guessed to be like one of those.
Both sides of a step that broke a test are always really judged.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from spanmend.cases.files import File
from spanmend.environments.protocol import Verdict
from spanmend.execution.states import States
from spanmend.explaining.outcomes import Outcomes
from spanmend.explaining.scratch import scratch_files
from spanmend.records.explanation import State


@dataclass(frozen=True)
class LastPass:
    state: int
    """The last state in which a test passed."""
    broken_by: int | None
    """The step after that state. None if the state that it left gave no verdict."""


class TestTimeline:
    def __init__(self, states: States, of_the_reference: Collection[str], most_checks: int) -> None:
        """Judge the states that are likely to differ, but at most about `most_checks` of them."""
        self._states, self._most = states, most_checks
        history = states.history
        paths = [
            p for p in history.versions if history.workspace.role(p) in ("work", "test", "hook")
        ]
        history.read_start(paths)
        self.scratch = scratch_files(paths, history, states.actions).difference(of_the_reference)
        self._likeness = self._likeness_of_states({*paths} - self.scratch)
        latest = {like: state for state, like in self._likeness.items()}
        if not any(like for state, like in self._likeness.items() if state < latest[0]):
            del latest[0]  # the start state stands for those that only added scratch files to it
        self._judge_some([0, *latest.values()])

    def judge_the_rest(self) -> bool:
        """Give up guessing. Say whether there was any state left to judge."""
        rest = [state for state in self._states.distinct if not self._states.was_judged(state)]
        before = self._states.judged
        self._judge_some(rest)
        return self._states.judged > before

    def verdicts(self) -> dict[int, Verdict]:
        """Give those of the states that were really judged, in order."""
        judged = filter(self._states.was_judged, self._states.distinct)
        return {state: found for state in judged if (found := self._states.verdict(state))}

    def last_pass(self, outcomes: Outcomes, test: str) -> LastPass | None:
        """Narrow the place down, by bisection, at which a test stopped passing."""
        distinct = self._states.distinct
        while True:
            told = {n: v for n, v in self.verdicts().items() if outcomes.can_tell(v)}
            if not (passing := [n for n, v in told.items() if outcomes.passes(v, test, n)]):
                return None
            low = passing[-1]
            high = min(n for n in told if n > low)
            between = [n for n in distinct if low < n < high]
            if not self._judge_one_of(between):
                return LastPass(low, None if between else high)

    def solved_after(self, outcomes: Outcomes) -> tuple[int, int] | None:
        """Find the latest stretch of steps in which all tests passed. Both ends are judged."""
        distinct = self._states.distinct
        while True:
            guesses = self._guesses()
            solved = [outcomes.solves(v, n) if (v := guesses[n]) else False for n in distinct]
            if not any(solved):
                return None
            first = last = max(index for index, each in enumerate(solved) if each)
            while first and solved[first - 1]:
                first -= 1
            if not self._judge_one_of([distinct[first], distinct[last]]):
                sure = [n for n in range(first, last + 1) if self._states.was_judged(distinct[n])]
                return (distinct[sure[0]], distinct[sure[-1] + 1] - 1) if sure else None

    def last_success(self) -> int | None:
        """Find the last state whose check passed, though it may have had other tests."""
        passed = [
            n for n, each in self.verdicts().items() if each.passed and each.tests_passed != 0
        ]
        return passed[-1] if passed else None

    def as_recorded(self, outcomes: Outcomes) -> tuple[State, ...]:
        states = []
        for step, verdict in self._guesses().items():
            if verdict and outcomes.can_tell(verdict):
                mended = outcomes.mended(verdict, step)
                states.append(
                    State(
                        after=step,
                        known="judged" if self._states.was_judged(step) else "guessed",
                        passed=verdict.passed and verdict.tests_passed != 0,
                        passing=tuple(test for test in outcomes.failing if test in mended),
                    )
                )
            else:
                states.append(State(after=step, known="unjudged", passed=False, passing=()))
        return tuple(states)

    def _likeness_of_states(self, likely: set[str]) -> dict[int, int]:
        """Give each state a number, which is equal for states in which these files are."""
        history, likeness = self._states.history, {0: 0}
        changed: dict[str, File | None] = {}
        numbers = {frozenset(changed.items()): 0}
        for state in self._states.distinct[1:]:
            for path in history.writes[state - 1].keys() & likely:
                changed[path] = history.file(path, state)
                if changed[path] == history.file(path, 0):
                    del changed[path]
            likeness[state] = numbers.setdefault(frozenset(changed.items()), len(numbers))
        return likeness

    def _guesses(self) -> dict[int, Verdict | None]:
        """A state that was not judged is taken for the nearest one like it, if there is one."""
        states = self._states
        judged = [state for state in states.distinct if states.was_judged(state)]

        def guess(state: int) -> Verdict | None:
            alike = [each for each in judged if self._likeness[each] == self._likeness[state]]
            return states.verdict(min(alike, key=lambda n: abs(n - state))) if alike else None

        return {state: guess(state) for state in states.distinct}

    def _judge_some(self, states: Sequence[int]) -> None:
        """The latest go first, since a cap may leave the others out."""
        ordered = sorted({*states})
        stride = -(-len(ordered) // self._most) or 1
        self._states.judge_all((*ordered[:1], *ordered[::-stride]))

    def _judge_one_of(self, states: Sequence[int]) -> bool:
        """Judge the middle one of those beside a likely change, or else of all that are left."""
        left = [state for state in states if not self._states.was_judged(state)]
        if not left or self._states.stopped:
            return False
        distinct, likeness = self._states.distinct, self._likeness
        pairs = pairwise(distinct)
        beside = {each for pair in pairs if likeness[pair[0]] != likeness[pair[1]] for each in pair}
        choice = [state for state in left if state in beside] or left
        middle = len(choice) // 2
        self._states.expect((each, {}) for each in (*choice[middle::-1], *choice[middle + 1 :]))
        self._states.verdict(choice[middle])
        return True
