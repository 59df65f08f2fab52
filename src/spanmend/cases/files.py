"""Files as values: what a step wrote, and how a state differs from the start state."""

import stat
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class File:
    """A plain file, a link, a folder or a pipe. Two are equal if their modes and content are."""

    mode: int
    """As in `os.stat`, so it holds the kind too."""
    digest: str = ""
    """Of the content, or of what a link says. A folder has none."""
    size: int = 0
    mtime_ns: int | None = field(default=None, compare=False)
    """None stands for the time at which it is written."""
    owner: tuple[int, int] = field(default=(0, 0), compare=False)
    has_other_names: bool = field(default=False, compare=False)
    """A file state does not keep such hard links."""

    @property
    def is_plain(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


Files = Mapping[str, File | None]
"""By absolute path. None stands for a file that is not there."""
