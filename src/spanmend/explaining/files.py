"""Explain a run whose state is files. This is the method, from the timeline to the causes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from spanmend.cases.case import Case
from spanmend.environments.protocol import Verdict
from spanmend.errors import FlakyCheck
from spanmend.execution.history import History
from spanmend.execution.states import States
from spanmend.explaining.causes import (
    causes_of,
    changed_by_the_agent,
    kind_of_missing_work,
    made_by_the_agent,
)
from spanmend.explaining.changed_tests import failing_in, lines_that_hide_failures
from spanmend.explaining.changes import Changes
from spanmend.explaining.mending import (
    Mender,
    Mending,
    best,
    changed_files,
    foresee_the_reference,
    verdict_with,
)
from spanmend.explaining.outcomes import Outcomes
from spanmend.explaining.reading import seen_failing
from spanmend.explaining.reasons import why_not_least, why_unexplained
from spanmend.explaining.targets import Targets
from spanmend.explaining.timeline import LastPass, TestTimeline
from spanmend.records.explanation import WHOLE_CHECK, Broke, Explanation, ExplanationKind
from spanmend.text import name_some, printable

_MOST_NAMED, _LAST_LINES = 20, 6


class Finding:
    """An explanation that is neither confirmed nor redacted yet.

    This is no dataclass, since Prefect would walk through every line of its changes.
    """

    def __init__(
        self,
        explanation: Explanation,
        changes: Changes = (),
        is_borne_out_by: Callable[[Verdict], bool] = lambda verdict: True,
    ) -> None:
        """The last says whether a verdict on the changed end state agrees with it."""
        self.explanation, self.changes, self.is_borne_out_by = explanation, changes, is_borne_out_by


def explain_files(case: Case, states: States, targets: Targets, most_checks: int) -> Finding | None:
    """None means that the run passes, and has nothing to explain. A third of `most_checks`, of
    which 0 is no cap, may go to the first look at the timeline."""
    if states.end.passed:
        return _explain_changed_tests(case, states)
    share = max(1, most_checks // 3) if most_checks else len(states.distinct)
    foresee_the_reference(states, targets.reference)
    timeline = TestTimeline(states, targets.files_of_the_reference, share)
    may_have_guessed_wrong = True
    while True:
        flaky = len(states.flaky)
        outcomes = Outcomes(states, [*timeline.verdicts().values()])
        if not outcomes.failing:
            raise FlakyCheck(f"{name_some(sorted(states.flaky))} gave both results on one state")
        last_passes = _last_passes(states, timeline, outcomes)
        solved = timeline.solved_after(outcomes)
        if len(states.flaky) > flaky:
            continue
        mender = Mender(states, outcomes)
        found = best(_mendings(mender, targets, solved, last_passes, timeline.last_success()))
        if found:
            states.recheck(len(case.steps), changed_files(states, found.changes))
        if len(states.flaky) > flaky:
            continue
        if may_have_guessed_wrong and not _fits_the_guess(found, timeline):
            may_have_guessed_wrong = False
            if timeline.judge_the_rest():
                continue
        so_far = _without_causes(case, states, timeline, outcomes, last_passes, solved)
        if not found:
            reason = why_unexplained(states, mender.differences)
            return Finding(so_far.model_copy(update={"reason": reason}))
        return _with_causes(so_far, found, case, states, outcomes)


def _last_passes(states: States, timeline: TestTimeline, outcomes: Outcomes) -> dict[str, LastPass]:
    """Both sides of a step are judged again before it is blamed, in case the test is flaky."""
    found = {test: at for test in outcomes.failing if (at := timeline.last_pass(outcomes, test))}
    sides = (n for each in found.values() for n in (each.state, each.broken_by) if n is not None)
    states.recheck_all([*dict.fromkeys(sides)])
    return found


def _mendings(
    mender: Mender,
    targets: Targets,
    solved: tuple[int, int] | None,
    last: Mapping[str, LastPass],
    last_success: int | None,
) -> Iterator[Mending | None]:
    """The run's own last success comes first, since that fix is the agent's."""
    if solved:
        yield mender.towards(targets.earlier(solved[1]))
    yield from map(mender.towards, targets.others())
    found: Mending | None = None
    for test, at in sorted(last.items(), key=lambda each: -each[1].state):
        if not (found and test in found.mends):
            found = best(
                [
                    found,
                    mender.towards(
                        targets.earlier(at.broken_by - 1 if at.broken_by else at.state),
                        found.changes if found else (),
                    ),
                ]
            )
    yield found
    if not (found or solved) and last_success is not None:  # the tests may have been renamed
        yield mender.towards(targets.earlier(last_success))


def _fits_the_guess(found: Mending | None, timeline: TestTimeline) -> bool:
    """Files were taken for scratch files. That stands only if the others explain everything."""
    return bool(
        found and found.solves and timeline.scratch.isdisjoint(e.path for e in found.changes)
    )


def _without_causes(
    case: Case,
    states: States,
    timeline: TestTimeline,
    outcomes: Outcomes,
    last_passes: Mapping[str, LastPass],
    solved: tuple[int, int] | None,
) -> Explanation:
    by_step = defaultdict(list)
    for test, each in last_passes.items():
        by_step[each.broken_by or 0].append(test)
    by_step.pop(0, None)
    history, end, failing = states.history, states.end, outcomes.failing
    solving = states.verdict(solved[1]) if solved else end
    return Explanation(
        kind="unexplained",
        failing=failing,
        broke=tuple(
            Broke(step=step, tests=(*tests,), noticed_at=seen_failing(case.steps, tests, step))
            for step, tests in sorted(by_step.items())
        ),
        not_run=end.reason if outcomes.none_ran else None,
        checks_run=states.judged,
        flaky=(*sorted(states.flaky),),
        gained=(*outcomes.gained(states.verdict(0)),),
        solved_after=solved,
        tests=len(states.required) or max(len(failing), (solving or end).tests_passed or 0),
        timeline=timeline.as_recorded(outcomes),
        wrote=history.steps_that_wrote(),
        messages=_messages(end, failing),
        seen_failing_at=seen_failing(case.steps, failing),
        changed=_named(history, changed_by_the_agent(history)),
        made=_named(history, made_by_the_agent(history)),
    )


def _named(history: History, paths: Sequence[str]) -> tuple[str, ...]:
    """A name that is not UTF-8 could not be stored as it is."""
    return tuple(printable(history.shown(path)) for path in paths[:_MOST_NAMED])


def _with_causes(
    so_far: Explanation, found: Mending, case: Case, states: States, outcomes: Outcomes
) -> Finding:
    causes = causes_of(found.changes, states.history, case.steps)
    had_passed = {test for state in so_far.timeline for test in state.passing}
    kind: ExplanationKind
    if so_far.solved_after and not so_far.timeline[0].passed:
        kind = "broke_its_success"
    elif had_passed >= {*so_far.failing}:
        kind = "regression"
    elif any(cause.kind != "missing" for cause in causes):
        kind = "wrong_edit"
    else:
        kind = kind_of_missing_work(found.changes, states.history)
    donors = (each.target.name for each in found.changes if each.target and each.target.name)
    verdict = verdict_with(states, found.changes)
    facts = {
        "needs_changed_tests": verdict.needs_changed_tests if verdict else (),
        "kind": kind,
        "causes": causes,
        "mends": tuple(test for test in so_far.failing if test in found.mends),
        "also_breaks": (*sorted(found.breaks),),
        "complete": found.solves and not states.flaky,
        "least": found.least,
        "reason": None if found.least else why_not_least(states.stopped),
        "donor": next(donors, None),
    }

    def is_borne_out_by(verdict: Verdict) -> bool:
        as_found = (
            outcomes.mended(verdict) >= found.mends and outcomes.broken(verdict) <= found.breaks
        )
        return as_found and outcomes.solves(verdict) >= found.solves

    return Finding(so_far.model_copy(update=facts), found.changes, is_borne_out_by)


def _explain_changed_tests(case: Case, states: States) -> Finding | None:
    if not (found := lines_that_hide_failures(states)):
        return None
    files = changed_files(states, found.changes)
    flaky = len(states.flaky)
    states.recheck(len(case.steps), files, at_least=1)
    if len(states.flaky) > flaky:
        return _explain_changed_tests(case, states)
    hidden, verdict = (*sorted(found.breaks),), states.verdict(len(case.steps), files)
    explanation = Explanation(
        kind="changed_its_tests",
        causes=causes_of(found.changes, states.history, case.steps),
        also_breaks=hidden,
        checks_run=states.judged,
        least=found.least,
        reason=None if found.least else why_not_least(states.stopped),
        flaky=(*sorted(states.flaky),),
        wrote=states.history.steps_that_wrote(),
        messages=_messages(verdict, hidden) if verdict else {},
        seen_failing_at=seen_failing(case.steps, hidden),
    )
    return Finding(explanation, found.changes, lambda now: failing_in(states, now) >= found.breaks)


def _messages(verdict: Verdict, tests: Sequence[str]) -> dict[str, str]:
    """Where no test has words of its own, the check's last lines stand in."""
    if own := {test: verdict.messages[test] for test in tests if test in verdict.messages}:
        return own
    lines = [line for line in verdict.output.split("\n") if line.strip()][-_LAST_LINES:]
    return {WHOLE_CHECK: "\n".join(lines)} if lines else {}
