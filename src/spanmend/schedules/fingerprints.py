"""Tell a case that was seen before, whatever has become of its file's name, place and time."""

import re
import tarfile
import tempfile
from pathlib import Path

from spanmend.base import digest_of
from spanmend.cases.archives import content_digest, write_archive
from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.files import is_full_disk

# Which of two logs with one id gets this suffix depends on what else is in the folder.
_SUFFIX = re.compile(r"-[0-9a-f]{8}$")


class Fingerprints:
    def __init__(self) -> None:
        self._digests: dict[Path, Path] = {}

    def of(self, case: Case) -> str:
        """Defaults and warnings have no say, since an upgrade may add some. Raises InputError."""
        content = case.map_paths(self._digest).model_dump(
            mode="json", exclude_defaults=True, exclude={"id", "warnings"}
        )
        return digest_of([_SUFFIX.sub("", case.id), case.environment.kind, content])

    def _digest(self, field: str, path: Path) -> Path:
        if path not in self._digests:
            with tempfile.NamedTemporaryFile() as archive:
                try:
                    write_archive(path, archive)
                except (tarfile.TarError, EOFError):
                    raise InputError(
                        f"{field}: {path} is no folder and no whole tar file"
                    ) from None
                except OSError as error:
                    if is_full_disk(error):
                        raise
                    raise InputError(f"{field}: {error}") from None
                archive.flush()
                self._digests[path] = Path(content_digest(Path(archive.name)))
        return self._digests[path]
