"""One step as a reader sees it: when it ran, why, and what it did."""

import difflib
from collections.abc import Iterator
from itertools import takewhile

from spanmend.cases.actions import Action, FileEdit, edited_path
from spanmend.cases.case import Case, Step
from spanmend.reports.paragraphs import LINE_SHOWN, Paragraph, quoted, some_lines, words
from spanmend.sessions.edits import edits_of
from spanmend.text import local_time

_COMMAND_LINES, _DIFF_LINES, _MOST_COMPARED = 3, 16, 2000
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
        shown = some_lines(diff, _DIFF_LINES)
        lines = tuple(
            f"{' ' * e.startswith('[')}{e[:LINE_SHOWN]}{'...' * (len(e) > LINE_SHOWN)}"
            for e in shown
        )
    return Paragraph(f"{heading}. {about}".strip(), lines)


def as_diff(action: Action, workdir: str | None) -> Iterator[str]:
    """Give an edit's lines, each behind `-`, `+` or a space. A command has none."""
    last = None
    for edit in edits_of(action):
        path = edit.path.removeprefix(f"{workdir}/")
        if path == last:
            yield " ..."
        else:
            yield f" {path}{', written whole' * bool(edited_path(action) and not edit.old)}:"
        yield from _changed_lines(edit)
        last = path


def _changed_lines(edit: FileEdit) -> list[str]:
    old, new = (
        text.replace("\r\n", "\n").split("\n") if text else [] for text in (edit.old, edit.new)
    )
    if old[-1:] in ([], [""]) and new[-1:] in ([], [""]):
        old, new = old[:-1], new[:-1]
    lines = [*difflib.unified_diff(old[:_MOST_COMPARED], new[:_MOST_COMPARED], n=1, lineterm="")]
    return [" ..." if line.startswith("@@") else line for line in lines[3:]]


def _its_reasons(up_to_it: tuple[Step, ...]) -> Iterator[str]:
    """Give the prompt that the last of these steps served, and the agent's words since that."""
    since = [*takewhile(lambda step: not step.prompt, reversed(up_to_it))]
    turn = up_to_it[-len(since) - 1 :] if len(since) < len(up_to_it) else up_to_it[-1:]
    if turn[0].prompt:
        yield f'It served the prompt: "{words(turn[0].prompt)}"'
    if said := next((step for step in reversed(turn) if step.said), None):
        when = "said" if said is turn[-1] else "had last said"
        yield f'The agent {when}: "{words(said.said or "")}"'
