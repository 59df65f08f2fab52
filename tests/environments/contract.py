"""How a case tells the contract suite what its environment needs, and what it lacks."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest

from spanmend.cases.archives import write_archive
from spanmend.sandboxes.protocol import SandboxOptions
from tests.helpers import parse


@dataclass(frozen=True)
class Subject:
    case: dict
    """Its steps: one that reads the state, and one that changes it and solves the task."""
    has_keys: bool = True
    """If not, it has no forks either."""
    prepare: Callable[[pytest.FixtureRequest], SandboxOptions] = lambda request: SandboxOptions()


def stored(document, folder):
    """The case, with its folders as tar files, as a run keeps them."""

    def store(field, path):
        if not path.is_dir():
            return path
        with (archive := folder / f"{field}.tar").open("wb") as file:
            write_archive(path, file)
        return archive

    return parse(document).map_paths(store)
