"""The secrets that the operator hands to a stored case, which holds only their names."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.secret_files import is_secret_by_name, settings_in, values_in
from spanmend.redaction.withholding import supply
from spanmend.sandboxes.project import Project


class Supplies(Protocol):
    @property
    def secret(self) -> Sequence[str]: ...

    @property
    def project(self) -> str: ...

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
    asked = getattr(case.environment, "project", None)
    project = Project.around(Path(supplies.project)) if asked else None
    own = [project.root] if project and project.root == Path(asked or "") else []
    supply(redactor, case, [*map(Path, supplies.secret_files), *own])
    if project and own:
        _hide_the_projects_secrets(redactor, project)
    return redactor


def _hide_the_projects_secrets(redactor: Redactor, project: Project) -> None:
    """The agent may have printed a file such as .env, which git ignores and no case holds."""
    names = {path: str(path.relative_to(project.root)) for path in project.entries}
    for path, name in names.items():
        if is_secret_by_name(name) and path.is_file() and os.access(path, os.R_OK):
            content = path.read_bytes()
            for value in (*values_in(name, content), *settings_in(name, content)):
                redactor.learn(value)
