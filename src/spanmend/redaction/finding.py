"""Where the secrets are in a text, by all three kinds of rule."""

import re
from functools import lru_cache

from spanmend.redaction.assignments import find_assigned
from spanmend.redaction.places import find_in_places
from spanmend.redaction.scanned import Scanned
from spanmend.redaction.tokens import find_tokens
from spanmend.redaction.words import is_an_example, secrecy_of, words_of

_LONGEST_REMEMBERED = 20_000
_SHORTEST_OTHER_KEY = 16
_HAS_A_PASSWORD = re.compile(r"://[^\s:/@]*:[^\s/@$]+@")

Spans = tuple[tuple[int, int], ...]


def find_secrets(text: str) -> Spans:
    """The start and the end of each, in order. Those that overlap are joined."""
    return _remembered(text) if len(text) <= _LONGEST_REMEMBERED else _find(text)


def is_secret_variable(name: str, value: str) -> bool:
    """A variable is never code, so its name is enough. `SORT_KEY=price` is too short for a key."""
    secrecy = secrecy_of(name) if name != "PWD" else None
    if secrecy == "maybe" and words_of(name)[-1] == "key" and len(value) < _SHORTEST_OTHER_KEY:
        secrecy = None
    return bool(value and (secrecy or _HAS_A_PASSWORD.search(value) or find_secrets(value)))


def _find(text: str) -> Spans:
    scanned = Scanned(text)
    found = {*find_tokens(scanned), *find_in_places(scanned), *find_assigned(scanned)}
    joined: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if is_an_example(text[start:end]) and scanned.is_code:
            continue
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif "[secret:" not in text[max(0, start - len("[secret:")) : end]:
            joined.append((start, end))
    return tuple(joined)


_remembered = lru_cache(maxsize=4096)(_find)
