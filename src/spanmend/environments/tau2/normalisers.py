"""The ways in which two equal tau2 runs print differently."""

import json
import re
from collections.abc import Callable
from functools import partial


def _as_parsed_json(text: str) -> str:
    def whole_if_possible(digits: str) -> float:
        return int(number) if (number := float(digits)).is_integer() else number

    try:
        return json.dumps(json.loads(text, parse_float=whole_if_possible), sort_keys=True)
    except ValueError:
        return text


NORMALISERS: dict[str, Callable[[str], str]] = {
    "json": _as_parsed_json,
    "pydantic_version": partial(re.compile(r"(?<=errors\.pydantic\.dev/)[\d.]+").sub, ""),
}
