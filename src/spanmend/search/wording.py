"""What a search showed, in plain words. A short span is not always a fault in a step."""

from spanmend.records.search import FindingKind, Repair, SearchSummary
from spanmend.text import count, name_numbers


def finding_kind(
    repair: Repair | None, passed_after: tuple[int, ...] | None, steps: int
) -> FindingKind | None:
    if passed_after and passed_after[-1] < steps:
        return "broke_its_success"
    if repair is None:
        return None
    if repair.length == 0:
        return "missing_work"
    return "wrong_step" if repair.replacement else "harmful_step"


def describe_timeline(passed_after: tuple[int, ...] | None, steps: int) -> str:
    """Say how the run broke its own success, or nothing if it did not."""
    if not passed_after or (last := passed_after[-1]) == steps:
        return ""
    if last == 0:
        return "The check passed on the start state, and step 1 broke it."
    untouched = " The start state passed too." if 0 in passed_after else ""
    return f"The run passed after step {last}, and step {last + 1} broke it.{untouched}"


def describe_repair(repair: Repair, steps: int, *, a_step_is_blamed: bool) -> str:
    span = name_span(repair.start, repair.length)
    inserted = count(len(repair.replacement), "action")
    was, it = ("was", "it") if repair.length == 1 else ("were", "them")
    if repair.length == 0:
        where = "at the end" if repair.start > steps else f"before step {repair.start}"
        where = "anywhere" if len(repair.tied_starts) == steps + 1 > 1 else where
        finding = f"Adding {inserted} {where} makes the check pass, with every recorded step kept."
        if not a_step_is_blamed:
            finding = f"Work was missing, and no step is shown to be to blame. {finding}"
    elif repair.replacement:
        finding = f"{span} {was} wrong: replacing {it} with {inserted} makes the check pass."
    else:
        finding = f"{span} {was} harmful: deleting {it} makes the check pass."
    if (starts := len(repair.tied_starts)) == 1:
        return finding
    if starts == steps + 1 and not repair.length:
        return finding
    if starts == steps - repair.length + 1:
        return f"{finding} Every start works, so this one marks no place in the run."
    return f"{finding} {starts} starts work at this length: {name_numbers(repair.tied_starts)}."


def describe_no_repair(search: SearchSummary) -> str:
    lengths = f"{search.min_span_length} to {search.max_span_length} steps"
    if search.exhaustive and not search.attempts:
        return "The proposers had no replacement to offer, so nothing was tried."
    if search.exhaustive:
        return f"No span of {lengths} is repaired by any replacement that the proposers offer."
    return f"No repair of {lengths} was found, but one may exist: {'; '.join(search.doubts)}."


def name_span(start: int, length: int) -> str:
    return f"Step {start}" if length == 1 else f"Steps {start} to {start + length - 1}"
