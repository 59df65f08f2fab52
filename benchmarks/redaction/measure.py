"""Measure redaction in both directions: `measure.py FOLDER...`, each a package's Python source."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from spanmend.redaction.finding import find_secrets
from spanmend.redaction.redactor import Redactor


def samples(name: str) -> list[tuple[str, str]]:
    """Each text, with the secret in it."""
    marked = yaml.safe_load(Path(__file__).with_name(name).read_text("utf-8"))
    parts = (re.split("[«»]", text) for text in marked)
    return [(a + (secret := bars.replace("|", "")) + b, secret) for a, bars, b in parts]


def is_caught(text: str, secret: str) -> bool:
    """All of it must go, not only its beginning."""
    start = text.index(secret)
    covered = any(a <= start and start + len(secret) <= b for a, b in find_secrets(text))
    return covered and secret not in Redactor().redact(text)


def changes_in(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(folder.rglob("*.py")):
        text = path.read_text("utf-8")
        yield from ((path, text[start:end]) for start, end in find_secrets(text))


if __name__ == "__main__":
    for listed in sorted(Path(__file__).parent.glob("*.yaml")):
        caught = [is_caught(*sample) for sample in samples(listed.name)]
        print(f"{listed.name}: {sum(caught)} of {len(caught)} caught")
    for folder in map(Path, sys.argv[1:]):
        changes = list(changes_in(folder))
        print(f"{folder.name}: {len(changes)} changes in {len([*folder.rglob('*.py')])} files")
        for path, value in changes:
            print(f"  {path.relative_to(folder)}: {value!r}")
