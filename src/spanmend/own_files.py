"""Files that spanmend writes where users keep and edit their own.

A hidden list in the folder has the digest of each. Only a file that is on it, and is unchanged, is
ever replaced or removed.
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from spanmend.base import Model
from spanmend.errors import InputError
from spanmend.files import file_digest, read_model, replacing, write_model

LISTING = ".spanmend-files.json"


class _Listing(Model):
    format: Literal[1] = 1
    source: str = ""
    """What the files were made from."""
    digests: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By path. The one before the last is kept too, since a run may be killed as it writes."""


@dataclass(frozen=True)
class OwnFiles:
    folder: Path
    sealed: Mapping[str, object] = field(default_factory=dict)
    """Digests by path that a seal vouches for."""

    def require_unchanged(self, paths: Iterable[Path]) -> None:
        listed = self._listing().digests
        problems = []
        for path in paths:
            name = path.relative_to(self.folder).as_posix()
            ours = {*listed.get(name, ()), self.sealed.get(name)} - {None}
            if path.exists() and not (path.is_file() and file_digest(path) in ours):
                how = "has changed since spanmend wrote it" if ours else "may be yours"
                problems.append(f"\n  {name} {how}")
        if problems:
            raise InputError(
                f"nothing in {self.folder} was replaced:{''.join(problems)}\n"
                "Move or remove these, and give the command again."
            )

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Yields a name to write to."""
        self.require_unchanged([path])
        with replacing(path) as draft:
            yield draft
            self._note({path: draft}, self._listing().source)

    def publish(self, draft: Path, source: str) -> None:
        """Copies in all that `draft` holds. Files made from another source go."""
        drafts = {self.folder / p.relative_to(draft): p for p in draft.rglob("*") if p.is_file()}
        listing = self._listing()
        listed = (self.folder / name for name in listing.digests if listing.source != source)
        stale = [path for path in listed if path not in drafts and path.exists()]
        for path in (*drafts, *stale):
            if not path.parent.resolve().is_relative_to(self.folder.resolve()):
                raise InputError(f"{path.parent} is a link that leads out of {self.folder}")
        differing = (
            p for p in drafts if not p.is_file() or file_digest(p) != file_digest(drafts[p])
        )
        self.require_unchanged(sorted([*differing, *stale]))
        for path in stale:
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._note(drafts, source)
        # The top-level files go last, since one such as dataset.json says that the rest is there.
        for path, written in sorted(drafts.items(), key=lambda each: -len(each[0].parts)):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as copy:
                shutil.copyfile(written, copy)

    def _listing(self) -> _Listing:
        path = self.folder / LISTING
        return read_model(path, _Listing) if path.exists() else _Listing()

    def _note(self, drafts: Mapping[Path, Path], source: str) -> None:
        digests = {n: d for n, d in self._listing().digests.items() if (self.folder / n).exists()}
        for path, draft in drafts.items():
            present = (file_digest(path),) if path.exists() else ()
            digests[path.relative_to(self.folder).as_posix()] = (*present, file_digest(draft))
        write_model(self.folder / LISTING, _Listing(source=source, digests=digests))
