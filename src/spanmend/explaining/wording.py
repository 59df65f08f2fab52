"""An explanation in plain words."""

from collections.abc import Sequence

from spanmend.environments.test_names import short_name
from spanmend.explaining.calls import wording as of_calls
from spanmend.records.explanation import WHOLE_CHECK, CallCause, Explanation, FileCause
from spanmend.text import count, name_numbers

_NAMED = 3
_NUMBERS = ("No", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")


def describe(explanation: Explanation) -> str:
    """Give the whole finding as one paragraph, without the diffs."""
    places = "; ".join(name_cause(each) for each in explanation.causes[:_NAMED])
    more = f"; and {len(explanation.causes) - _NAMED} more" * (len(explanation.causes) > _NAMED)
    lead = describe_change(explanation)
    change = f"{lead[:-1]}: {places}{more}." if places else lead
    first = headline(explanation)
    sentences = (
        first[0].upper() + first[1:],
        *describe_tests(explanation),
        change,
        *caveats(explanation),
    )
    return " ".join(sentences)


def headline(explanation: Explanation) -> str:
    if explanation.call_causes:
        return of_calls.headline(explanation)
    if explanation.outside_steps and explanation.causes:
        return _headline_with_other_authors(explanation)
    kinds = {cause.kind for cause in explanation.causes}
    match explanation.kind:
        case "changed_its_tests":
            return "the check passes only because the agent changed its tests."
        case "unexplained":
            return "no cause was found."
        case "broke_its_success":
            return "the agent had solved the task, and then broke it."
        case "regression":
            what = "a test" if len(explanation.failing) == 1 else "tests"
            if explanation.failing == (WHOLE_CHECK,):
                return "the agent broke what had worked before."
            return f"the agent broke {what} that had passed before."
        case "wrong_edit":
            fault = (
                "changed the right place, but wrongly"
                if "wrong" in kinds
                else "made a change that does harm"
            )
            return f"the agent {fault}{', and left out another change' * ('missing' in kinds)}."
        case "no_edit":
            return "the agent changed none of the files that were there."
        case "incomplete":
            return "the agent's change is not enough."
    needed = _some(list(dict.fromkeys(cause.path for cause in explanation.file_causes)))
    changed = _some(explanation.changed) if explanation.changed else "other files"
    return f"the agent changed {changed}, but a change to {needed} is what mends it."


def _headline_with_other_authors(explanation: Explanation) -> str:
    whose = "a change from outside the replayed steps"
    if explanation.blamed_steps - {*explanation.outside_steps}:
        whose = f"the agent's work, together with {whose},"
    if explanation.kind == "changed_its_tests":
        return f"the check passes only because {whose} altered its tests."
    return f"{whose} {'broke what had passed before' if explanation.broke else 'is at fault'}."


def describe_tests(explanation: Explanation) -> list[str]:
    """Say what passed when, which step broke what, and what never passed."""
    sentences: list[str] = []
    if not explanation.timeline:
        return sentences
    if solved := explanation.solved_after:
        tests = (
            f"All {explanation.tests} tests"
            if explanation.tests > 1
            else name_tests(explanation.failing, first=True)
        )
        tests = "Both tests" if explanation.tests == 2 else tests
        sentences.append(f"{tests} passed {_when(*solved)}.")
    sentences += [f"Step {e.step} broke {name_tests(e.tests)}." for e in explanation.broke[:_NAMED]]
    if rest := explanation.broke[_NAMED:]:
        sentences.append(f"{name_steps([e.step for e in rest]).capitalize()} broke others.")
    blamed = {test for each in explanation.broke for test in each.tests}
    had_passed = {test for state in explanation.timeline for test in state.passing}
    if unclear := [test for test in explanation.failing if test in had_passed - blamed]:
        why = "but the next state has no verdict, so no step is blamed"
        sentences.append(f"{name_tests(unclear, first=True)} had passed, {why}.")
    if never := [test for test in explanation.failing if test not in had_passed]:
        is_whole = all(state.known == "judged" for state in explanation.timeline)
        where = "never passed" if is_whole else "passed in no state that was judged"
        sentences.append(f"{name_tests(never, first=True)} {where}.")
    if explanation.not_run:
        sentences.append(
            f"At the end the check does not get through its tests: {explanation.not_run}."
        )
    if explanation.kind == "no_edit" and explanation.made:
        sentences.append(f"The agent only made {_some(explanation.made)}.")
    if explanation.gained and not solved:
        who = "The run" if explanation.outside_steps else "The agent"
        sentences.append(f"{who} did make {name_tests(explanation.gained)} pass.")
    return sentences


def describe_change(explanation: Explanation) -> str:
    """Say what the causes achieve once they are changed."""
    if not (number := len(explanation.causes)):
        return f"No change is shown to mend it: {explanation.reason}."
    if explanation.kind == "changed_its_tests":
        tests = explanation.also_breaks
        places = "this place" if number == 1 else f"these {number} places"
        return f"With {places} as at the start, {name_tests(tests)} fail{'s' * (len(tests) == 1)}."
    changes = f"{_NUMBERS[number] if number < len(_NUMBERS) else number} change{'s' * (number > 1)}"
    origin = "" if (source := _source(explanation)) == "run" else f" from the {source}"
    mend = "mends" if number == 1 else "together mend"
    whole = explanation.complete or (len(explanation.failing) == 1 and not explanation.also_breaks)
    return f"{changes}{origin} {mend} {'it' if whole else name_tests(explanation.mends)}."


def name_cause(cause: FileCause | CallCause) -> str:
    """Give its place, and what the agent did there."""
    if isinstance(cause, CallCause):
        return of_calls.name_cause(cause)
    place = cause.path.replace("\n", "\\n") + f":{cause.line}" * (cause.change == "lines")
    place += f" in {cause.within}" if cause.within else ""
    steps = name_steps(cause.steps)
    if not cause.steps:
        left = "never made" if cause.change == "create" else "left alone"
        return f"{place}, which the agent {left}" if cause.kind == "missing" else place
    if cause.kind == "missing":
        return f"{place}, which {steps} put back as it was"
    if cause.change == "create":
        gone = f"renamed to {cause.renamed_to}" if cause.renamed_to else "removed"
        return f"{place}, which {steps} {gone}"
    if cause.change == "mode":
        return f"the mode of {place}, last set by {steps}"
    if cause.change == "lines" and not (cause.removed or cause.withheld):
        return f"{place}, where {steps} removed lines"
    again = f", which brought back what {name_steps(cause.first_written_by)} wrote"
    return f"{place}, last written by {steps}{again if cause.first_written_by else ''}"


def caveats(explanation: Explanation) -> list[str]:
    sentences, they = [], "it" if len(explanation.causes) == 1 else "they"
    if explanation.causes and explanation.kind != "changed_its_tests":
        if broken := explanation.also_breaks:
            breaks = f"But {they} also break{'s' * (they == 'it')} {name_tests(broken)}"
            who = "the run" if explanation.outside_steps else "the agent"
            sentences.append(f"{breaks}: {who} traded one test for another.")
        if left := [test for test in explanation.failing if test not in explanation.mends]:
            sentences.append(f"{name_tests(left, first=True)} still fail{'s' * (len(left) == 1)}.")
        elif not (explanation.complete or broken or explanation.flaky):
            sentences.append("The check as a whole still fails.")
    if changed := explanation.needs_changed_tests:
        sentences.append(f"It then passes only with the agent's change to {_some(changed)}.")
    if not explanation.least:
        sentences.append(f"This is the best set so far, and less may do: {explanation.reason}.")
    if flaky := explanation.flaky:
        was = "was" if len(flaky) == 1 else "were"
        sentences.append(
            f"{name_tests(flaky, first=True)} gave both results on one state, and {was} set aside."
        )
    return sentences


def name_tests(tests: Sequence[str], *, first: bool = False) -> str:
    """Name tests as their source does. With `first`, the words begin a sentence."""
    if tuple(tests) == (WHOLE_CHECK,):
        return "The check" if first else "the check"
    names = [f'"{e}"' if " " in e else e for e in dict.fromkeys(map(short_name, tests))]
    if len(tests) == 1 or len(names) == len(tests) <= _NAMED:
        return _some(names)
    if len(names) > _NAMED:
        return f"{count(len(tests), 'test')} ({', '.join(names[:_NAMED])} and others)"
    return f"{len(tests)} cases of {_some(names)}"


def _source(explanation: Explanation) -> str:
    targets = {each.target for each in explanation.causes if each.kind != "harmful"}
    return "reference" if "reference" in targets else "passing run" if "donor" in targets else "run"


def _when(first: int, last: int) -> str:
    if first == 0:
        return f"from the start until step {last + 1}" if last else "at the start"
    return f"after step {last}" if first == last else f"after steps {first} to {last}"


def name_steps(numbers: Sequence[int]) -> str:
    if len(numbers) > _NAMED + 2:
        return f"steps {name_numbers(tuple(numbers))}"
    return f"step{'s' * (len(numbers) > 1)} {_some([*map(str, numbers)], most=len(numbers))}"


def _some(names: Sequence[str], most: int = _NAMED) -> str:
    shown = [*names[:most], *[f"{len(names) - most} more"] * (len(names) > most)]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
