"""What a rewind of a Claude Code session did to the files.

A rewind shows as a second prompt that follows the same event. The user may have had the files
put back too, as far as file tools had changed them. Only the next edit of such a file tells which.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from shlex import quote

from spanmend.cases.actions import FileEdit, FileEdits
from spanmend.environments.shell.programs import Reach, script_reach
from spanmend.importers.harnesses.claude_tools import FILE_TOOLS, file_action, file_before
from spanmend.importers.harnesses.toolbox import LoggedCall, LoggedResult
from spanmend.importers.recording import whole_text

Pair = tuple[LoggedCall, LoggedResult | None]


def undoing(abandoned: Sequence[Pair], later: Sequence[Pair]) -> list[Pair] | None:
    """Give calls with the effect of the rewind. None means that the log leaves it open."""
    firsts: dict[str, LoggedResult] = {}
    for path, _, result in _edits(abandoned):
        firsts.setdefault(path, result)
    nexts: dict[str, LoggedResult] = {}
    for path, _, result in _edits([*takewhile(lambda pair: not _may_write(pair[0]), later)]):
        nexts.setdefault(path, result)
    were_put_back = set()
    for path in firsts.keys() & nexts.keys():
        start, end, found = (
            _start(firsts[path]),
            _text_at_the_end(path, abandoned),
            _start(nexts[path]),
        )
        if None not in (start, end) and start != end and found in (start, end):
            were_put_back.add(found == start)
    if not firsts or were_put_back == {False}:
        return []
    if were_put_back != {True} or None in map(_start, firsts.values()):
        return None
    return [_restoring(path, first, abandoned) for path, first in firsts.items()]


def _may_write(call: LoggedCall) -> bool:
    """After such a command, a file's text no longer tells what the rewind did."""
    return (
        call.tool == "Bash" and script_reach(whole_text(call.text("command") or "")) > Reach.READS
    )


def _edits(pairs: Sequence[Pair]) -> Iterator[tuple[str, LoggedCall, LoggedResult]]:
    for call, result in pairs:
        path = call.text("file_path", "notebook_path")
        if call.tool in FILE_TOOLS and path and result and not result.is_error:
            yield path, call, result


def _start(result: LoggedResult) -> str | bool | None:
    """Give the text that an edit found. False stands for no file, and None for not knowing."""
    return False if result.details.get("type") == "create" else file_before(result.details)


def _restoring(path: str, first: LoggedResult, abandoned: Sequence[Pair]) -> Pair:
    if (start := _start(first)) is False:
        return LoggedCall("Bash", {"command": f"rm -f -- {quote(path)}"}), LoggedResult(None)
    if now := _text_at_the_end(path, abandoned):  # an edit keeps CRLF, which the log does not show
        edit = {"file_path": path, "old_string": now, "new_string": start}
        return LoggedCall("Edit", edit), LoggedResult(None)
    return LoggedCall("Write", {"file_path": path, "content": start}), LoggedResult(None)


def _text_at_the_end(path: str, pairs: Sequence[Pair]) -> str | None:
    """It is not known if a command that may write followed the file's last edit."""
    for call, result in reversed(pairs):
        if _may_write(call):
            return None
        if result and [path] == [each for each, *_ in _edits([(call, result)])]:
            action, text = file_action(call, result.details), file_before(result.details)
            for edit in action.edits if isinstance(action, FileEdits) else [action]:
                if not isinstance(edit, FileEdit):
                    return None
                text = (text and text.replace(edit.old, edit.new)) if edit.old else edit.new
            return text
    return None
