"""A repaired run, or an explained one with its causes changed, as a case."""

from spanmend.cases.actions import Action, Turn
from spanmend.cases.case import Case, Step
from spanmend.errors import InputError
from spanmend.proposers.protocol import Span
from spanmend.records.case_folder import CaseFolder
from spanmend.records.explanation import mended_run
from spanmend.records.result import Result
from spanmend.records.shards import CaseInShard
from spanmend.records.trace import Confirmed, read_trace

_Run = list[tuple[int | None, Action]]
"""Each action with the recorded step whose place it has, if any."""


def repaired_case(folder: CaseFolder) -> Case:
    """Make a case of the changed run, with what its steps gave back when it was confirmed."""
    case, result = folder.case(), folder.result()
    run = _changed_run(case, result)
    actions = [action for _, action in run]
    if isinstance(folder, CaseInShard):  # it keeps no trace
        steps = tuple(Step(action=action) for action in actions)
    else:
        confirmed = next(e for e in read_trace(folder.trace_file) if isinstance(e, Confirmed))
        steps = tuple(map(Step.of, actions, confirmed.seen))
    turns = tuple(_moved(turn, run) for turn in case.environment.turns)
    return case.model_copy(
        update={
            "id": f"{case.id}-repaired",
            "environment": case.environment.with_turns(turns),
            "outcome": "passed",
            "steps": steps,
            "claim": None,
            "re_executable": result.re_executable,
        }
    )


def _changed_run(case: Case, result: Result) -> _Run:
    if repair := result.repair:
        before, gone, after = Span(repair.start, repair.length).split(
            (*enumerate(case.actions, 1),)
        )
        places = [*(step for step, _ in gone), *[None] * len(repair.replacement)]
        return [*before, *zip(places, repair.replacement, strict=False), *after]
    if result.ended == "explained" and result.explanation and result.explanation.call_causes:
        return mended_run(case.actions, result.explanation)
    hint = "; --format patch gives its change" if result.ended == "explained" else ""
    raise InputError(f"{case.id} ended {result.ended}, so there is no repaired run to export{hint}")


def _moved(turn: Turn, run: _Run) -> Turn:
    """A turn still follows the steps that it followed. An added call comes just after the step
    before it, so that the dialogue's last words stay last."""
    later = (n for n, (step, _) in enumerate(run) if step and step > turn.after)
    return turn.model_copy(update={"after": next(later, len(run)) if turn.after else 0})
