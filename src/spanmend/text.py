"""Text from logs stays text, wherever it is shown."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(value: object) -> str:
    """Control characters spelt out, so that none can steer a terminal or reorder a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(value))


def printable_json(text: str) -> str:
    """The same JSON, with those characters escaped that `printable` spells out."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def without_home(text: str) -> str:
    """With `~` for the user's home folder, whose name a reader of the run need not learn."""
    homes = {str(home) for home in (Path.home(), Path.home().resolve()) if home.name}
    pattern = "|".join(map(re.escape, sorted(homes, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.-])(?:{pattern})(?![\w-]|\.\w)", "~", text) if homes else text


def markdown(value: object) -> str:
    """For a table cell, a heading or a paragraph."""
    return re.sub(
        r"[\\`*_\[\]<>|&#!~$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", " ".join(printable(value).split())
    )


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def clip(text: str, length: int) -> str:
    if (rest := len(text := text.rstrip()) - length) <= 0:
        return text
    return f"{text[: length // 2]}\n[{rest} characters left out]\n{text[-length // 2 :]}"


def name_some(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def first_lines(lines: Sequence[str], most: int, of: str = "more") -> tuple[str, ...]:
    """The first few, and then a line that counts the rest."""
    rest = len(lines) - most
    return (*lines[:most], f"and {rest} {of}") if rest > 0 else (*lines,)


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


def split_at_commas(given: object) -> list[str]:
    """Of a flag that may be repeated, or list several values."""
    texts = given if isinstance(given, list) else [given]
    return [part.strip() for text in texts for part in str(text).split(",") if part.strip()]


def looks_generated(value: str) -> bool:
    """Unlike a word, a number or a dummy key such as `anything`."""
    return len(value) >= 8 and any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def name_numbers(numbers: tuple[int, ...]) -> str:
    """Such as `1-4, 7`."""
    present = set(numbers)
    firsts = [number for number in numbers if number - 1 not in present]
    lasts = [number for number in numbers if number + 1 not in present]
    return ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def opening_words(text: str, length: int = 80) -> str:
    """It is cut only between words, since a part of a secret would not be recognised."""
    words = " ".join(text[: 20 * length].split())
    return words if len(words) <= length else f"{words[:length].rpartition(' ')[0]} ..."


def local_time(seconds: float, precision: str = "minutes") -> str:
    local = datetime.fromtimestamp(seconds, UTC).astimezone()
    return f"{local.replace(tzinfo=None).isoformat(' ', precision)} {local:%Z}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def last_lines(text: str, most: int = 3, length: int = 300) -> str:
    """Give the end of an output, on one line."""
    lines = [line.strip() for line in text[-10 * length :].split("\n") if line.strip()]
    return " | ".join(lines[-most:])[-length:]
