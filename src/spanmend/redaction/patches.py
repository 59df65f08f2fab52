"""A patch that holds a secret. It is never altered and then passed off as the patch."""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path

from platformdirs import user_data_path

from spanmend.files import replacing
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.secret_files import is_secret_by_name

_EACH_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_PATH = re.compile(r'diff --git "?a/(.+?)"? "?b/')


def redact_patch(patch: bytes, withheld: Collection[str], redactor: Redactor) -> bytes:
    """For reading. Of a file that is secret as a whole, only the name stays."""

    def redact(changes: str) -> str:
        if (path := _PATH.match(changes)) and (path[1] in withheld or is_secret_by_name(path[1])):
            return changes.partition("\n")[0] + "\n[the changes to this secret file are left out]\n"
        return redactor.redact(changes)

    parts = _EACH_FILE.split(patch.decode(errors="surrogateescape"))
    return "".join(map(redact, parts)).encode(errors="surrogateescape")


def changed_lines(patch: bytes) -> str:
    """Give the lines that a patch removes or adds. Those around them are not needed to apply it."""
    return "\n".join(re.findall(r"^[-+].*", patch.decode(errors="replace"), re.MULTILINE))


def keep_privately(patch: bytes) -> Path:
    """Outside the run, where only this user can read it."""
    (folder := user_data_path("spanmend") / "patches").mkdir(0o700, parents=True, exist_ok=True)
    with replacing(path := folder / f"{hashlib.sha256(patch).hexdigest()[:16]}.patch") as draft:
        draft.touch(0o600)
        draft.write_bytes(patch)
    return path
