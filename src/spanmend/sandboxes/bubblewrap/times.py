"""Modification times as a state key has them.

A time that the clock gave differs on every replay, so only its place among the others counts. One
that a step chose, as with `touch -d` or `tar`, counts by its value too.
"""

import os
import struct
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

_BYTECODE = struct.Struct("<2x2sIII")
"""The end of its magic number, its flags, and its source's time and size."""
BYTECODE_HEADER = _BYTECODE.size
_WRITE_TO_RENAME = 500_000_000


class Times:
    def __init__(
        self, layer: Mapping[str, os.stat_result], born: int, now: int, clocked: frozenset[int]
    ) -> None:
        """The clock has run from `born` to `now`, in nanoseconds, and is known to have given the
        times in `clocked`."""
        self._layer = layer
        self._seconds = range(born // 10**9, now // 10**9 + 1)
        given = {each.st_mtime_ns for each in layer.values()}
        self._places = {time: place for place, time in enumerate(sorted(given))}
        fresh = {each.st_mtime_ns for each in layer.values() if _was_just_written(each)}
        self.clocked = (clocked & given) | fresh

    def portable(self, status: os.stat_result) -> tuple[int, int | None]:
        time = status.st_mtime_ns
        return self._places[time], None if time in self.clocked else time

    def is_recent(self, seconds: int) -> bool:
        return seconds in self._seconds

    def bytecode_header(self, header: bytes) -> object:
        """It holds its source's time, and what counts is which files it is up to date with."""
        if len(header) == _BYTECODE.size:
            mark, flags, seconds, size = _BYTECODE.unpack(header)
            if (mark, flags) == (b"\r\n", 0) and self.is_recent(seconds):
                return header[:8], size, self._by_time_and_size[seconds, size]
        return header

    @cached_property
    def _by_time_and_size(self) -> defaultdict[tuple[int, int], list[str]]:
        names = defaultdict(list)
        for name, status in self._layer.items():
            names[status.st_mtime_ns // 10**9, status.st_size].append(name)
        return names


def _was_just_written(status: os.stat_result) -> bool:
    """At its last change. A whole second was chosen, or cut off by tar or zip."""
    gap = status.st_ctime_ns - status.st_mtime_ns
    return 0 <= gap < _WRITE_TO_RENAME and status.st_mtime_ns % 10**9 != 0
