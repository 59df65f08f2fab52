"""TOML, without the nesting that tomllib cannot bear."""

import re
import tomllib
from typing import Any

from spanmend.importers.nesting import TOO_DEEP

_MAX_KEY_PARTS = 32
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(
    rf"(?:^|[\[{{,])(?:[ \t]*+{_KEY_PART}[ \t]*+\.){{{_MAX_KEY_PARTS}}}", re.MULTILINE
)


def load_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    if key := _DEEP_KEY.search(text):
        line = text.count("\n", 0, key.start()) + 1
        raise ValueError(f"{TOO_DEEP}: a key in line {line} has more than {_MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
