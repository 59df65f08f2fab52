"""Keys that an agent such as Terminus typed into a terminal, as the commands that they made."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from spanmend.cases.actions import Command
from spanmend.importers.recording import Recording, whole_text

PROMPT = re.compile(r"^(?:\([\w.-]+\) )?[\w.-]+@[\w.-]+:([^\n#$]*)[#$](?: (.*))?$", re.MULTILINE)
"""Bash's usual prompt. Its groups are the folder, and what was typed after it."""

_ENTER = ("Enter", "C-m", "C-j", "KPEnter")
_KEY = re.compile(
    r"(?:[CMS]-)+\S{1,8}|Escape|B?Tab|BSpace|Up|Down|Left|Right|Home|End|[NP]Page|Page(?:Up|Down)"
    r"|F\d\d?|(?s:.*[\x00-\x08\x0b\x0c\x0e-\x1f\x7f].*)"
)
_INTERACTIVE = re.compile(
    r"(?:sudo )?(?:(?:vim?|nvim|nano|emacs|less|more|man|h?top)(?: [^|;&<>]*)?"
    r"|(?:i?python[\d.]*|node|irb|R|bc|psql|mysql)(?: -[iql])?|(?:sqlite3|gdb)(?: [^\s<]+)?)"
)
_LEAVES = re.compile(
    r"(?:^|\x1b):(?:wq|q|x)a?!?$|^(?:ZZ|q|C-[dx]|[.\\]?(?:exit|quit|q)(?:\(\))?;?)$"
)
_ANSWER = re.compile(r"[qyn]|yes|no", re.IGNORECASE)
_TOKEN = re.compile(
    r"""\\.|\\$|\$'|['"()]|(?<!\S)#.*|<<<|<<-?[ \t]*\\?['"]?(?P<heredoc>[A-Za-z_][\w.-]*)['"]?"""
    r"|(?<![\w$./=-])(?P<word>if|fi|do|done|for|while|until|case|esac|[{}])(?![^\s;&|)<>])"
)
_QUOTE_ENDS = {"'": r"[^']*+'", '"': r'(?:[^"\\]|\\.)*+"', "$'": r"(?:[^'\\]|\\.)*+'"}
_CLOSERS = {"if": "fi", "case": "esac", "{": "}", "(": ")"}
_CLOSERS |= dict.fromkeys(("for", "while", "until"), "done")


@dataclass(frozen=True)
class KeyBatch:
    keys: Sequence[str]
    """Each is text, or tmux's name for one key, such as `C-c`."""
    screen: str = ""
    """What the terminal showed afterwards, if that is known."""
    said: str | None = None


def record_keystrokes(recording: Recording, batches: Iterable[KeyBatch]) -> None:
    """The steps need a persistent shell. A terminal tells neither exit codes nor whose output
    it shows, so they have none. What was typed to a program, and not to bash, is left out."""
    typed = _Typed()
    in_program = False
    for batch in batches:
        recording.said_instead(batch.said)
        echoed = {(found[2] or "").strip() for found in PROMPT.finditer(batch.screen)} - {""}
        for keys in batch.keys:
            keys = "\n" if keys in _ENTER else " " if keys == "Space" else keys.replace("\r", "\n")
            line = keys.strip()
            if line.partition("\n")[0] in echoed and not typed.is_open:
                # Bash showed this right after its prompt, so all before it went elsewhere.
                in_program = False
                if typed.take():
                    recording.leave_out("keystrokes", "cannot be replayed")
            if not line and not typed.parts:
                recording.leave_out("wait", "changes nothing")
            elif in_program:
                in_program = not _LEAVES.search(line.rpartition("\n")[2])
                recording.leave_out("keystrokes", "cannot be replayed")
            elif line in ("C-c", "\x03") and typed.take():
                recording.leave_out("keystrokes", "did not run")
            elif _KEY.fullmatch(line):
                recording.leave_out(
                    line if line.isprintable() else "keystrokes", "cannot be replayed"
                )
            elif not typed.parts and _ANSWER.fullmatch(line):
                recording.leave_out("keystrokes", "cannot be replayed")
            elif typed.add(keys):
                in_program = _enter(recording, typed.take())
        last = PROMPT.fullmatch(batch.screen.rstrip().rpartition("\n")[2])
        if last and not last[2]:
            in_program = False
            if typed.is_open:
                _enter(recording, typed.take())
    if typed.take():
        recording.leave_out("keystrokes", "did not run")


def _enter(recording: Recording, text: str) -> bool:
    """Gives whether a program now has the keyboard."""
    text = whole_text(text.removesuffix("\n"))
    if _INTERACTIVE.fullmatch(text.strip()):
        recording.leave_out(text.split()[0], "cannot be replayed")
        return True
    recording.ran(Command(text=text))
    return False


@dataclass
class _Typed:
    """What bash has been given and has not run yet. Each line is scanned once."""

    parts: list[str] = field(default_factory=list)
    line: list[str] = field(default_factory=list)
    heredocs: deque[str] = field(default_factory=deque)
    closers: list[str] = field(default_factory=list)
    quote: str = ""
    goes_on: bool = False

    @property
    def is_open(self) -> bool:
        return bool(self.heredocs or self.closers or self.quote or self.goes_on)

    def add(self, keys: str) -> bool:
        """Gives whether bash would now run it all."""
        self.parts.append(keys)
        *ended, rest = keys.split("\n")
        for end in ended:
            self._scan("".join([*self.line, end]))
            self.line = []
        self.line.append(rest)
        return bool(ended) and not rest.strip() and not self.is_open

    def take(self) -> str:
        text = "".join(self.parts)
        self.parts, self.line, self.heredocs, self.closers = [], [], deque(), []
        self.quote, self.goes_on = "", False
        return text

    def _scan(self, line: str) -> None:
        if self.heredocs and not self.quote:
            if line.lstrip("\t") == self.heredocs[0]:
                self.heredocs.popleft()
            return
        self.goes_on = line.rstrip().endswith(("&&", "|"))
        at = 0
        while True:
            if self.quote:
                if not (end := re.compile(_QUOTE_ENDS[self.quote]).match(line, at)):
                    return
                at, self.quote = end.end(), ""
            if not (token := _TOKEN.search(line, at)):
                return
            at, text = token.end(), token[0]
            before = line[max(0, token.start() - 40) : token.start()].rstrip()
            if token["word"] and not re.search(r"(?:^|[;&|(){!]|\b(?:then|do|else))$", before):
                continue
            if text in _QUOTE_ENDS:
                self.quote = text
            elif text == "\\":
                self.goes_on = True
            elif token["heredoc"]:
                self.heredocs.append(token["heredoc"])
            elif text in _CLOSERS:
                self.closers.append(_CLOSERS[text])
            elif self.closers[-1:] == [text]:
                self.closers.pop()
