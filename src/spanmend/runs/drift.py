"""How a case that was run again differs from its original."""

from collections.abc import Iterator

from spanmend.cases.actions import Observation
from spanmend.comparison import same_observation
from spanmend.environments.protocol import Fidelity
from spanmend.records.case_folder import CaseFolder
from spanmend.records.result import Result
from spanmend.records.trace import Replayed, read_trace
from spanmend.search.claims import Repair
from spanmend.search.finding import name_numbers


def drift(then: CaseFolder, now: CaseFolder, result: Result, fidelity: Fidelity) -> Iterator[str]:
    original = then.result()
    if original.ended != result.ended:
        yield f"it ended {result.ended}, and the original {original.ended}"
    elif original.repair and result.repair and original.repair != result.repair:
        yield f"its repair is {_named(result.repair)}, and the original's {_named(original.repair)}"
    if None not in (original.passed_after, result.passed_after) and (
        original.passed_after != result.passed_after
    ):
        yield "its timeline differs"
    pairs = enumerate(zip(_seen(then), _seen(now), strict=False), 1)
    if steps := tuple(n for n, (was, seen) in pairs if not same_observation(was, seen, fidelity)):
        yield f"step {name_numbers(steps)} gave back something else"
    for was, tried in zip(then.trail.read(), now.trail.read(), strict=False):
        same = (
            same_observation(*pair, fidelity) for pair in zip(was.seen, tried.seen, strict=False)
        )
        if was.ended != tried.ended:
            yield f"attempt {tried.number} {tried.ended}, and the original's {was.ended}"
        elif not all(same):
            yield f"attempt {tried.number} gave back something else"
    if "image" in original.ran_on and result.ran_on.get("image") not in (
        None,
        original.ran_on["image"],
    ):
        yield "its image has another digest"


def _seen(folder: CaseFolder) -> list[Observation]:
    return [each.seen for each in read_trace(folder.trace_file) if isinstance(each, Replayed)]


def _named(repair: Repair) -> str:
    starts = name_numbers(repair.tied_starts)
    return f"{repair.certificate} at {starts}, of length {repair.length}, by {repair.proposer}"
