"""The shape of source code, as far as brackets and indentation show it in any language.

A change that tears a block apart is mostly a syntax error. At worst it passes by accident, having
turned the agent's code into a string or into dead code, and then it explains nothing.
"""

from itertools import pairwise

from spanmend.explaining.lines import Lines

_BRACKETS = ((b"(", b")"), (b"[", b"]"), (b"{", b"}"), (b"/*", b"*/"))
_LONG_QUOTES = (b'"""', b"'''")
_COMMENTS = (b"#", b"//")
_GOES_ON = (b")", b"]", b"}", b"else", b"elif", b"except", b"finally", b"fi\n", b"done", b"end\n")
_LOOKED_AHEAD = 20


def indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def is_code(line: bytes) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(_COMMENTS)


def is_balanced(old: Lines, new: Lines) -> bool:
    """Say whether a change leaves as many brackets and long strings open as there were."""
    before, after = b"".join(old), b"".join(new)

    def more(mark: bytes) -> int:
        return after.count(mark) - before.count(mark)

    quotes = (more(quote) % 2 for quote in _LONG_QUOTES)
    return not any(quotes) and all(more(opening) == more(closing) for opening, closing in _BRACKETS)


def stands_alone(old: Lines, new: Lines, file: Lines, goes_on_at: int) -> bool:
    """Say whether a change to a file leaves every line around it in the block in which it was."""
    if not is_balanced(old, new):
        return False
    sides = [code for each in (old, new) if (code := [*filter(is_code, each)])]
    entries = {indent(code[0]) for code in sides}
    if len(sides) > len(entries) == len({(indent(c[-1]), _opens(c[-1])) for c in sides}):
        return True
    following = file[goes_on_at : goes_on_at + _LOOKED_AHEAD]
    after = next((indent(line) for line in following if is_code(line)), 0)
    return len(entries) <= 1 and all(
        min(map(indent, code)) >= after and not _opens(code[-1]) for code in sides
    )


def middle(lines: Lines) -> int | None:
    """Find the place nearest to the middle at which one of the outermost statements begins."""
    code = [n for n, line in enumerate(lines) if is_code(line)]
    places = [
        before + 1
        for before, at in pairwise(code)
        if indent(lines[at]) <= indent(lines[code[0]])
        and not lines[at].lstrip().startswith(_GOES_ON)
        and not lines[before].lstrip().startswith(b"@")
    ]
    places.sort(key=lambda at: abs(2 * at - len(lines)))
    return next((at for at in places if is_balanced(lines[:at], ())), None)


def body(lines: Lines) -> range:
    """Give the lines inside a single block, without its first line and what closes it."""
    code = [n for n, line in enumerate(lines) if is_code(line)]
    inside = [n for n in code if indent(lines[n]) > indent(lines[code[0]])]
    first = next((n for n in inside if lines[n - 1].rstrip().endswith((b":", b"{"))), None)
    return range(0) if first is None else range(first, inside[-1] + 1)


def _opens(line: bytes) -> bool:
    return line.rstrip().endswith((b":", b"\\"))
