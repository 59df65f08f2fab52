"""Tell a case that was seen before, whatever has become of its file's name, place and time."""

import re
import tempfile
from pathlib import Path

from spanmend.base import digest_of
from spanmend.cases.archives import content_digest, naming_a_bad_source, write_archive
from spanmend.cases.case import Case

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
                with naming_a_bad_source(field, path):
                    write_archive(path, archive)
                archive.flush()
                self._digests[path] = Path(content_digest(Path(archive.name)))
        return self._digests[path]
