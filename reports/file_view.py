"""An explanation of files as a reader sees it."""

from collections.abc import Iterator

from spanmend.cases.case import Case
from spanmend.explaining import wording
from spanmend.records.explanation import WHOLE_CHECK, Explanation, FileCause
from spanmend.reports.diffs import Line, abridged, as_lines, compared, lines_in, with_their_ends
from spanmend.reports.paragraphs import LINE_SHOWN, Paragraph, quoted, words
from spanmend.reports.step_view import tell_of_a_step
from spanmend.text import count

_CAUSES_SHOWN, _STEPS_SHOWN, _MESSAGES_SHOWN = 12, 5, 2
_LINES_SHOWN, _WIDTH = 24, 400
_WHOLE = {
    "create": "is to be put there",
    "delete": "is to be removed",
    "replace": "is to be replaced",
}


def tell_of_files(case: Case, explanation: Explanation) -> list[Paragraph]:
    """Give all that follows the headline. What was executed comes before what was only read."""
    seen = f"{_seen_failing(explanation)} {_seen_places(explanation)}".strip()
    lost = [
        e
        for e in case.steps
        if e.output is None and e.exit_code is not None and e.action.kind == "command"
    ]
    if lost and "No output" in seen:
        seen += f" It lacks the output of {count(len(lost), 'step')}."
    paragraphs = [
        Paragraph(" ".join(wording.describe_tests(explanation))),
        *_causes(explanation),
        Paragraph(" ".join(wording.caveats(explanation))),
        Paragraph(_nearest_edit(explanation)),
        *_messages(explanation),
        *_steps(case, explanation),
        Paragraph(seen if any(step.output for step in case.steps) else ""),
        *_last_words(case),
    ]
    return [each for each in paragraphs if each.text]


def _causes(explanation: Explanation) -> Iterator[Paragraph]:
    lead, causes = wording.describe_change(explanation), explanation.file_causes
    if len(causes) == 1:
        yield Paragraph(f"{lead} {wording.name_cause(causes[0])}:", (*_diff(causes[0]),))
        return
    yield Paragraph(lead)
    for cause in causes[:_CAUSES_SHOWN]:
        yield Paragraph(f"{wording.name_cause(cause)}:", (*_diff(cause),))
    if more := len(causes[_CAUSES_SHOWN:]):
        yield Paragraph(f"`show --format patch` has these and {more} more.")


def _diff(cause: FileCause) -> list[str]:
    if cause.withheld:
        return [" [the file holds a secret, so its lines are left out]"]
    if cause.change in _WHOLE and not (cause.removed or cause.added):
        return [f" [it {_WHOLE[cause.change]} as a whole, and has no lines to show]"]
    old, new = map(as_lines, with_their_ends(cause.removed, cause.added))
    above, below = (
        [Line(" ", line.removesuffix("\r"), label="") for line in lines_in(text)]
        for text in (cause.above, cause.below)
    )
    shown = abridged([*above, *compared(old, new), *below], most=_LINES_SHOWN, width=_WIDTH)
    return [*map(str, shown)]


def _nearest_edit(explanation: Explanation) -> str:
    """Where no cause is the agent's own, the reader still wants to see what it did instead."""
    near = [(each.path, each.nearest_edit) for each in explanation.file_causes if each.nearest_edit]
    if explanation.kind != "incomplete" or not near:
        return ""
    path, edit = near[0]
    return f"The agent's nearest edit is {path}:{edit.line}, by {wording.name_steps(edit.steps)}."


def _messages(explanation: Explanation) -> Iterator[Paragraph]:
    broken = {test for each in explanation.broke for test in each.tests}
    ranked = sorted(explanation.messages.items(), key=lambda each: each[0] not in broken)
    shown: dict[str, str] = {}
    for test, message in ranked:
        if wording.name_tests([test]) not in shown and message not in shown.values():
            shown[wording.name_tests([test])] = message
    for name, message in [*shown.items()][:_MESSAGES_SHOWN]:
        is_whole = name == wording.name_tests([WHOLE_CHECK])
        said = "The check's output ends:" if is_whole else f"{name} fails with:"
        yield Paragraph(said, quoted(message, _LINES_SHOWN))


def _steps(case: Case, explanation: Explanation) -> Iterator[Paragraph]:
    named = [each.step for each in explanation.broke]
    named += [
        n for cause in explanation.file_causes for n in (*cause.steps, *cause.first_written_by)
    ]
    if explanation.kind == "incomplete":
        named += next((e.nearest_edit.steps for e in explanation.file_causes if e.nearest_edit), ())
    for number in sorted([*dict.fromkeys(named)][:_STEPS_SHOWN]):
        yield tell_of_a_step(case, number)


def _seen_failing(explanation: Explanation) -> str:
    """A log may lack a long output, so only what it holds is spoken of."""
    if (tests := explanation.failing or explanation.also_breaks) in ((), (WHOLE_CHECK,)):
        return ""
    if noticed := next((each for each in explanation.broke if each.noticed_at), None):
        which = wording.name_tests(noticed.tests) if len(noticed.tests) == 1 else "a broken test"
        return f"The log shows {which} failing in the output of step {noticed.noticed_at}."
    which = wording.name_tests(tests) if len(tests) == 1 else "one of these tests"
    if not (step := explanation.seen_failing_at):
        return f"No output in the log shows {which} failing."
    later = ", but not after it was broken for good" if explanation.broke else ""
    return f"The log shows {which} failing in the output of step {step}{later}."


def _seen_places(explanation: Explanation) -> str:
    missing = [e for e in explanation.file_causes if e.kind == "missing" and e.change == "lines"]
    if not (seen := [each.seen_at for each in missing if each.seen_at]):
        places = "the place" if len(missing) == 1 else "the places"
        return f"No output in the log shows {places} that the agent left alone." * bool(missing)
    places = "the place" if len(missing) == 1 else "the places"
    places = places if len(seen) == len(missing) else f"{len(seen)} of the {len(missing)} places"
    return f"The agent was shown {places} that it left alone, first at step {min(seen)}."


def _last_words(case: Case) -> Iterator[Paragraph]:
    """A closing "I am ready to submit" claims little, so the words before it are given too."""
    said = [*(step.said for step in case.steps[-2:] if not case.claim), case.claim]
    if closing := [each for each in said if each]:
        last = closing[-1] if len(closing[-1]) > LINE_SHOWN else " [...] ".join(closing)
        yield Paragraph(f'At the end the agent said: "{words(last)}"')
