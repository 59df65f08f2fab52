"""The members of an Inspect .eval file, which is a zip."""

import json
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import zstandard

from spanmend.errors import InputError
from spanmend.importers.contents import MAX_FILE_BYTES, decode_text
from spanmend.importers.nesting import TOO_DEEP

HEADERS = ("header.json", "_journal/start.json")
"""A run that was cut short has only the second."""

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")
_SAMPLE = re.compile(r"samples/(.*_epoch_\d+)(?:/sample|/(events|attachments)/(\d{1,9}))?\.json")


def header(archive: ZipFile) -> Any:
    return _member(archive, next(name for name in HEADERS if name in archive.NameToInfo))


def samples(archive: ZipFile) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The name of each, and what reads it, so that only one is in memory at a time."""
    wholes: dict[str, str] = {}
    chunks: defaultdict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for name in archive.NameToInfo:
        if (match := _SAMPLE.fullmatch(name)) and match[2]:
            chunks[match[1]].append((int(match[3]), match[2], name))
        elif match:
            wholes[match[1]] = name
    for sample, name in wholes.items():
        yield sample, partial(_sample, archive, name, sorted(chunks[sample]))


def _sample(archive: ZipFile, name: str, chunks: list[tuple[int, str, str]]) -> Any:
    """A large sample may have its events and attachments in chunks of their own."""
    if sum(archive.getinfo(chunk).file_size for *_, chunk in chunks) > MAX_FILE_BYTES:
        raise InputError("the sample holds more than 1 GiB")
    sample = _member(archive, name)
    if not chunks or not isinstance(sample, dict):
        return sample
    parts: dict[str, list[Any]] = {"events": [], "attachments": []}
    for _, part, chunk in chunks:
        if not isinstance(items := _member(archive, chunk), list):
            raise InputError(f"{chunk}: should be a list")
        parts[part] += items
    attachments = {str(index): text for index, text in enumerate(parts["attachments"])}
    return {**sample, "events": parts["events"], "attachments": attachments}


def _member(archive: ZipFile, name: str) -> Any:
    try:
        return json.loads(decode_text(name, _content(archive, archive.getinfo(name))))
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}") from None
    except (
        BadZipFile,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
        struct.error,
        zlib.error,
        zstandard.ZstdError,
    ) as error:
        raise InputError(f"{name} cannot be read: {error}") from None


def _content(archive: ZipFile, member: ZipInfo) -> bytes:
    """Never more than the size that it declares, which was checked when the file was opened."""
    if member.compress_type in (ZIP_STORED, ZIP_DEFLATED):
        with archive.open(member) as file:
            return file.read(member.file_size)
    if member.compress_type != _ZSTANDARD or not archive.fp:
        raise ValueError("it is compressed in a way that Inspect does not use")
    # zipfile knows this method only from Python 3.14, and Inspect writes several frames.
    archive.fp.seek(member.header_offset)
    archive.fp.seek(sum(_LOCAL_HEADER.unpack(archive.fp.read(_LOCAL_HEADER.size))), 1)
    packed = archive.fp.read(min(member.compress_size, MAX_FILE_BYTES))
    with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as reader:
        content = reader.read(member.file_size)
    if zlib.crc32(content) != member.CRC:
        raise ValueError("its checksum is wrong")
    return content
