"""The history in a git pack, as gitformat-pack(5) lays it out. Git is not run on it."""

import zlib
from collections.abc import Iterator
from contextlib import suppress

_HEADER, _ID = 12, 20
_DELTA_BY_OFFSET, _DELTA_BY_ID = 6, 7
_CHUNK, _LARGEST_OBJECT, _MOST_KEPT = 4096, 8 * 1024**2, 512 * 1024**2
_CONTEXT = 200


def texts_in_pack(pack: bytes) -> Iterator[bytes]:
    """Each object that is stored whole, and what each delta adds with the text around that."""
    at, kept = _HEADER, 0
    by_offset: dict[int, bytes] = {}
    with suppress(zlib.error, IndexError):  # git could not read further either
        for _ in range(int.from_bytes(pack[8:_HEADER])):
            start, kind, at = at, pack[at] >> 4 & 7, _after_number(pack, at)
            base = None
            if kind == _DELTA_BY_OFFSET:
                back = -1
                for byte in pack[at : (at := _after_number(pack, at))]:
                    back = (back + 1) << 7 | byte & 0x7F
                base = by_offset.get(start - back)
            content, at = _inflated(pack, at + _ID * (kind == _DELTA_BY_ID))
            if base is not None:
                content, text = _applied(content, base)
                yield text
            else:
                yield content.replace(b"\0", b"\n") if kind >= _DELTA_BY_OFFSET else content
            if (kept := kept + len(content)) < _MOST_KEPT:
                by_offset[start] = content


def _inflated(pack: bytes, at: int) -> tuple[bytes, int]:
    """The data that begins there, and where it ends."""
    stream, content = zlib.decompressobj(), bytearray()
    while not stream.eof and (chunk := pack[at : at + _CHUNK]):
        more = stream.decompress(chunk)
        content += more if len(content) < _LARGEST_OBJECT else b""
        at += len(chunk) - len(stream.unused_data)
    return bytes(content), at


def _applied(delta: bytes, base: bytes) -> tuple[bytes, bytes]:
    """The object, and its new parts. A new value needs its old name beside it to be known."""
    at = _after_number(delta, _after_number(delta, 0))
    content, new = bytearray(), []
    while at < len(delta) and len(content) < _LARGEST_OBJECT:
        instruction, at = delta[at], at + 1
        if instruction < 0x80:
            new.append((max(0, len(content) - _CONTEXT), len(content) + instruction + _CONTEXT))
            content += delta[at : (at := at + instruction)]
            continue
        fields = bytearray(7)
        for place in (place for place in range(7) if instruction >> place & 1):
            fields[place], at = delta[at], at + 1
        offset, size = int.from_bytes(fields[:4], "little"), int.from_bytes(fields[4:], "little")
        content += base[offset : offset + (size or 0x10000)]
    parts = b"\n".join(content[start:end] for start, end in new)
    return bytes(content), min(parts, bytes(content), key=len)


def _after_number(data: bytes, at: int) -> int:
    """Each of a number's bytes but the last has its top bit set."""
    while data[at] & 0x80:
        at += 1
    return at + 1
