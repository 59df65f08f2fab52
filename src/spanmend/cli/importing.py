"""The `import` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

from spanmend.cases.case import Case
from spanmend.cli import terminal
from spanmend.importers.case_json import json_pieces
from spanmend.importers.inputs import read_inputs
from spanmend.importers.overrides import Overrides
from spanmend.importers.protocol import Rejected
from spanmend.text import printable_json


def print_cases(logs: Sequence[Path], allowed: Sequence[Path], overrides: Overrides) -> int:
    """Returns the exit status."""
    status = 0
    for found in read_inputs(logs, allowed, overrides=overrides):
        if isinstance(found, Rejected):
            (terminal.warn if found.harmless else terminal.complain)(str(found))
            status = status if found.harmless else 2
            continue
        case = found[1]
        _print_case(case)
        for warning in case.warnings:
            terminal.warn(f"{case.id}: {warning}")
        if case.not_replayed:
            terminal.warn(f"{case.id}: not replayed: {', '.join(map(str, case.not_replayed))}")
    return status


def _print_case(case: Case) -> None:
    """Prints one line of JSON, with every character escaped that could steer a terminal."""
    for piece in json_pieces(case, exclude_none=True):
        sys.stdout.buffer.write(printable_json(piece).encode())
    sys.stdout.buffer.write(b"\n")
