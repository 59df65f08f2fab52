"""Why a run has no cause, or no least set, and what would help."""

from collections.abc import Sequence

from spanmend.execution.states import States
from spanmend.explaining.regions import Difference
from spanmend.text import name_numbers, name_some

_WHOSE = {
    "earlier_state": "an earlier state's",
    "reference": "the reference's",
    "donor": "a donor's",
}


def why_unexplained(states: States, tried: Sequence[Difference]) -> str:
    shown = states.history.shown
    if states.stopped:
        return f"it stopped at {states.stopped}"
    if states.end.tampered:
        history, why = states.history, states.end.reason
        named = {*why.removeprefix("tampering with ").replace(" and ", ", ").split(", ")}
        steps = {each[-1][0] for path, each in history.versions.items() if shown(path) in named}
        by = f", last written by step {name_numbers((*sorted(steps),))}" if steps else ""
        return f"the run fails by {why}{by}, and a protected path is never a cause"
    if not tried:
        return (
            "the run has no better state of its own, and nothing else to be compared with. "
            "A reference would help, or a passing run of the same task among the inputs"
        )
    if large := sorted({shown(path) for each in tried for path in each.too_large}):
        return f"the change may lie in {name_some(large)}, and no file over 32 MiB is put back"
    tests = sorted({shown(change.path) for each in tried for change in each.of_tests})
    if tests and not any(each.candidates for each in tried):
        return f"only tests differ ({name_some(tests)}), and changing a test mends nothing"
    what = " or ".join(dict.fromkeys(_WHOSE[each.target.kind] for each in tried))
    where = "git's own files, in files' times or in a running process"
    where = f"tests ({name_some(tests)}), and changing those mends nothing" if tests else where
    return f"no failing test passes with {what} files. What differs may lie in {where}"


def why_not_least(cap: str | None) -> str:
    return f"it stopped at {cap}" if cap else "without one of them the check gave no verdict"
