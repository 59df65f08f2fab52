"""Keep files that hold secrets out of a run, and put them back for the steps to see."""

import hashlib
import io
import tarfile
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from posixpath import normpath
from typing import IO

from spanmend.cases.archives import copy_members, naming_a_bad_source, write_archive
from spanmend.cases.case import Case, WithheldFile
from spanmend.errors import InputError
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.secret_files import find_secret_files, secrets_of
from spanmend.sandboxes.image_archive import is_a_saved_image, is_build_context
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.text import name_some, printable


def write_without_secrets(
    field: str, source: Path, known: Collection[str], target: IO[bytes]
) -> dict[WithheldFile, bytes]:
    """Writes a case's folder or tar file as a plain tar. Returns the files that it left out."""
    is_image = field.endswith(".image")
    # It has no name, so that not even a killed run leaves it behind.
    with tempfile.TemporaryFile(dir=Path(target.name).parent) as whole:
        write_archive(source, whole, owners=is_image)
        whole.seek(0)
        with tarfile.open(fileobj=whole) as archive:
            # A Dockerfile's `bin` or `opt` is its author's own, and is searched as start files are.
            is_a_system = is_image and not is_build_context(archive)
            is_whole = is_a_system and is_a_saved_image(archive)  # it is useless without a layer
            secret = set() if is_whole else find_secret_files(archive, known, is_image=is_a_system)
            with tarfile.open(fileobj=target, mode="w") as stored:
                copy_members(archive, (each for each in archive if each.name not in secret), stored)
            return dict(_read(field, archive, each) for each in archive if each.name in secret)


def supply(redactor: Redactor, case: Case, sources: Sequence[Path]) -> None:
    """Gives the redactor those withheld files that the folders or tar files hold unchanged, and
    the secrets in all that it has."""
    for source in sources:
        with naming_a_bad_source("secret_files", source):
            redactor.files |= _found_in(source, lacking(case, redactor))
    learn_from_files(redactor, case)


def learn_from_files(redactor: Redactor, case: Case) -> None:
    """Teaches the redactor the secrets in those of the case's withheld files that it has."""
    for number, file in enumerate(case.withheld_files, 1):
        content = redactor.files.get(file.sha256, b"")
        is_private = not file.mode & 0o044
        redactor.learn_from_file(number, secrets_of(file.path, content, is_private))


def lacking(case: Case, redactor: Redactor) -> list[WithheldFile]:
    return [file for file in case.withheld_files if file.sha256 not in redactor.files]


def ask_for(files: Sequence[WithheldFile]) -> str:
    names = name_some([file.path for file in files])
    why = "kept out of the run as secret or unsearchable"
    return f"{names}, {why}; --secret-files DIR names a folder with them"


@contextmanager
def with_its_files(case: Case, contents: Mapping[str, bytes]) -> Iterator[Case]:
    """The case, with paths to private copies of its tar files that hold the withheld files too."""
    if not (files := [file for file in case.withheld_files if file.sha256 in contents]):
        yield case
        return
    with scratch_folder() as folder:

        def completed(field: str, stored: Path) -> Path:
            if not (own := [file for file in files if file.field == field]):
                return stored
            with tarfile.open(folder / field, "w") as whole, tarfile.open(stored) as rest:
                # These go first, so that the folders' own entries then set their modes and times.
                for file in own:
                    member, content = tarfile.TarInfo(file.path), contents[file.sha256]
                    member.size, member.mode, member.mtime = len(content), file.mode, file.mtime
                    whole.addfile(member, io.BytesIO(content))
                copy_members(rest, rest, whole)
            return folder / field

        yield case.map_paths(completed)


def _read(
    field: str, archive: tarfile.TarFile, member: tarfile.TarInfo
) -> tuple[WithheldFile, bytes]:
    if printable(path := normpath(member.name)) != path:
        raise InputError(f"{field}: {printable(path)} holds a secret; give it a plainer name")
    content = file.read() if (file := archive.extractfile(member)) else b""
    digest = hashlib.sha256(content).hexdigest()
    described = WithheldFile(
        field=field, path=path, sha256=digest, mode=member.mode & 0o7777, mtime=member.mtime
    )
    return described, content


def _found_in(source: Path, wanted: Sequence[WithheldFile]) -> dict[str, bytes]:
    """A case cannot fish for a file this way, since it must know the file's digest."""
    paths = {file.path for file in wanted}
    if source.is_dir():
        inside = (source / path for path in paths if not path.startswith(("/", "../")))
        contents = [path.read_bytes() for path in inside if path.is_file()]
    else:
        with tarfile.open(source) as archive:
            files = (archive.extractfile(m) for m in archive if normpath(m.name) in paths)
            contents = [file.read() for file in files if file]
    by_digest = {hashlib.sha256(content).hexdigest(): content for content in contents}
    return {file.sha256: by_digest[file.sha256] for file in wanted if file.sha256 in by_digest}
