"""The bytes and the text of a user's file, within the limits on its size."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

import zstandard

from spanmend.errors import InputError

MAX_FILE_BYTES = 1024**3
MAX_EXPANSION = 500
"""How many times its own size a packed file may unpack to. Logs reach a small part of that."""
ANY_EXPANSION_BYTES = 32 * 1024**2
"""A packed file that holds no more than this is read however small it is."""
NO_MEMORY = "there is not enough memory to read it; split it"
UNREADABLE = (OSError, EOFError, MemoryError, ValueError, zlib.error)
"""What reading a file can raise."""

_CHUNK_BYTES, _ZSTD_BYTES = 1024**2, 128
_ZSTD_MARK = b"\x28\xb5\x2f\xfd"
# UTF-16 without a byte-order mark is often valid UTF-8, in which every other character is NUL.
_EVERY_OTHER_NUL = re.compile(rb"\0?[^\0]\0[^\0]\0")


def require_small(size: int, stored_size: int) -> None:
    """Raises ValueError unless a file, or a member of an archive, may hold `size` bytes."""
    if size > MAX_FILE_BYTES:
        raise ValueError("it holds more than 1 GiB; split it")
    require_in_proportion(size, stored_size)


def require_in_proportion(size: int, stored_size: int) -> None:
    """Raises ValueError if `stored_size` bytes may not unpack to `size` bytes."""
    if size > max(ANY_EXPANSION_BYTES, MAX_EXPANSION * stored_size):
        raise ValueError(
            f"it unpacks to more than {MAX_EXPANSION} times its size; if you trust it, unpack it"
        )


@dataclass(frozen=True)
class Content:
    """An open file, unpacked if it was packed. Each method reads it from its start."""

    file: IO[bytes]
    stored_size: int
    packed: bool = False

    def head(self) -> bytes:
        """Gives enough of its start to tell what kind of file it is."""
        self.file.seek(0)
        return self.file.read(512)

    def chunks(self) -> Iterator[bytes]:
        """Raises ValueError once it has proved too large."""
        require_small(self.stored_size, self.stored_size)
        self.file.seek(0)
        while chunk := self.file.read(_CHUNK_BYTES):
            require_small(self.file.tell(), self.stored_size)
            yield chunk

    def require_text(self) -> None:
        """Raises ValueError if it is too large or is not UTF-8, and keeps none of it in memory.

        It may end in the middle of a character, as the log of a program that crashed does.
        """
        rest, start = b"", 0
        for chunk in self.chunks():
            _, used = _decode(rest := rest + chunk, start, whole=False)
            rest, start = rest[used:], start + used

    def text(self, *, whole: bool) -> str:
        """Gives all of it. Unless it has to be `whole`, half a character at its end is left out."""
        self.file.seek(0)
        return _decode(self.file.read(), whole=whole)[0].removeprefix("\ufeff")

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Gives the lines that are not blank, with their numbers."""
        self.file.seek(0)
        # Lines are split as bytes, since JSON text may hold U+2028 as it is.
        lines = (line for piece in self.file for line in piece.splitlines())
        # Files that were joined with `cat` keep their byte-order marks.
        bare = (line.removeprefix(codecs.BOM_UTF8) for line in lines)
        return ((number, line) for number, line in enumerate(bare, 1) if line.strip())


@contextmanager
def opened(path: Path) -> Iterator[Content]:
    """Opens a file or a pipe. A pipe is copied first, since content is read more than once."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not file.seekable():
            pipe, file = file, stack.enter_context(TemporaryFile())
            for chunk in iter(partial(pipe.read, _CHUNK_BYTES), b""):
                file.write(chunk)
                require_small(file.tell(), file.tell())
        content = Content(file, stored_size=file.seek(0, 2))
        if path.suffix.lower() == ".gz" or content.head().startswith(b"\x1f\x8b"):
            file.seek(0)
            unpacked = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
            content = Content(stack.enter_context(unpacked), content.stored_size, packed=True)
        elif content.head().startswith(_ZSTD_MARK) and not path.name.lower().endswith(".tar.zst"):
            copy = stack.enter_context(TemporaryFile())
            _unpack_zstd(content, copy)
            content = Content(copy, content.stored_size, packed=True)
        yield content


def _unpack_zstd(content: Content, copy: IO[bytes]) -> None:
    """It goes to a copy, since such a stream cannot be read a second time."""
    content.file.seek(0)
    frame, data = zstandard.ZstdDecompressor().decompressobj(), b""
    try:
        # A few bytes can stand for 128 KiB, so the size is checked after every few.
        while data := data or content.file.read(_ZSTD_BYTES):
            frame = zstandard.ZstdDecompressor().decompressobj() if frame.eof else frame
            copy.write(frame.decompress(data))
            require_small(copy.tell(), content.stored_size)
            data = frame.unused_data
    except zstandard.ZstdError as error:
        raise ValueError(f"not a whole zstd file ({error})") from None
    if not frame.eof:
        raise ValueError("not a whole zstd file; it may be truncated")


def read_text(path: Path) -> str:
    """Gives a UTF-8 file's text, with LF as its line ending. Raises InputError."""
    try:
        with opened(path) as content:
            content.require_text()
            return re.sub(r"\r\n?", "\n", content.text(whole=True))
    except UNREADABLE as error:
        raise InputError(f"{path}: {describe_unreadable(error)}") from None


def decode_text(name: str, content: bytes) -> str:
    """Gives UTF-8 as text, without a byte-order mark. Raises an InputError that has the name."""
    try:
        return _decode(content, whole=True)[0].removeprefix("\ufeff")
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _decode(content: bytes, start: int = 0, *, whole: bool) -> tuple[str, int]:
    """Gives the text and how many bytes it took. `start` is the content's place in its file."""
    if not start and _EVERY_OTHER_NUL.match(content):
        raise ValueError("not UTF-8 text (it has NUL bytes, as UTF-16 does); save it as UTF-8")
    try:
        return codecs.utf_8_decode(content, "strict", whole)
    except UnicodeDecodeError as error:
        at = start + error.start
        raise ValueError(f"not UTF-8 text (at byte {at}); save it as UTF-8") from None


def describe_unreadable(error: Exception) -> str:
    """Words one of the errors in `UNREADABLE` for the user."""
    if isinstance(error, MemoryError):
        return NO_MEMORY
    if isinstance(error, EOFError | zlib.error | gzip.BadGzipFile):
        return f"not a whole gzip file; it may be truncated ({error})"
    return (isinstance(error, OSError) and error.strerror) or str(error)
