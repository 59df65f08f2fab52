"""Guess which of the agent's new files are scratch files, on which no check depends."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from spanmend.cases.actions import Actions
from spanmend.execution.history import History

_LITTER = re.compile(
    r"^/(?:var/)?tmp/|^/root/\.|\.(?:orig|rej|bak|log|patch|diff)$|^(?:repro|scratch|tmp|temp_)"
)
_USES = re.compile(
    r"(?:\b(?:python[\d.]*|pytest|bash|sh|node|ruby|perl|bin/test|sphinx-build|cd)\s"
    r"|\./|(?<!<)<(?!<)|\dr )([^;&|>\n]*)"
)


def scratch_files(paths: Iterable[str], history: History, actions: Actions) -> set[str]:
    """A new file is one if its name says so, or if the agent itself ran it or read it in."""
    used = (found for action in actions for found in _USES.findall(str(action)))
    names = {name for words in used for name in re.findall(r"[\w.-]+", words)}

    def is_scratch(path: str) -> bool:
        places = (PurePosixPath(path), *PurePosixPath(path).parents)
        new = (
            each
            for each in places
            if str(each) in history.versions and not history.file(str(each), 0)
        )
        is_litter = _LITTER.search(history.shown(path))
        return bool(is_litter) or any(each.name in names for each in new)

    return {path for path in paths if not history.file(path, 0) and is_scratch(path)}
