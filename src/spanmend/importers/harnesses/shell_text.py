"""What can be told from a command's text without running it."""

import posixpath
import re

from spanmend.environments.shell.programs import parsed

_PIECE = re.compile(r"""(\s+)|'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\(.)|([^\s'"\\]+)""", re.DOTALL)
_OWN_PROCESS = {"subshell", "pipeline", "command_substitution", "process_substitution"}


def split_words(text: str) -> list[str]:
    """None at all if a quote is left open. shlex is quadratic, and misreads "\\$"."""
    words: list[list[str]] = [[]]
    at = 0
    while piece := _PIECE.match(text, at):
        at = piece.end()
        if piece[1]:
            words.append([])
        elif piece[3]:
            words[-1].append(re.sub(r'\\([$`"\\])', r"\1", piece[3]))
        else:
            words[-1].append(piece[2] or piece[4] or piece[5] or "")
    return ["".join(word) for word in words if word] if at == len(text) else []


def folder_after(command: str, folder: str) -> str | None:
    """Where a command that succeeded left its shell; None if only running it would tell."""
    if not re.search(r"\b(?:cd|pushd|popd)\b", command):
        return folder
    pending = [(parsed(command), True)]
    while pending:
        node, certain = pending.pop()
        if node.type == "command":
            name, *arguments = split_words(text := (node.text or b"").decode()) or [""]
            if name in ("cd", "pushd", "popd"):
                if not certain or len(arguments) != 1 or re.search(r"[$`~*?]|\s-", text):
                    return None
                folder = posixpath.normpath(posixpath.join(folder, arguments[0]))
        elif node.type not in _OWN_PROCESS:
            certain &= node.type in ("program", "list", "redirected_statement")
            children = node.children
            for index in reversed(range(len(children))):
                before = children[index - 1].type if index else ""
                if [each.type for each in children[index + 1 : index + 2]] != ["&"]:
                    pending.append((children[index], certain and before != "||"))
    return folder
