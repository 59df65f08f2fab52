"""AppWorld's experiment output: EXPERIMENT/tasks/TASK/logs/environment_io.md."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spanmend.cases.actions import Code
from spanmend.cases.case import Case
from spanmend.environments.appworld.spec import AppWorldSpec
from spanmend.errors import InputError
from spanmend.importers.protocol import Log
from spanmend.importers.recording import Recording, whole_text

_HEADING = r"#{1,6} (?:Environment Interaction|Execution) (\d{1,9}) *\r?\n-{76}"
_FIRST = re.compile(rf"\s*{_HEADING}")
_NEXT = re.compile(rf"^{_HEADING}", re.MULTILINE)
_OPENING, _BETWEEN, _CLOSING = "```python\n", "\n```\n\n```\n", "\n```"
_FAILED = "Execution failed. Traceback:\n"
_FAILURES = re.compile(rb"^Num Failed Tests : (\d+)\s", re.MULTILINE)


class AppWorldLog:
    def recognises(self, document: Any) -> bool:
        return isinstance(document, str) and _FIRST.match(document) is not None

    def cases(self, log: Log) -> Iterator[Case]:
        recording = Recording()
        is_whole = _record(log.document, recording)
        path = log.path.absolute()
        if len(path.parents) > 3 and path.parts[-2:] == ("logs", "environment_io.md"):
            task = path.parents[1].name
            id = f"{path.parents[3].name}-{task}" if path.parents[2].name == "tasks" else task
            outcome = _outcome(path.parents[1] / "evaluation/report.md") if is_whole else None
        else:
            id = task = Path(log.name).stem
            outcome = None
            recording.warnings.append(f"it is not in TASK/logs, so its task is taken to be {task}")
        spec = AppWorldSpec(task=whole_text(task))
        yield recording.case(id, None, spec, task_id=spec.task, outcome=outcome)


def _record(text: str, recording: Recording) -> bool:
    """Whether the log was whole."""
    blocks = _blocks(text)
    for number, block in enumerate(blocks, 1):
        source, between, output = block.partition(_BETWEEN)
        if not (source.startswith(_OPENING) and between and output.endswith(_CLOSING)):
            if number < len(blocks):
                raise InputError(f"interaction {number} is not a block of code and one of output")
            recording.warnings.append("the last interaction is cut off, and was left out")
            recording.leave_out("execute", "has no result")
            return False
        if _BETWEEN in output or _NEXT.search(block):
            recording.warnings.append(
                f"step {number} holds the log's own fences or headings, and may be split wrongly"
            )
        action = Code(source=whole_text(source.removeprefix(_OPENING)))
        recording.ran(action, int(output.startswith(_FAILED)), output.removesuffix(_CLOSING))
    return True


def _blocks(text: str) -> list[str]:
    """Nothing in the log is escaped, so a heading counts only if it has the next number."""
    if "\r\n" in text[: text.index("-")]:
        text = text.replace("\r\n", "\n")
    headings: list[re.Match[str]] = []
    for heading in _NEXT.finditer(text := text.lstrip()):
        if int(heading[1]) == len(headings) + 1:
            headings.append(heading)
    if not headings or headings[0].start():
        raise InputError("it does not begin with interaction 1")
    ends = [*(heading.start() for heading in headings[1:]), len(text)]
    return [text[heading.end() : end].strip() for heading, end in zip(headings, ends, strict=True)]


def _outcome(report: Path) -> str | None:
    if not report.is_file():
        return None
    try:
        with report.open("rb") as file:
            failures = _FAILURES.search(file.read(1000))
    except OSError as error:
        raise InputError(f"{report}: {error.strerror}") from None
    return failures and ("failed" if int(failures[1]) else "passed")
