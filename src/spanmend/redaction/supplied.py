"""The secrets that the operator hands to a stored case, which holds only their names."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.withholding import supply


class Supplies(Protocol):
    @property
    def secret(self) -> Sequence[str]: ...

    @property
    def secret_files(self) -> Sequence[str]: ...


def require_supplied(supplies: Supplies) -> None:
    if unset := [name for name in supplies.secret if name not in os.environ]:
        raise InputError(f"secret: the variable {unset[0]} is not set")
    if absent := [path for path in supplies.secret_files if not Path(path).exists()]:
        raise InputError(f"secret_files: {absent[0]} does not exist")


def redactor_for(case: Case, supplies: Supplies) -> Redactor:
    """It knows only what the operator names: a case must not be able to ask for a host's
    variables."""
    require_supplied(supplies)
    redactor = Redactor({name: os.environ[name] for name in supplies.secret})
    supply(redactor, case, [*map(Path, supplies.secret_files)])
    return redactor
