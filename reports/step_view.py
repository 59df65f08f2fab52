"""One step as a reader sees it: when it ran, why, and what it did."""

import json
from collections.abc import Iterator
from itertools import takewhile

from spanmend.cases.actions import Action, ToolCall, edited_path
from spanmend.cases.case import Case, Step
from spanmend.reports.diffs import diff_texts, with_their_ends
from spanmend.reports.paragraphs import LINE_SHOWN, Paragraph, quoted, some_lines, words
from spanmend.sessions.edits import edits_of
from spanmend.text import local_time

_COMMAND_LINES, _IN_A_ROW, _DIFF_LINES = 3, 10, 30
_NOT_THE_AGENTS = {
    "user": "It stands for a change that no step of this session made, "
    "so it is yours, a hook's or another session's.",
    "unknown": "It stands for a change that no replayed step made. "
    "The log is incomplete, so it may be the agent's.",
    "tool": "It stands for what an installer or a formatter wrote that could not run here.",
}


def tell_of_a_step(case: Case, number: int) -> Paragraph:
    step, workdir = case.steps[number - 1], getattr(case.environment, "workdir", None)
    time = f"at {local_time(step.time.timestamp(), 'seconds')}" if step.time else None
    heading = ", ".join(filter(None, (f"Step {number}", step.tool, time)))
    about = _NOT_THE_AGENTS.get(step.author) or " ".join(_its_reasons(case.steps[:number]))
    if step.author != "agent" and step.time and edits_of(step.action):
        about += " The time is that of the file's last write, and some of the change may be older."
    lines = quoted(f"$ {step.action}", _COMMAND_LINES)
    if diff := "\n".join(as_diff(step.action, workdir)):
        lines = tuple(f"{' ' * e.startswith('[')}{e}" for e in some_lines(diff, _DIFF_LINES))
    return Paragraph(f"{heading}. {about}".strip(), lines)


def as_diff(
    action: Action, workdir: str | None, most: int = _IN_A_ROW, width: int = LINE_SHOWN
) -> Iterator[str]:
    """Give an edit's lines, each behind `-`, `+` or a space. A command has none."""
    last = None
    for edit in edits_of(action):
        path = edit.path.removeprefix(f"{workdir}/")
        is_whole = edited_path(action) and not edit.old
        how = ", written whole" * bool(is_whole) + ", wherever it occurs" * edit.every
        how += ", with CRLF" * ("\r\n" in edit.new)
        yield " ..." if path == last and not how else f" {path}{how}:"
        yield from diff_texts(*with_their_ends(edit.old, edit.new), most=most, width=width)
        last = path


def in_one_order(action: Action) -> str:
    """Give an action as text, with a call's arguments sorted, so that two calls can be compared."""
    if not isinstance(action, ToolCall):
        return str(action)
    arguments = json.loads(json.dumps(action.arguments, sort_keys=True))
    return str(action.model_copy(update={"arguments": arguments}))


def _its_reasons(up_to_it: tuple[Step, ...]) -> Iterator[str]:
    """Give the prompt that the last of these steps served, and the agent's words since that."""
    since = [*takewhile(lambda step: not step.prompt, reversed(up_to_it))]
    turn = up_to_it[-len(since) - 1 :] if len(since) < len(up_to_it) else up_to_it[-1:]
    if turn[0].prompt:
        yield f'It served the prompt: "{words(turn[0].prompt)}"'
    if said := next((step for step in reversed(turn) if step.said), None):
        when = "said" if said is turn[-1] else "had last said"
        yield f'The agent {when}: "{words(said.said or "")}"'
