"""Modification times as a state key has them.

A time that the clock gave differs on every replay, so only its place among the others counts. One
that a step chose, as with `touch -d` or `tar`, counts as it is.
"""

import os
import struct
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

_BYTECODE = struct.Struct("<2x2sIII")
"""The end of its magic number, its flags, and its source's time and size."""
BYTECODE_HEADER = _BYTECODE.size


class Times:
    def __init__(self, layer: Mapping[str, os.stat_result], born: int, now: int) -> None:
        """The clock has run from `born` to `now`, in nanoseconds."""
        self._layer = layer
        self._seconds = range(born // 10**9, now // 10**9 + 1)
        # A whole second was chosen, or cut off by tar or zip. The clock all but never gives one.
        given = {each.st_mtime_ns for each in layer.values()}
        recent = sorted(time for time in given if born <= time <= now and time % 10**9)
        self._places = {time: f"#{place}" for place, time in enumerate(recent)}

    def portable(self, status: os.stat_result) -> int | str:
        return self._places.get(status.st_mtime_ns, status.st_mtime_ns)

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
