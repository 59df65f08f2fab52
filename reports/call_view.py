"""An explanation of tool calls as a reader sees it: first what was executed, then what was read."""

import re
from collections.abc import Iterator

from spanmend.cases.actions import ToolCall
from spanmend.cases.case import Case
from spanmend.explaining import wording
from spanmend.explaining.calls.wording import as_json, as_text, name_cause
from spanmend.explaining.lines import common_length
from spanmend.records.explanation import CallCause, Changed, Explanation
from spanmend.reports.diffs import Line, abridged, diff_texts
from spanmend.reports.paragraphs import Paragraph, quoted, words
from spanmend.reports.step_view import in_one_order
from spanmend.text import count

_CAUSES_SHOWN, _RECORDS_SHOWN, _LINES_SHOWN = 8, 8, 6
_LONGEST_VALUE = 600
_READ = "The rest is read from the log, and was not executed."


def tell_of_calls(case: Case, explanation: Explanation) -> list[Paragraph]:
    causes = explanation.call_causes[:_CAUSES_SHOWN]
    others = len(explanation.call_causes) - len(causes)
    read = [each for cause in causes for each in _from_the_log(case, cause)]
    if any(cause.kind == "missing" for cause in causes) or not causes:
        read += _last_words(case)
    paragraphs = [
        Paragraph(wording.describe_change(explanation)),
        *(each for cause in causes for each in _executed(case, cause, explanation.least)),
        Paragraph(f"`show --json` has the other {count(others, 'change')}." if others else ""),
        Paragraph(_carried(explanation)),
        Paragraph(" ".join(wording.caveats(explanation))),
        *_records(explanation),
        Paragraph(_READ if read and causes else ""),
        *dict.fromkeys(read),
    ]
    return [each for each in paragraphs if each.text]


def _carried(explanation: Explanation) -> str:
    if not (steps := (*explanation.carried,)):
        return ""
    return (
        "The tools then make other ids, which take the place of the recorded ones in "
        f"{wording.name_steps(steps)}. That is no fault of the agent's."
    )


def _executed(case: Case, cause: CallCause, is_placed: bool) -> Iterator[Paragraph]:
    text = name_cause(cause, briefly=False)
    text = text[0].upper() + text[1:]
    recorded = "\n".join(in_one_order(case.actions[step - 1]) for step in cause.steps)
    needed = in_one_order(cause.call) if cause.call else ""
    calls = diff_texts(recorded, needed, most=_LINES_SHOWN, width=_LONGEST_VALUE)
    if cause.before and is_placed:
        shutting = case.actions[cause.before - 1]
        name = f" ({shutting.name})" if isinstance(shutting, ToolCall) else ""
        text += f". After that step{name} it no longer works"
    yield Paragraph(f"{text}:", _as_diff(cause.arguments) or (*calls,))
    if cause.refusal:
        yield Paragraph(
            f"Step {cause.steps[0]} {'was refused' if cause.tool else 'failed'}:",
            quoted(cause.refusal, _LINES_SHOWN),
        )


def _as_diff(changes: dict[str, Changed]) -> tuple[str, ...]:
    lines = [
        Line(sign, f"{name}: {text}", label="")
        for name, change in sorted(changes.items())
        for sign, side, text in zip(
            "-+", ("was", "needed"), _where_they_differ(change), strict=True
        )
        if side != change.absent
    ]
    return (*map(str, abridged(lines, most=_LINES_SHOWN, width=_LONGEST_VALUE)),)


def _where_they_differ(change: Changed) -> list[str]:
    """Of two lists, the items that both begin or end with are left out."""
    was, needed = change.was, change.needed
    if not (isinstance(was, list) and isinstance(needed, list)):
        return [as_json(was), as_json(needed)]
    sides = [[*map(as_json, each)] for each in (was, needed)]
    head = common_length(*sides)
    tail = common_length(*(each[head:][::-1] for each in sides))
    middles = (["..."] * bool(head) + e[head : len(e) - tail] + ["..."] * bool(tail) for e in sides)
    return [f"[{', '.join(each)}]" for each in middles]


def _records(explanation: Explanation) -> Iterator[Paragraph]:
    if shown := dict([*explanation.records.items()][:_RECORDS_SHOWN]):
        some = "Some of the" if len(shown) < len(explanation.records) else "The"
        yield Paragraph(
            f"{some} records that differ, as the run left them and as they should be:",
            _as_diff(shown),
        )


def _from_the_log(case: Case, cause: CallCause) -> Iterator[Paragraph]:
    sentences = [*_provenance(case, cause)]
    if sentences:
        yield Paragraph(" ".join(sentences))
    if step := next(iter(cause.steps), cause.tried_instead or cause.before):
        turns = [*enumerate(case.environment.turns, 1)]
        around = [e for e in turns if e[1].after < step][-2:] + [
            e for e in turns if e[1].after >= step
        ][:1]
        lines = tuple(f" {number:>2} {turn.speaker}: {words(turn.text)}" for number, turn in around)
        if lines:
            yield Paragraph(f"The dialogue around step {step}:", lines)
        elif said := case.steps[step - 1].said:
            yield Paragraph(f'Before step {step} the agent said: "{words(said)}"')


def _provenance(case: Case, cause: CallCause) -> Iterator[str]:
    if origin := cause.came_from:
        value = f"The wrong {origin.argument}, {as_text(origin.value)},"
        if origin.turn:
            text = case.environment.turns[origin.turn - 1].text
            said = _sentence_with(text, origin.value)
            yield f'{value} came from the user, who said in turn {origin.turn}: "{said}"'
        else:
            yield f"{value} first appears in the output of step {origin.step}."
    if cause.kind == "wrong" and cause.seen_at:
        late = ", after the call" if cause.seen_at >= cause.steps[0] else ""
        yield f"What was needed appears in the output of step {cause.seen_at}{late}."
    if step := cause.tried_instead:
        refused = ", which was refused" if case.steps[step - 1].exit_code else ""
        other = case.actions[step - 1]
        name = other.name if isinstance(other, ToolCall) else other
        yield f"Step {step} called {name} on the same record as the missing {cause.tool}{refused}."
    if cause.never_shown:
        values = ", ".join(map(as_text, cause.never_shown[:3]))
        yield (
            f"{cause.tool} needs {values}, found nowhere in the dialogue or the outputs. "
            "It may have had to look that up or work it out, or the task may be at fault."
        )


def _sentence_with(text: str, value: object) -> str:
    sought = str(value).replace("_", " ").lower()
    sentences = re.split(r"(?<=[.!?])\s+|\n", text)
    return words(next((e for e in sentences if sought in e.replace("_", " ").lower()), text))


def _last_words(case: Case) -> Iterator[Paragraph]:
    said = [turn.text for turn in case.environment.turns if turn.speaker == "assistant"]
    if last := case.claim or next(reversed(said), None):
        yield Paragraph(f'At the end the agent said: "{words(last)}"')
