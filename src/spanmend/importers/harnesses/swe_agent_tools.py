"""SWE-agent's actions as steps."""

import posixpath
import re
from dataclasses import dataclass, field
from shlex import join, quote

from spanmend.cases.actions import Action, Command, FileEdit
from spanmend.cases.case import WhyNot
from spanmend.importers.harnesses import swe_agent_edits as edits
from spanmend.importers.harnesses.editor import record_editor_call
from spanmend.importers.harnesses.swe_agent_edits import Window
from spanmend.importers.harnesses.swe_agent_words import EDITORS, VIEWERS, Piece, pieces, words
from spanmend.importers.recording import Recording

_FOOTER = re.compile(r"\(Open file: (.*)\)\n\(Current directory: (.*)\)")
_NO_OUTPUT = "Your command ran successfully and did not produce any output."
_ENDINGS = re.compile(r"skip|exit(?:_[a-z_]+)?")
_GAVE_UP = re.compile(r"Exit(?:ing)? due to ")
_REFUSED = re.compile(
    r"Your bash command contained syntax errors|Operation '.*' is not supported by this"
    r"|Your (?:output was not formatted correctly|action could not be parsed)",
    re.DOTALL,
)
_TIMED_OUT = re.compile(
    r"^EXECUTION TIMED OUT|\AThe command '.*' was cancelled because it took", re.DOTALL | re.M
)
_REWORDED = re.compile(
    r"<response clipped>|Warning: Command output exceeded|RESTARTING PROCESS\.$"
    r"|^EXECUTION FAILED OR COMMAND|^COMMAND PRODUCED TOO MANY|[\b\r\x1b]",
    re.MULTILINE,
)
_LISTS = re.compile(r"(?:^|&&|;) *ls(?! +-\w*[l1])(?: [^|>&;\n]*)?(?:$|&&|;)", re.MULTILINE)
_REJECTED = re.compile(r"^Your (?:proposed edit has introduced|edit was not applied)", re.MULTILINE)
_APPLIED = re.compile(
    r"^(?:File updated|Text replaced|Replaced \d+ occurrences|Edit successful|File created succ"
    r"|The file .* has been edited|Last edit to )",
    re.MULTILINE,
)
_EXISTS = re.compile(r"^(?:Error|Warning): File '.*' already exists", re.MULTILINE)
# Bash would run more than the tool, and more than a filter of its output.
_DOES_MORE = re.compile(r"[>;&`]|\$\(|\|(?! *(?:head|tail|grep|wc|cat)\b)")
_AMID_BASH = re.compile(rf"(?:&&|\|\|) *({'|'.join(EDITORS)}) ")


@dataclass(frozen=True)
class SweAgentTurn:
    action: str
    observation: str | None
    """None if the log lacks it."""
    open_file: str | None = None
    folder: str | None = None
    refused: bool = False
    thought: str = ""
    lost: WhyNot | None = None
    """Why it is no step, where the log's reader knows that already."""


def turn_shown(action: str, shown: str | None, thought: str) -> SweAgentTurn:
    """Gives a turn whose observation is known only as the model was shown it, if at all."""
    if shown is None:
        return SweAgentTurn(action, None, thought=thought)
    shown, open_file, folder = without_footer(shown)
    shown = re.sub(r"\A(?:OBSERVATION:\n|Observation: )", "", shown)
    seen = "" if shown.strip() == _NO_OUTPUT else shown
    is_elided = re.match(r"Old (?:environment )?output", shown)
    return SweAgentTurn(action, None if is_elided else seen, open_file, folder, thought=thought)


def without_footer(content: str) -> tuple[str, str | None, str | None]:
    """Gives a message's text, and the open file and the folder that its last lines name."""
    at = content.rfind("(Open file: ")
    if at < 0 or not (footer := _FOOTER.match(content, at)):
        return content, None, None
    return content[:at].removesuffix("\n"), file_named(footer[1]), footer[2]


def file_named(open_file: str | None) -> str | None:
    return None if open_file == "n/a" else open_file


@dataclass
class SweAgentTools:
    recording: Recording
    on_terminal: bool
    """From version 1 its bash has a terminal, on which `ls` prints columns."""
    commands: list[str] = field(default_factory=list)
    """The agent's own bash."""
    _open: str | None = None
    _window: Window = field(default_factory=Window)

    def record(self, turn: SweAgentTurn) -> None:
        action = turn.action.strip()
        seen = turn.observation and turn.observation.replace("\r\n", "\n")
        self._open = turn.open_file or self._open
        if not _GAVE_UP.match(turn.thought):  # the harness writes this thought when it ends a run
            self.recording.said(turn.thought)
        if not action:
            self.recording.leave_out("reply without a command", "did not run")
        elif turn.lost:
            own = turn.lost == "cannot be replayed"
            self.recording.leave_out(action if own else pieces(action)[0].tool, turn.lost)
        elif _ENDINGS.fullmatch(action):
            self.recording.leave_out(action, "changes nothing")
        elif turn.refused or "\0" in action or _REFUSED.match(seen or ""):
            self.recording.leave_out("bash", "did not run")
        elif len(parts := pieces(action)) == 1:
            self._piece(parts[0], seen, turn.folder)
        else:
            self._several(parts, seen, turn.folder)

    def _several(self, parts: list[Piece], seen: str | None, folder: str | None) -> None:
        """They share one observation, which tells what became of one edit, and not of several."""
        own = [part for part in parts if part.tool != "bash"]
        editing = [part for part in own if part.tool in EDITORS]
        for part in parts:
            if part.tool in EDITORS and len(editing) > 1:
                self.recording.leave_out(part.tool, "cannot be replayed")
            else:
                self._piece(part, seen if part is (editing or own)[-1] else None, folder)

    def _piece(self, piece: Piece, seen: str | None, folder: str | None) -> None:
        if piece.tool == "bash":
            self._bash(piece.text, seen)
            return
        arguments = words(piece.text)
        rejected = bool(_REJECTED.search(seen or ""))
        after = None if rejected else Window.last_in(seen or "")
        if after:
            self._open = posixpath.join(folder or "", after.path)
        elif piece.tool == "open" and arguments and seen is None:
            self._open = posixpath.join(folder or "", arguments[0])
        if piece.tool in VIEWERS:
            self._view(piece, arguments)
        elif piece.tool not in EDITORS:
            self.recording.leave_out(piece.tool, "cannot be replayed")
        elif piece.tool == "str_replace_editor" and piece.text.split()[:1] == ["view"]:
            self._view(Piece("view", piece.text), arguments and arguments[1:])
        elif not seen or (_TIMED_OUT.search(seen) and not after):
            self.recording.leave_out(piece.tool, "has no result")
        elif arguments is None and _DOES_MORE.search(piece.text):
            self.recording.leave_out(piece.tool, "cannot be replayed")
        elif rejected or _EXISTS.search(seen) or not (after or _APPLIED.search(seen)):
            self.recording.leave_out(piece.tool, "did not run")
        elif piece.tool == "str_replace_editor":
            record_editor_call(self.recording, piece.tool, _named(arguments or []), failed=False)
        elif action := self._edit(piece, arguments, seen, after):
            self.recording.ran(action, exit_code=0)
        else:
            self.recording.leave_out(piece.tool, "cannot be replayed")
        self._window = after or self._window

    def _bash(self, command: str, seen: str | None) -> None:
        self.commands.append(command)
        if amid := _AMID_BASH.search(command):
            self.recording.leave_out(f"{amid[1]} within a command", "cannot be replayed")
        timed_out = bool(_TIMED_OUT.search(seen or ""))
        in_columns = self.on_terminal and _LISTS.search(command)
        output = None if timed_out or in_columns or _REWORDED.search(seen or "") else seen
        self.recording.ran(Command(text=command), output=output, timed_out=timed_out)

    def _view(self, piece: Piece, arguments: list[str] | None) -> None:
        if arguments is not None:
            self.recording.ran(Command(text=_plain(piece.tool, arguments, self._open)))
        elif _DOES_MORE.search(piece.text):
            self.recording.leave_out(piece.tool, "cannot be replayed")
        else:
            self.recording.leave_out(piece.tool, "changes nothing")

    def _edit(
        self, piece: Piece, arguments: list[str] | None, seen: str, after: Window | None
    ) -> Action | None:
        if not (path := self._open):
            return None
        match piece.tool, arguments:
            case "create", [name, *_] if after and name:
                return FileEdit(path=name, new="\n" * min(after.total, 1))
            case "edit", [lines] if piece.block is not None:
                first, last = map(int, lines.split(":"))
                return edits.range_edit(path, first, last, piece.block, after)
            case "edit", [lines, text] if re.fullmatch(r"\d{1,9}:\d{1,9}", lines) and (
                "File updated" in seen
            ):
                first, last = map(int, lines.split(":"))
                block = text and text.removesuffix("\n") + "\n"
                return edits.range_edit(path, first, last, block, after)
            case "edit", [old, new, *_] if old and re.search(r"(?m)^Replaced \d+ occ", seen):
                # Whatever its third argument says: the tool takes even False for true.
                return FileEdit(path=path, old=old, new=new, every=True)
            case "edit", [old, new, *_] if old:
                return edits.replacement(path, old, new, self._window, after)
            case "edit", [text] if self._window.lines:
                first, last = next(iter(self._window.lines)), next(reversed(self._window.lines))
                return edits.range_edit(path, first, last, text and text + "\n", None)
            case "insert", [text] if after and text:
                return edits.insertion(path, text, None, after)
            case "insert", [text, line] if after and text and re.fullmatch(r"-?\d{1,9}", line):
                return edits.insertion(path, text, int(line), after)
        return None


def _named(arguments: list[str]) -> dict[str, str]:
    named = dict(zip(("command", "path"), arguments, strict=False))
    rest = iter(arguments[2:])
    for flag in rest:
        name, equals, value = flag.removeprefix("--").partition("=")
        named[name] = value if equals else next(rest, "")
    return named


def _plain(tool: str, arguments: list[str], open_file: str | None) -> str:
    """A command that shows about the same. Only submit changes anything."""
    match tool, arguments:
        case "submit", _:
            return "git add -A && git diff --cached"
        case "find_file", [name, *folder]:
            return join(["find", *(folder[:1] or ["."]), "-type", "f", "-name", name])
        case "search_dir", [text, *folder]:
            return join(["grep", "-rIl", "--", text, *(folder[:1] or ["."])])
        case "search_file", [text, *file] if file or open_file:
            return join(["grep", "-n", "--", text, file[0] if file else open_file or ""])
        case "view_image", [path, *_]:
            return join(["ls", "--", path])
        case "view", [path, *_]:
            return f"cat -n -- {quote(path)} 2>/dev/null || ls -- {quote(path)}"
        case "open" | "filemap", [path, *_]:
            return join(["cat", "-n", "--", path])
    return join(["cat", "-n", "--", open_file] if open_file else [":", tool, *arguments])
