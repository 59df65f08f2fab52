"""What a bash script can do, as far as its words show. Whatever is not listed here is unknown."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from spanmend.cases.actions import Action, Command


class Reach(IntEnum):
    READS = 0
    """It changes nothing that outlasts it."""
    WRITES = 1
    """It may change files, but with tools that keep no cache of files' times in whole seconds."""
    UNKNOWN = 2


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READERS = _names(
    ": [ basename bc cat cksum cmp column comm cut date df diff dirname du echo egrep expr false "
    "fgrep file fold free grep head hexdump hostname id jq ls md5sum nl nproc od paste printenv "
    "printf ps pwd readlink realpath rev rg seq sha1sum sha256sum sleep stat strings tac tail test "
    "tr tree true type uname wc whereis which whoami"
)
_WRITERS = _names(
    "base64 chmod chown cp dd gunzip gzip ln mkdir mktemp mv patch rm rmdir tar tee touch truncate "
    "unzip xxd zip"
)
_CHANGE_THE_SHELL = _names("break cd continue exit popd pushd read set shopt umask wait")
_WRITE_IF = {
    "sed": r"^['\"]?(-\w*i|--in-place)|(^|[\s;/{'\"\d$])[gpI]*[wW]\s+\S",
    "sort": r"^(-\w*o|--output)",
    "uniq": r"^[^-]",
    "awk": r"[>|]|system|^-[fi]",
    "find": r"^-(delete|fprint|fls)",
}
"""These only read, unless an argument matches."""
_GIT_READS = _names("blame cat-file diff grep log ls-files ls-tree rev-parse shortlog show status")
_SHELL_STATE = ("variable_assignment", "declaration_command", "unset_command")
_MESSAGE = re.compile(
    r"""\ (?:-[aq]*m|--body|--title)
    \ (?:'[^']*' | "[^"$`\\]*" | "\$\(cat\ <<'(\w+)'\n(?:.*\n){0,500}?\1\n\)")""",
    re.VERBOSE,
)
_VARIES = re.compile(
    r"RANDOM|EPOCH|SECONDS|\$\$|PID|/dev/(?!null)|/proc|/sys|rand|\s-\w*R\b"
    r"|\b(date|mktemp|ps|free|df|timeout|sleep)\b|(?<![&>])&(?![&>])"
)


def reach_of(action: Action, *, persistent: bool = False) -> Reach:
    """In a `persistent` shell, a change of folder or of a variable outlasts its step."""
    return script_reach(action.text, persistent) if isinstance(action, Command) else Reach.WRITES


@lru_cache(maxsize=4096)
def script_reach(script: str, persistent: bool = False) -> Reach:
    if (root := parsed(script)).has_error:
        return Reach.UNKNOWN
    of_the_shell = Reach.WRITES if persistent else Reach.READS
    return max(_reach_of_node(node, of_the_shell) for node in walk(root))


def without_messages(script: str) -> str:
    """Leave out the prose that is given to git or gh, whose words are no programs."""
    return (
        _MESSAGE.sub("", script)
        if re.search(r"\bgit commit|\bgh (?:pr|issue) ", script)
        else script
    )


def is_repeatable(script: str) -> bool:
    """Say whether the script must give the same result each time that it meets the same files."""
    return script_reach(script) < Reach.UNKNOWN and not _VARIES.search(script)


def parsed(script: str) -> Node:
    parser = Parser(Language(tree_sitter_bash.language()))
    return parser.parse(script.encode(errors="replace")).root_node


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += node.named_children


def _reach_of_node(node: Node, of_the_shell: Reach) -> Reach:
    if node.type == "command":
        parts = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
        return _reach_of_call([(part.text or b"").decode() for part in parts if part], of_the_shell)
    if node.type == "file_redirect":
        harmless = re.match(rb"\d*<(?!>)|\d*>&\s*[\d-]|[\d&]*>>?\s*/dev/null$", node.text or b"")
        return Reach.READS if harmless else Reach.WRITES
    if node.type == "function_definition":
        return Reach.UNKNOWN
    return of_the_shell if node.type in _SHELL_STATE else Reach.READS


def _reach_of_call(words: Sequence[str], of_the_shell: Reach) -> Reach:
    name, *arguments = words or [""]
    name = re.sub("^(/usr)?/bin/", "", name)
    if name in ("xargs", "timeout"):
        runs = [word for word in arguments if not re.match(r"[-{\d.]|['\"]", word)]
        return _reach_of_call(
            arguments[arguments.index(runs[0]) :] if runs else [":"], of_the_shell
        )
    if name == "git":
        return Reach.READS if arguments[:1] and arguments[0] in _GIT_READS else Reach.WRITES
    if name in _WRITE_IF:
        writes = any(re.search(_WRITE_IF[name], word) for word in arguments)
        executed = (
            _reach_of_call(arguments[at + 1 :], of_the_shell)
            for at, word in enumerate(arguments)
            if word in ("-exec", "-execdir", "-ok", "-okdir")
        )
        return max([Reach.WRITES if writes else Reach.READS, *executed])
    if name in _CHANGE_THE_SHELL:
        return of_the_shell
    return Reach.READS if name in _READERS else Reach.WRITES if name in _WRITERS else Reach.UNKNOWN
