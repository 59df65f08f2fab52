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
_VERBATIM = {"string", "heredoc_redirect", "expansion", "ERROR"}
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


def syntax_of(script: str) -> tuple[tuple[str, int, bytes | None], ...]:
    """Give a value that is equal for scripts that differ only in spacing and comments."""
    nodes, pending = [], [_parse(script.encode())]
    while pending:
        node = pending.pop()
        parts = () if node.type in _VERBATIM else node.children
        children = [child for child in parts if child.type != "comment"]
        nodes.append((node.type, len(children), None if children else node.text))
        pending += children
    return (*nodes,)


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
