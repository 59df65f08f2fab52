"""Explain a run of calls: align it with a target, reduce the changes, and gather the evidence."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from spanmend.cases.actions import Action, Actions, ToolCall
from spanmend.cases.case import Case
from spanmend.environments.tool_calls import record_named_by
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.explaining.calls.alignment import Alignment
from spanmend.explaining.calls.causes import causes_of, differing_records, tool_of
from spanmend.explaining.calls.changes import (
    Add,
    CallChange,
    CallChanges,
    Drop,
    SetArgument,
    changed_run,
)
from spanmend.explaining.calls.ids import RecordedIds, carry_ids, made_ids
from spanmend.explaining.calls.values import differing_parts
from spanmend.explaining.reasons import why_not_least
from spanmend.explaining.reduction import is_least, reduce
from spanmend.proposers.protocol import Donor
from spanmend.records.explanation import (
    WHOLE_CHECK,
    CallCause,
    Explanation,
    ExplanationKind,
    TargetKind,
)

MOST_DONORS = 5
_NEAR = 4
"""An alignment with more than this many times the changes of a short cut is not reduced."""

_Target = tuple[TargetKind, str | None, Actions]


def explain_calls(
    case: Case, runs: ChangedRuns, reference: Actions | None, donors: Sequence[Donor]
) -> Explanation:
    """An empty `reference` may mean that nothing was to be written. None is no reference."""
    search = _Search(case, runs)
    found = search.smallest([] if reference is None else [("reference", None, reference)])
    found = found or search.smallest([("donor", e.id, e.actions) for e in donors])
    (kind, donor, _), changes = found or (("earlier_state", None, ()), search.only_dropping())
    messages = {WHOLE_CHECK: runs.end.reason} if runs.end.reason else {}
    wrote = runs.steps_that_wrote()
    if not changes:
        return Explanation(
            kind="unexplained",
            failing=(WHOLE_CHECK,),
            reason=_why_unexplained(runs, has_targets=bool(reference or donors)),
            checks_run=runs.judged,
            messages=messages,
            wrote=wrote,
        )
    while (settled := reduce(search.added_as_late_as_they_work(changes), search.works)) != changes:
        changes = settled
    is_placed = not runs.stopped or all(
        each.step > len(case.steps) for each in changes if isinstance(each, Add)
    )
    least = is_placed and is_least(changes, search.works)
    mended = search.run_with(changes)
    causes = causes_of(changes, mended, kind, case, runs, search.writing)
    return Explanation(
        kind=_kind(causes),
        failing=(WHOLE_CHECK,),
        causes=causes,
        mends=(WHOLE_CHECK,),
        complete=True,
        checks_run=runs.judged,
        least=least,
        reason=None if least else why_not_least(runs.stopped),
        messages=messages,
        wrote=wrote,
        carried={
            step: mended[step]
            for step, action in enumerate(case.actions, 1)
            if mended.get(step, action) != action and (step,) not in (e.steps for e in causes)
        },
        records=differing_records(runs, (*mended.values(),)),
        donor=donor,
    )


class _Search:
    def __init__(self, case: Case, runs: ChangedRuns) -> None:
        self._recorded, self._runs = case.actions, runs
        self._refused = frozenset(
            n for n, e in enumerate(runs.recorded.observations, 1) if e.exit_code
        )
        self.writing = self._writing_calls(())
        self._ids = RecordedIds(case, runs)
        self._changed: dict[CallChanges, dict[Hashable, Action]] = {}

    def run_with(self, changes: CallChanges) -> dict[Hashable, Action]:
        """Give the changed run's actions in their order, each under its name."""
        if changes not in self._changed:
            plan = changed_run(self._recorded, self._ids.by_step, changes)
            names = (each.name for each in plan)
            self._changed[changes] = dict(zip(names, carry_ids(plan, self._runs), strict=True))
        return self._changed[changes]

    def works(self, changes: CallChanges) -> bool | None:
        return self._runs.passes((*self.run_with(changes).values(),))

    def smallest(self, targets: Sequence[_Target]) -> tuple[_Target, CallChanges] | None:
        found = ((each, changes) for each in targets if (changes := self._towards(each)))
        return min(found, key=lambda each: len(each[1]), default=None)

    def only_dropping(self) -> CallChanges:
        """With nothing to compare, try without each call, and then without all from one on."""
        drops = tuple(map(Drop, self.writing))
        singles = ((each,) for each in reversed(drops))
        ends = (drops[first:] for first in reversed(range(len(drops))))
        return next(
            (reduce(e, self.works) for sets in (singles, ends) for e in sets if self.works(e)), ()
        )

    def added_as_late_as_they_work(self, changes: CallChanges) -> CallChanges:
        """An added call then stands just before the step that shuts it out, or at the end.

        One that works only beside others is moved together with those that follow it.
        """
        places = [len(self._recorded) + 1, *reversed(self.writing)]
        for order in sorted((e.order for e in changes if isinstance(e, Add)), reverse=True):
            added = {each.order: each for each in changes if isinstance(each, Add)}
            step = added[order].step
            group = [e for e in added.values() if e.step == step and e.order >= order]
            moves = (
                tuple(replace(each, step=place) if each in moved else each for each in changes)
                for place in places
                if place > step
                for moved in (group, [added[order]])
            )
            changes = next(filter(self.works, moves), changes)
        return changes

    def _towards(self, target: _Target) -> CallChanges:
        kind, _, actions = target
        theirs = actions if kind == "reference" else (*self._runs.took_effect(actions).values(),)
        calls, environment = self._writing_calls(theirs), self._runs.replayer.environment
        has_calls = any(isinstance(each, ToolCall) for each in theirs)
        outputs = self._runs.outputs(theirs) if has_calls else {}
        alignment = Alignment(
            len(self._recorded),
            calls,
            self._refused,
            theirs,
            lambda call: record_named_by(environment, call),
            made_ids(dict(enumerate(theirs)), outputs, self._ids.told),
            self._ids.by_step,
            self._ids.outputs,
        )
        short = next((reduce(e, self.works) for e in alignment.short_cuts() if self.works(e)), ())
        near = (e for e in alignment.candidates() if not short or len(e) <= _NEAR * len(short))
        start = next(filter(self.works, near), ())
        if not (start or short):
            return ()
        self.writing = dict(sorted({**self.writing, **calls}.items()))
        aligned = self._split(reduce(start, self.works)) if start else ()
        return min(filter(None, (aligned, short)), key=len)

    def _writing_calls(self, target: Actions) -> dict[int, Action]:
        """A tool writes if a call of it changes the state, here or in the target. So a refused call
        of such a tool counts."""
        tools = {*map(tool_of, (*self._runs.took_effect(self._recorded).values(), *target))}
        last = len(self._recorded)
        return {
            step: action
            for step, action in enumerate(self._recorded, 1)
            if action.kind != "utterance"
            and (
                tool_of(action) in tools
                or self._runs.is_known_to_write(action)
                or (step == last and not isinstance(action, ToolCall))
            )
        }

    def _split(self, changes: CallChanges) -> CallChanges:
        """Go down into nested arguments, and keep only the parts that must change."""
        while True:
            finer = tuple(part for each in changes for part in _parts(each))
            if finer == changes or not self.works(finer):
                return changes
            changes = reduce(finer, self.works)


def _parts(change: CallChange) -> list[CallChange]:
    if not isinstance(change, SetArgument):
        return [change]
    inside = differing_parts(change.was, change.needed)
    return [replace(change, path=change.path + key, was=a, needed=b) for key, a, b in inside] or [
        change
    ]


def _kind(causes: Sequence[CallCause]) -> ExplanationKind:
    if wrong := [each for each in causes if each.kind == "wrong"]:
        return "wrong_argument" if any(each.arguments for each in wrong) else "wrong_action"
    return "extra_call" if any(each.kind == "harmful" for each in causes) else "missing_call"


def _why_unexplained(runs: ChangedRuns, *, has_targets: bool) -> str:
    if runs.stopped:
        return f"it stopped at {runs.stopped}"
    if runs.failure:
        return f"a changed run could not be judged: {runs.failure}"
    if has_targets:
        return "it still fails with its writing calls made like a passing run's"
    return (
        "dropping calls does not help, and there is nothing to compare the run with. "
        "A reference would help, or a passing run of the same task among the inputs"
    )
