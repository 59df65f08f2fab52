"""A text that is being searched for secrets, with what the rules need to know of it as a whole."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import cached_property

_CODE = re.compile(
    r"^\+?[ \t]*(?:(?:async |export |pub )?(?:def|class|function|func|fn|const|let|var) \w"
    r"|import [\w{(\"*]|from [\w.]+ import |return\b)",
    re.MULTILINE,
)
_COMMENT_OR_DOCSTRING = re.compile(r'^[ \t]*(?:#|//).*|^[ \t]*r?"""[\s\S]*?"""', re.MULTILINE)


class Scanned:
    def __init__(self, text: str) -> None:
        self.text = text
        self.ascii = text.encode("ascii", "replace")
        """One byte for each character, so that its offsets are the text's."""
        self._lowered = self.ascii.lower()

    def matches(self, pattern: re.Pattern[str], openings: Iterable[str]) -> Iterator[re.Match[str]]:
        """Those that begin with one of the lower-case `openings`, in any case. Finding these first
        is many times quicker than trying the pattern everywhere."""
        for opening in map(str.encode, openings):
            at = self._lowered.find(opening)
            while at >= 0:
                if match := pattern.match(self.text, at):
                    yield match
                at = self._lowered.find(opening, match.end() if match else at + 1)

    @cached_property
    def is_code(self) -> bool:
        return bool(_CODE.search(self.text))

    def is_documentation(self, at: int) -> bool:
        """Whether this offset is in a comment or a docstring of source code."""
        return self.is_code and bisect(self._edges_of_documentation, at) % 2 == 1

    @cached_property
    def _edges_of_documentation(self) -> list[int]:
        return [edge for each in _COMMENT_OR_DOCSTRING.finditer(self.text) for edge in each.span()]
