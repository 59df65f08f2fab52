"""Tell a case that was seen before, whatever has become of its file's place and time."""

import tempfile
from pathlib import Path

from spanmend.base import digest_of
from spanmend.cases.archives import content_digest, naming_a_bad_source, write_archive
from spanmend.cases.case import Case


def without_id(fingerprint: str) -> str:
    return fingerprint.partition("-")[0]


class Fingerprints:
    def __init__(self) -> None:
        self._digests: dict[Path, Path] = {}

    def of(self, case: Case) -> str:
        """Defaults and warnings have no say, since an upgrade may add some. Raises InputError."""
        content = case.map_paths(self._digest).model_dump(
            mode="json", exclude_defaults=True, exclude={"id", "warnings"}
        )
        return f"{digest_of([case.environment.kind, content])}-{digest_of(case.id)[:16]}"

    def _digest(self, field: str, path: Path) -> Path:
        if path not in self._digests:
            with tempfile.NamedTemporaryFile() as archive:
                with naming_a_bad_source(field, path):
                    write_archive(path, archive)
                archive.flush()
                self._digests[path] = Path(content_digest(Path(archive.name)))
        return self._digests[path]
