"""Archives that are given as input. A zip file may be a log, and others have to be unpacked."""

import re
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from spanmend.importers.contents import Content, require_in_proportion, require_small

_ZIP_MARK = b"PK\3\4"
_TAR_MARK = re.compile(rb".{257}ustar(?:  )?\0", re.DOTALL)
_TAR_NAME = re.compile(r"\.(?:tgz|tar(?:\.(?:gz|bz2|xz|zst))?)\Z", re.IGNORECASE)


def open_archive(path: Path, content: Content) -> ZipFile | None:
    """Gives None for a file that is no archive. Raises ValueError for one that can be no log."""
    if _TAR_NAME.search(path.name) or _TAR_MARK.match(head := content.head()):
        raise ValueError("it is a tar archive, such as a packed run; unpack it and give the folder")
    if not head.startswith(_ZIP_MARK):
        return None
    try:
        # The archive outlives `content`, so it needs a file or a copy of its own.
        in_place = path.is_file() and not content.packed
        archive = ZipFile(path if in_place else BytesIO(b"".join(content.chunks())))
    except (BadZipFile, NotImplementedError) as error:
        raise ValueError(f"not a whole zip file; it may be truncated ({error})") from None
    if _holds_a_run(archive.namelist()):
        raise ValueError("it is a zipped run; unpack it and give the folder")
    sizes = [member.file_size for member in archive.infolist()]
    require_small(max(sizes, default=0), content.stored_size)
    require_in_proportion(sum(sizes), content.stored_size)
    return archive


def _holds_a_run(names: list[str]) -> bool:
    """Tells whether some folder has both a run.json and `cases`."""
    paths = [f"/{name}" for name in names]
    runs = {path.removesuffix("/run.json") for path in paths if path.endswith("/run.json")}
    return any(path.rpartition("/cases/")[0] in runs for path in paths if "/cases/" in path)
