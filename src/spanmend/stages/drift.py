"""How a case that was run again differs from its original."""

from collections.abc import Iterator

from spanmend.cases.actions import Observation
from spanmend.environments.protocol import Fidelity
from spanmend.execution.comparison import same_observation
from spanmend.records.case_folder import CaseFolder
from spanmend.records.search import Repair
from spanmend.records.trace import Replayed, read_trace
from spanmend.stages.wording import Facts
from spanmend.text import name_numbers


def drift(
    then: CaseFolder, now: CaseFolder, facts: Facts, image: str | None, fidelity: Fidelity
) -> Iterator[str]:
    """`image` is the digest of the image that the case ran on now."""
    original = then.result()
    if original.ended != facts.ended:
        yield f"it ended {facts.ended}, and the original {original.ended}"
    elif original.repair and facts.repair and original.repair != facts.repair:
        yield f"its repair is {_named(facts.repair)}, and the original's {_named(original.repair)}"
    found = [(e.kind, e.broke, e.causes) for e in (original.explanation, facts.explanation) if e]
    if found[1:] and found[0] != found[1]:
        yield "its explanation differs"
    if None not in (original.passed_after, facts.passed_after) and (
        original.passed_after != facts.passed_after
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
    if image and image != original.ran_on.get("image", image):
        yield "its image has another digest"


def _seen(folder: CaseFolder) -> list[Observation]:
    return [each.seen for each in read_trace(folder.trace_file) if isinstance(each, Replayed)]


def _named(repair: Repair) -> str:
    starts = name_numbers(repair.tied_starts)
    return f"{repair.certificate} at {starts}, of length {repair.length}, by {repair.proposer}"
