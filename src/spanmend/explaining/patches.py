"""Changes as a patch in git's format, and back.

The patch is what is sealed, confirmed and re-executed. `git apply` takes it in the workdir, unless
it leads outside, or changes a folder itself, which git cannot express.
"""

import base64
import codecs
import hashlib
import os
import posixpath
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from spanmend.cases.files import File
from spanmend.environments.file_states import Workspace
from spanmend.explaining.changes import (
    Change,
    Changes,
    DoesNotFit,
    Mode,
    Region,
    WholeFile,
    by_path,
)
from spanmend.explaining.lines import Lines, lines_of, split_lines
from spanmend.explaining.regions import LARGEST_RESTORED

CONTEXT = 3
_NO_NEWLINE = b"\n\\ No newline at end of file\n"
_NOWHERE, _NO_BLOB = b"/dev/null", b"0" * 40
_LENGTHS = b" ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
"""A line of binary data begins with the letter that stands for its number of bytes."""
_NAME = re.compile(rb'diff --git (?:"a/((?:[^"\\]|\\.)*)"|a/(\S+)) ')
_MODE = re.compile(rb"^(new|new file|deleted file) mode ([0-7]{5,6})$", re.MULTILINE)
_HUNK = re.compile(rb"^@@ -(\d+),(\d+) \+\d+,\d+ @@\n", re.MULTILINE)


def write_patch(
    changes: Iterable[Change], before: Callable[[str], File | None], workspace: Workspace
) -> bytes:
    parts = []
    for path, own in by_path(changes).items():
        name, old = os.fsencode(posixpath.relpath(path, workspace.workdir)), before(path)
        if not isinstance(whole := own[0], WholeFile):
            assert old
            parts.append(_edit(name, old, own, workspace))
            continue
        parts += [_whole(name, old, None, workspace)] if old else []
        parts += [_whole(name, None, whole.file, workspace)] if whole.file else []
    return b"".join(parts)


def read_patch(patch: bytes, workspace: Workspace) -> Changes:
    """Read what `write_patch` wrote. Raises DoesNotFit for anything else."""
    try:
        parts = re.split(rb"^(?=diff --git )", patch, flags=re.MULTILINE)
        changes = [change for each in filter(None, parts) for change in _read(each, workspace)]
    except (ValueError, zlib.error) as error:
        raise DoesNotFit(f"the patch cannot be read: {error}") from None
    wholes = {each.path: each for each in changes if isinstance(each, WholeFile)}
    return (*wholes.values(), *(each for each in changes if not isinstance(each, WholeFile)))


def _named(side: bytes, name: bytes) -> bytes:
    escaped = re.sub(rb'[^!-~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], name)
    return b"%s/%s" % (side, name) if escaped == name else b'"%s/%s"' % (side, escaped)


def _heading(name: bytes) -> bytes:
    return b"diff --git %s %s\n" % (_named(b"a", name), _named(b"b", name))


def _mode(mode: int) -> bytes:
    return b"%06o" % (stat.S_IFLNK if stat.S_ISLNK(mode) else mode)


def _marked(sign: bytes, lines: Lines) -> bytes:
    return b"".join(sign + line + (b"" if line.endswith(b"\n") else _NO_NEWLINE) for line in lines)


def _edit(name: bytes, old: File, changes: Sequence[Change], workspace: Workspace) -> bytes:
    text = _heading(name)
    for mode in (each.mode for each in changes if isinstance(each, Mode)):
        text += b"old mode %s\nnew mode %s\n" % (_mode(old.mode), _mode(mode))
    if regions := [each for each in changes if isinstance(each, Region)]:
        text += b"--- %s\n+++ %s\n" % (_named(b"a", name), _named(b"b", name))
        text += b"".join(_hunks(lines_of(old, workspace) or (), regions))
    return text


def _hunks(lines: Lines, regions: Sequence[Region]) -> Iterator[bytes]:
    groups: list[list[Region]] = []
    for region in regions:
        if not groups or region.at - groups[-1][-1].old.stop > 2 * CONTEXT:
            groups.append([])
        groups[-1].append(region)
    shift = 0
    for group in groups:
        first = at = max(0, group[0].at - CONTEXT)
        last, body = min(len(lines), group[-1].old.stop + CONTEXT), b""
        for region in group:
            body += _marked(b" ", lines[at : region.at])
            body += _marked(b"-", region.removed) + _marked(b"+", region.added)
            at = region.old.stop
        growth = sum(len(each.added) - len(each.removed) for each in group)
        yield _range(first, last - first, first + shift, last - first + growth)
        yield body + _marked(b" ", lines[at:last])
        shift += growth


def _range(old_at: int, old: int, new_at: int, new: int) -> bytes:
    return b"@@ -%d,%d +%d,%d @@\n" % (old_at + bool(old), old, new_at + bool(new), new)


def _whole(name: bytes, old: File | None, new: File | None, workspace: Workspace) -> bytes:
    """Delete the old file, or create the new one."""
    file = old or new
    assert file
    text = _heading(name) + b"%s file mode %s\n" % (b"deleted" if old else b"new", _mode(file.mode))
    if not (content := workspace.content(file)):
        return text
    lines = lines_of(file, workspace) if file.is_plain else split_lines(content)
    if lines is None:
        blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest().encode()
        index = b"index %s..%s\n" % ((blob, _NO_BLOB) if old else (_NO_BLOB, blob))
        return text + index + _binary(b"" if old else content)
    if old:
        sides = b"--- %s\n+++ %s\n" % (_named(b"a", name), _NOWHERE)
        return text + sides + _range(0, len(lines), 0, 0) + _marked(b"-", lines)
    sides = b"--- %s\n+++ %s\n" % (_NOWHERE, _named(b"b", name))
    return text + sides + _range(0, 0, 0, len(lines)) + _marked(b"+", lines)


def _binary(content: bytes) -> bytes:
    packed, most = zlib.compress(content), len(_LENGTHS) - 1
    chunks = (packed[at : at + most] for at in range(0, len(packed), most))
    lines = (b"%c%s\n" % (_LENGTHS[len(each)], base64.b85encode(each, pad=True)) for each in chunks)
    return b"GIT binary patch\nliteral %d\n%s\n" % (len(content), b"".join(lines))


def _read(part: bytes, workspace: Workspace) -> Iterator[Change]:
    if not (named := _NAME.match(part)):
        raise ValueError("a part of it names no file")
    name = named[2] or codecs.decode(named[1], "unicode_escape").encode("latin-1")
    path = posixpath.normpath(posixpath.join(workspace.workdir, os.fsdecode(name)))
    heading, *hunks = _HUNK.split(part)
    regions = [
        region
        for line, count, body in zip(hunks[::3], hunks[1::3], hunks[2::3], strict=True)
        for region in _regions(path, int(line) - (count != b"0"), body)
    ]
    how, mode = found.groups() if (found := _MODE.search(heading)) else (b"", b"0")
    if how == b"deleted file":
        yield WholeFile(path, None)
    elif how == b"new file":
        content = _read_binary(heading) or b"".join(line for e in regions for line in e.added)
        yield WholeFile(path, _new_file(content, int(mode, 8), workspace))
    else:
        yield from regions
        yield from [Mode(path, int(mode, 8))] if how else []


def _new_file(content: bytes, mode: int, workspace: Workspace) -> File:
    if stat.S_ISDIR(mode) or stat.S_ISFIFO(mode):
        return File(mode)
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        raise ValueError(f"{mode:o} is the mode of no file")
    return workspace.new_file(content, mode | 0o777 if stat.S_ISLNK(mode) else mode)


def _regions(path: str, at: int, body: bytes) -> Iterator[Region]:
    lines: list[bytes] = []
    for line in split_lines(body):
        if line.startswith(b"\\") and lines:
            lines[-1] = lines[-1].removesuffix(b"\n")
        else:
            lines.append(line)
    for is_context, group in groupby(lines, key=lambda line: line.startswith(b" ")):
        run = [*group]
        removed, added = (tuple(e[1:] for e in run if e.startswith(sign)) for sign in (b"-", b"+"))
        if not is_context:
            yield Region(path, at, removed, added)
        at += len(run) if is_context else len(removed)


def _read_binary(heading: bytes) -> bytes:
    lines = heading.partition(b"\nGIT binary patch\n")[2].split()[2:]
    packed = b"".join(base64.b85decode(line[1:])[: _LENGTHS.index(line[0])] for line in lines)
    return zlib.decompressobj().decompress(packed, LARGEST_RESTORED)
