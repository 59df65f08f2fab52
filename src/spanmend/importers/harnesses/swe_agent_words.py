"""SWE-agent's actions, which mix bash with its own tools."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from spanmend.errors import InputError
from spanmend.importers.harnesses.statements import statements

VIEWERS = (
    *("open", "goto", "scroll_up", "scroll_down", "filemap", "view_image"),
    *("find_file", "search_dir", "search_file", "submit"),
)
EDITORS = ("create", "edit", "insert", "str_replace_editor")
# They need SWE-agent's own programs: cursors, debuggers, connections and a browser.
_OTHERS = (
    r"set_cursors|decompile|disassemble|debug_[a-z_]+|connect_[a-z]+|(?:open|close|screenshot)_site"
    r"|\w+_mouse|\w+_on_page|navigate_(?:back|forward)|type_text|reload_page|set_browser_window_size"
    r"|get_console_output|wait_time"
)
_TOOL = re.compile(rf"(cd [^&;|\n]+&&\s*)?({'|'.join(VIEWERS + EDITORS)}|{_OTHERS})(?!\S)")
_BLOCK_BEGINS = re.compile(r"^edit(?: +\d{1,9}:\d{1,9})? *$", re.MULTILINE)
_BLOCK_ENDS = re.compile(r"^end_of_edit *$", re.MULTILINE)
_PART = re.compile(
    r"""(?P<gap>(?:\s|\\\n)+)|'(?P<single>[^']*)'|\\(?P<escaped>.)"""
    r"""|"(?P<double>(?:[^"\\`$]|\\.|\$(?![\w{(]))*+)"|(?P<plain>[^\s'"\\`$;&|<>()]+)""",
    re.DOTALL,
)


@dataclass(frozen=True)
class Piece:
    tool: str
    text: str
    """For bash the command, and otherwise what follows the tool's name."""
    block: str | None = None
    """The lines before end_of_edit."""


def pieces(action: str) -> list[Piece]:
    """An action with none of its own tools is one piece."""
    found: list[Piece] = []
    at = 0
    while (begins := _BLOCK_BEGINS.search(action, at)) and (
        ends := _BLOCK_ENDS.search(action, begins.end())
    ):
        found += _commands(action[at : begins.start()])
        lines = action[begins.end() + 1 : ends.start()]
        found.append(Piece("edit", begins[0].removeprefix("edit").strip(), lines))
        at = ends.end()
    found += _commands(action[at:])
    return [Piece("bash", action)] if all(each.tool == "bash" for each in found) else found


def _commands(text: str) -> Iterator[Piece]:
    try:
        commands = statements(text)
    except InputError:
        commands = [text.strip()]
    for command in commands:
        if not (own := _TOOL.match(command)):
            yield Piece("bash", command)
            continue
        if own[1]:
            yield Piece("bash", own[1].rstrip().removesuffix("&&").rstrip())
        yield Piece(own[2], command[own.end() :])


def words(text: str) -> list[str] | None:
    """None if bash would do more than take quotation marks away. shlex takes quadratic time."""
    found: list[list[str]] = [[]]
    at = 0
    while part := _PART.match(text, at):
        at, kind = part.end(), part.lastgroup or ""
        if kind == "gap":
            found.append([])
        elif kind == "double":
            found[-1].append(re.sub(r'\\(?:([$`"\\])|\n)', r"\1", part[kind]))
        else:
            found[-1].append(part[kind])
    return ["".join(word) for word in found if word] if at == len(text) else None
