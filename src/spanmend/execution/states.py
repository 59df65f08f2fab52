"""Judge the states of a recorded run, as they were or with some files changed.

A state is built from the steps' writes where that is enough, and otherwise reached by replay.
"""

import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import combinations, islice, starmap

from spanmend.activity import counting
from spanmend.cases.actions import Actions
from spanmend.cases.files import File, Files
from spanmend.environments.file_states import files_of, start_with, workspace_of
from spanmend.environments.protocol import Verdict
from spanmend.errors import EnvironmentFailure, OutOfBudget
from spanmend.execution.checks_ahead import ChecksAhead, Timed
from spanmend.execution.history import History
from spanmend.execution.replayer import Playback, Replayer
from spanmend.execution.timeline import Timeline
from spanmend.records.explanation import WHOLE_CHECK

_MOST_RECHECKS, _SECONDS_TO_RECHECK = 8, 1
_UNCHANGED: Files = {}

_Key = tuple[int, frozenset[tuple[str, File | None]]]


class States:
    def __init__(
        self, replayer: Replayer, actions: Actions, recorded: Playback, required: Collection[str]
    ) -> None:
        """`recorded` is a replay whose writes were kept. `required` is the check's `must_pass`."""
        workspace = workspace_of(replayer.environment)
        assert workspace and recorded.verdict and recorded.writes is not None
        self.replayer, self.actions, self.required = replayer, actions, required
        self.history = History(recorded.writes, workspace, self._read_start)
        self.end = recorded.verdict
        self.flaky: set[str] = set()
        """The tests that gave both results on one state."""
        self.varied_unchanged = False
        """One did so on a recorded state, which no change of ours can be the reason for."""
        self.charge: Callable[[], None] = lambda: None
        """It is called before each new state is judged, and may raise OutOfBudget."""
        self.stopped: str | None = None
        """The cap that was reached."""
        self.files_suffice = workspace.check_needs_only_files
        # To a check that runs no tests, a cache may be the very litter that it looks for.
        self._caches_count = self.end.tests_passed is None
        self._caches = workspace.lasting_caches(self.history.after(len(actions)))
        alone = Timed(self.end, recorded.seconds_to_judge)
        self._ahead = ChecksAhead(replayer.cores, self._judge_files, alone)
        self._begin()

    @property
    def judged(self) -> int:
        return len(self._verdicts)

    def state_after(self, step: int) -> int:
        """Give the step that led to the state in which this step left things."""
        return self.distinct[bisect_right(self.distinct, step) - 1]

    def was_judged(self, step: int) -> bool:
        return self._key(step, _UNCHANGED) in self._verdicts

    def verdict(self, step: int, changes: Files = _UNCHANGED) -> Verdict | None:
        """None means that the state could not be judged, or that a cap has been reached."""
        if (key := self._key(step, changes)) not in self._verdicts and not self.stopped:
            try:
                self.charge()
                self._verdicts[key] = self._run(key[0], changes)
            except EnvironmentFailure as failure:
                self._verdicts[key] = str(failure)
            except OutOfBudget as cap:
                self.stopped = str(cap)
        return found if isinstance(found := self._verdicts.get(key), Verdict) else None

    def expect(self, coming: Iterable[tuple[int, Files]]) -> None:
        """Name the states that will probably be asked for next, in order, for idle cores."""
        self._ahead.expect(() if self.stopped else starmap(self._key, coming))

    def expect_later(self, coming: Iterable[tuple[int, Files]]) -> None:
        """The same, for whenever a core would have nothing else to do."""
        if self._ahead.is_on:
            self._ahead.later = [*starmap(self._key, coming)]

    def expect_no_more(self) -> None:
        self._ahead.stop()

    def hold_when_alone(self) -> bool:
        """Judge once more, by itself, each state whose check may have been disturbed by another.
        Say whether all verdicts stand. From here on, no check runs beside another."""
        doubted, known = self._ahead.in_company, len(self.flaky)
        self._ahead.turn_off()
        for key in doubted:
            if isinstance(before := self._verdicts.get(key), Verdict) and before is not self.end:
                self._note_flaky([before, self._run(key[0], dict(key[1]))])
        return len(self.flaky) == known

    def begin_a_control(self, changes: Files) -> None:
        """Judge the changed end state beside the check that runs next. If both do as well as is
        claimed, company is not what made others fail. It is not counted: one core needs none."""
        self._ahead.expect_again([self._key(len(self.actions), changes)])

    def control(self, changes: Files) -> Verdict | None:
        found = self._ahead.take(self._key(len(self.actions), changes))
        return found.verdict if found else None

    def judge_all(self, steps: Sequence[int]) -> None:
        with counting("taking the timeline, state", steps) as counted:
            for index, step in enumerate(counted):
                self.expect((each, _UNCHANGED) for each in islice(steps, index, None))
                self.verdict(step)

    def timeline(self) -> Timeline:
        """Judge every state, whatever cap an explanation has reached."""
        self.stopped = None
        self.judge_all(self.distinct)
        found = {n: self._verdicts[self._key(n, _UNCHANGED)] for n in range(len(self.actions) + 1)}
        return Timeline(
            verdicts={n: each for n, each in found.items() if isinstance(each, Verdict)},
            unjudged={n: each for n, each in found.items() if isinstance(each, str)},
        )

    def recheck_the_end(self) -> Verdict:
        """Run the check on the end state again, to catch a flaky one. That also shows whether the
        writes hold all that the check reads: if they give another verdict, replays decide."""
        last, others = len(self.actions), []
        if self._from_files:
            try:
                runs = self._ends_again()
                others = [next(runs) for _ in self.replayer.rechecks()] or [next(runs)]
            except EnvironmentFailure:
                others = []
            if all(self._differing(self.end, each) for each in others):
                self._note_flaky(others)
                self.stop_trusting_files()
        if not self._from_files:
            others = [self._run(last) for _ in self.replayer.rechecks()]
        self._note_flaky([self.end, *others])
        varies = any(each.passed != self.end.passed for each in others)
        return self.end.model_copy(update={"flaky": True}) if varies else self.end

    def recheck(self, step: int, changes: Files = _UNCHANGED, *, at_least: int = 0) -> None:
        """Judge a state again before anything is built on it: `at_least` so often, and more often
        if that is cheap. Tests whose results vary are noted as flaky."""
        key, replayer = self._key(step, changes), self.replayer
        if key in self._rechecked or not (first := self.verdict(step, changes)):
            return
        self._rechecked.add(key)
        runs, least = [first], min(at_least, replayer.check_runs - 1)
        most = min(max(replayer.check_runs, replayer.most_check_runs), _MOST_RECHECKS)
        cheap = int(_SECONDS_TO_RECHECK / self._seconds)
        for _ in range(max(least, min(cheap, most - 1))):
            runs.append(self._run(key[0], changes))
        known = len(self.flaky)
        self._note_flaky(each for each in runs if each.timed_out == first.timed_out)
        self.varied_unchanged |= not changes and len(self.flaky) > known

    def recheck_all(self, steps: Sequence[int]) -> None:
        keys = (self._key(step, _UNCHANGED) for step in steps)
        self._ahead.expect_again(key for key in keys if key not in self._rechecked)
        for step in steps:
            self.recheck(step, at_least=1)

    def learn_from(self, confirmation: Verdict, changes: Files) -> None:
        """Find out why a straight replay contradicted the changed end state: a test is flaky, or
        the writes are not enough. If neither shows, no failing test is trusted any more."""
        last, known = len(self.actions), len(self.flaky)
        expected = self.verdict(last, changes)
        assert expected
        again = [self._run(last, changes) for _ in range(2)] if self._from_files else [confirmation]
        self._note_flaky([expected, *again])
        if len(self.flaky) == known and self._from_files:
            self.stop_trusting_files()
        elif len(self.flaky) == known:
            self.flaky |= {WHOLE_CHECK, *self.failures(self.end)}

    def forget_changes(self) -> None:
        """Keep only the verdicts on the states as they were recorded."""
        for key in [key for key in self._verdicts if key[1]]:
            del self._verdicts[key]
            self._rechecked.discard(key)

    def stop_trusting_files(self) -> None:
        self.files_suffice = False
        self._begin()

    def failures(self, verdict: Verdict) -> set[str]:
        """Name the tests that count and that fail in a verdict."""
        if self.required:
            return {*verdict.unmet}
        return {name for name, result in verdict.tests.items() if result == "failed"}

    def _begin(self) -> None:
        role = self.history.workspace.role
        self.distinct = [0] + [
            step
            for step, written in enumerate(self.history.writes, 1)
            if not self.files_suffice
            or any(self._caches_count or role(path) != "cache" for path in written)
        ]
        """The steps that led to a new state."""
        written = (each for files in self.history.writes for each in files.items())
        has_links = any(f and f.has_other_names and role(p) != "internal" for p, f in written)
        self._from_files = self.files_suffice and self.replayer.snapshots and not has_links
        self._verdicts: dict[_Key, Verdict | str] = {
            self._key(len(self.actions), _UNCHANGED): self.end
        }
        self._rechecked = {*self._verdicts}
        self._seconds = 1.0
        self._ahead.judged = self._verdicts
        if not self._from_files:
            self._ahead.turn_off()

    def _key(self, step: int, changes: Files) -> _Key:
        return self.state_after(step), frozenset(changes.items())

    def _run(self, step: int, changes: Files = _UNCHANGED) -> Verdict:
        if not self._from_files:
            return self._noted(self._judge_a_replay(step, changes))
        key = self._key(step, changes)
        return self._noted(self._ahead.take(key) or self._judge_files(key))

    def _ends_again(self) -> Iterator[Verdict]:
        """Judge the end state for as long as is asked, the first two times at once.

        If those disturbed each other, a verdict counts only if it has a pass that the end's own
        lacks, since company can only cause failures.
        """

        def has_a_new_pass(verdict: Verdict) -> bool:
            tests = (verdict.tests.get(each) for each in self.failures(self.end))
            return verdict.passed or "passed" in tests

        last = len(self.actions)
        for each in self._ahead.try_company(self._key(last, _UNCHANGED)):
            if self._ahead.is_on or has_a_new_pass(each.verdict):
                yield self._noted(each)
        while True:
            yield self._run(last)

    def _noted(self, judged: Timed) -> Verdict:
        self._seconds = judged.seconds
        self.replayer.note(judged.verdict)
        return judged.verdict

    def _judge_files(self, key: _Key) -> Timed:
        """It changes nothing here, so any thread may call it."""
        began, (step, changes) = time.perf_counter(), key
        with closing(start_with(self.replayer.environment, self._files(step))) as live:
            files_of(live).write(dict(changes))
            return Timed(live.judge(), time.perf_counter() - began)

    def _judge_a_replay(self, step: int, changes: Files) -> Timed:
        began = time.perf_counter()
        with closing(self.replayer.start()) as position:
            for action in self.actions[:step]:
                position.step(action)
            files_of(position.live).write(changes)
            return Timed(position.live.judge(), time.perf_counter() - began)

    def _files(self, step: int) -> Files:
        written, role = self.history.after(step), self.history.workspace.role
        if self._caches_count:
            return written
        return {**{p: file for p, file in written.items() if role(p) != "cache"}, **self._caches}

    def _read_start(self, paths: Collection[str]) -> Files:
        with closing(start_with(self.replayer.environment, {})) as live:
            return files_of(live).read(paths)

    def _differing(self, one: Verdict, other: Verdict) -> set[str]:
        tests = self.failures(one) ^ self.failures(other)
        return tests or ({WHOLE_CHECK} if one.passed != other.passed else set())

    def _note_flaky(self, verdicts: Iterable[Verdict]) -> None:
        for pair in combinations(verdicts, 2):
            self.flaky |= self._differing(*pair)
