"""A repaired run, as a case."""

from spanmend.cases.case import Case, Step
from spanmend.errors import InputError
from spanmend.proposers.protocol import Span
from spanmend.records.case_folder import CaseFolder
from spanmend.records.shards import CaseInShard
from spanmend.records.trace import Confirmed, read_trace


def repaired_case(folder: CaseFolder) -> Case:
    """Make a case of a repaired run, with what its steps gave back when it was confirmed."""
    case, result = folder.case(), folder.result()
    if (repair := result.repair) is None:
        raise InputError(f"{case.id} ended {result.ended}, so there is no repaired run to export")
    prefix, _, suffix = Span(repair.start, repair.length).split(case.actions)
    actions = prefix + repair.replacement + suffix
    if isinstance(folder, CaseInShard):  # it keeps no trace
        steps = tuple(Step(action=action) for action in actions)
    else:
        confirmed = next(e for e in read_trace(folder.trace_file) if isinstance(e, Confirmed))
        steps = tuple(map(Step.of, actions, confirmed.seen))
    return case.model_copy(
        update={
            "id": f"{case.id}-repaired",
            "outcome": "passed",
            "steps": steps,
            "claim": None,
            "re_executable": result.re_executable,
        }
    )
