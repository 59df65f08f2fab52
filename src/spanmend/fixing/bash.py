"""Commands in a bash script, as a parser sees them."""

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_COMMANDS = {
    "command",
    "declaration_command",
    "test_command",
    "unset_command",
    "variable_assignment",
    "variable_assignments",
}
_VERBATIM = {"string", "heredoc_redirect", "expansion"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}


def count_commands(script: str) -> int:
    """Commands joined by a newline, `;`, `&`, `&&` or `||` count one each, at any depth.

    A pipeline is one, as is a command with a heredoc or with one command substituted into it.
    """
    return _count(_parse(script.encode()))


def stretches(script: str) -> list[str]:
    """Every run of neighbouring top-level statements, shortest first, the whole included."""
    source = script.encode()
    root = _parse(source)
    if root.has_error:
        return [script]
    parts = [node for node in root.named_children if node.type != "comment"]
    shorter = [
        source[parts[first].start_byte : parts[first + length - 1].end_byte].decode()
        for length in range(1, len(parts))
        for first in range(len(parts) - length + 1)
    ]
    return [*shorter, script]


def without_layout(script: str) -> bytes:
    """Drop the comments, and reduce each run of blanks between words to one blank or line break.

    No blank is dropped altogether, since `[-f a]` is the very mistake that `[ -f a ]` mends.
    """
    root = _parse(source := script.encode())
    if root.has_error:
        return source
    parts: list[bytes] = []
    pending, gap, end = [root], b"", 0
    while pending:
        node = pending.pop()
        if node.children and node.type not in _VERBATIM:
            pending += reversed(node.children)
            continue
        gap, end = gap + source[end : node.start_byte], node.end_byte
        if node.type != "comment":
            parts += [_reduced(gap) if parts else gap.lstrip(), source[node.start_byte : end]]
            gap = b""
    return b"".join((*parts, _reduced(gap + source[end:] + b"\n")))


def _reduced(gap: bytes) -> bytes:
    if gap.strip(b" \t\n"):  # the parser skips an escaped blank too
        return gap
    return b"\n" if b"\n" in gap else b" " * bool(gap)


def _parse(source: bytes) -> Node:
    return Parser(Language(tree_sitter_bash.language())).parse(source).root_node


def _count(root: Node) -> int:
    """Without recursion: a long `&&` list is a tree as deep as it is long."""
    total = 0
    pending = [(root, False)]
    while pending:
        node, is_part = pending.pop()
        children = node.named_children
        if node.type in _COMMANDS and not is_part:
            total += 1
        elif node.type in _SUBSTITUTIONS and children:
            total -= 1
        elif node.type == "pipeline":
            total -= sum(child.type in ("|", "|&") for child in node.children)
        pending += [(child, node.type in _COMMANDS) for child in children]
    return total
