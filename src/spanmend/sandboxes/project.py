"""What a sandbox may see of the user's project besides its files: its tools and its git history.

They are found in the project's folder and on the user's PATH, and nothing is run to find them. A
case can only ask for some of them.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from spanmend.errors import EnvironmentFailure
from spanmend.files import link_chain, outermost
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.text import name_some

_DEPTH = 4
"""Far enough for the packages of a monorepo."""
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_OF_THE_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/etc")


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        """Find the git repository that a folder lies in."""
        folder = folder.resolve()
        roots = (each for each in (folder, *folder.parents) if os.path.lexists(each / ".git"))
        return next(map(cls, roots), None)

    @classmethod
    def at(cls, folder: Path) -> Self:
        """Take the folder itself, if it lies in no repository."""
        return cls.around(folder) or cls(folder.resolve())

    @property
    def python(self) -> Path | None:
        """Find the interpreter of its own virtual environment, or else of the active one."""
        active = (Path(os.environ[name]) for name in _ACTIVE if os.environ.get(name))
        found = (
            each / "bin/python" for each in (*_listing(self.root), *active) if _is_pythons(each)
        )
        return next(filter(Path.exists, found), None)

    @cached_property
    def entries(self) -> list[Path]:
        """List its files and folders, the uppermost first, but nothing inside a tool's folder."""
        found: list[Path] = []
        folders = [self.root]
        for _ in range(_DEPTH):
            found += (level := [path for folder in folders for path in _listing(folder)])
            folders = [*filter(_is_a_plain_folder, level)]
        return found

    @cached_property
    def environments(self) -> list[Path]:
        """List its virtual environments and node_modules, in the order of their precedence."""
        active = [Path(os.environ[name]) for name in _ACTIVE if os.environ.get(name)]
        own = sorted(filter(is_an_environment, self.entries), key=lambda p: p not in active)
        # Poetry and conda keep theirs elsewhere.
        lacks_one = not any(map(_is_pythons, own)) and self._has("*.py", "pyproject.toml")
        return own + [path for path in active if _is_pythons(path) and lacks_one][:1]

    @cached_property
    def programs(self) -> list[Path]:
        """Find those on the user's PATH that its environments are used with."""
        names = ["node"] * self._has("package.json") + ["uv"] * self._has("uv.lock")
        return [Path(found).absolute() for name in names if (found := shutil.which(name))]

    @cached_property
    def tools(self) -> tuple[Path, ...]:
        """List the folders, files and links that its environments and programs need."""
        pythons = [path / "bin/python" for path in self.environments if _is_pythons(path)]
        homes = [
            Path(home)
            for path in self.environments
            for home in re.findall(r"(?m)^home *= *(/.*\S)", _text_of(path / "pyvenv.cfg"))
        ]
        links = [link for program in (*pythons, *self.programs) for link in link_chain(program)]
        folders = (*homes, *(link.parent for link in links))
        installations = [each.parent for each in folders if _is_an_installation(each.parent)]
        programs = [p for p in links if re.match(r"python|pypy|node|uv", p.name) and p.is_file()]
        whole = (*self.environments, *(part for each in installations for part in _parts(each)))
        wanted = (*programs, *whole, *(path.resolve() for path in whole))
        return outermost(filter(self._may_be_shown, (Path(os.path.normpath(e)) for e in wanted)))

    @property
    def folders_of_programs(self) -> list[Path]:
        """List what goes first on the steps' PATH."""
        own = (each / ("bin" if _is_pythons(each) else ".bin") for each in self.environments)
        folders = (*own, *(program.parent for program in self.programs))
        return [each for each in dict.fromkeys(folders) if not _is_the_systems(each)]

    @property
    def history(self) -> Path:
        """Give the folder of git's objects. A linked worktree shares that of the main one."""
        folder = self.root / ".git"
        if folder.is_file():
            folder = self.root / _text_of(folder).removeprefix("gitdir:").strip()
        return (folder / _text_of(folder / "commondir").strip() / "objects").resolve()

    def _has(self, *patterns: str) -> bool:
        return any(path.match(pattern) for pattern in patterns for path in self.entries)

    def _may_be_shown(self, path: Path) -> bool:
        """A link or a pyvenv.cfg, which the agent may have written, could name any folder."""
        private = (self.root, Path.home().resolve(), Path(tempfile.gettempdir()).resolve())
        is_too_wide = any(each.is_relative_to(path.resolve()) for each in private)
        return not (is_too_wide or _is_the_systems(path))


def with_project(options: SandboxOptions, folder: str, tools: Sequence[str]) -> SandboxOptions:
    """Add what a case asks for of the project in this folder, if that is the operator's project.

    Raises EnvironmentFailure if a tool is not granted. Steps can do without the history.
    """
    project = options.project and Project.around(options.project)
    granted, mounts = {*options.mounts}, options.mounts
    if project and project.root == Path(folder):
        granted.update(project.tools if tools else ())
        options = options.model_copy(update={"history": project.history})
    if lacking := [tool for tool in tools if Path(tool) not in granted]:
        raise EnvironmentFailure(
            f"it ran with {name_some(lacking)}, which a run does not store. Run this in {folder}, "
            "or name that as --project; --mount shows anything else"
        )
    shown = tuple(map(Path, tools))
    mounts = tuple(mount for mount in mounts if mount not in shown)
    return options.model_copy(update={"tools": shown, "mounts": mounts})


def _listing(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if path.name != ".git")
    return []


def _text_of(path: Path) -> str:
    return path.read_text(errors="replace") if os.path.isfile(path) else ""  # noqa: PTH113


def _is_a_plain_folder(path: Path) -> bool:
    is_a_folder = path.is_dir() and not path.is_symlink()
    return is_a_folder and not (os.path.lexists(path / ".git") or is_an_environment(path))


def is_an_environment(path: Path) -> bool:
    return path.is_dir() and (_is_pythons(path) or path.resolve().name == "node_modules")


def _is_pythons(folder: Path) -> bool:
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _is_an_installation(folder: Path) -> bool:
    marks = ("lib*/py*/os.py", "lib/node_modules", "include/node")
    return any(any(folder.glob(mark)) for mark in marks)


def _parts(installation: Path) -> Iterator[Path]:
    """A prefix such as ~/.local also holds the user's own data."""
    if installation.resolve() in (Path.home().resolve(), Path.home().resolve() / ".local"):
        yield from filter(Path.exists, (installation / "bin", installation / "lib"))
    else:
        yield installation


def _is_the_systems(path: Path) -> bool:
    return any(path.is_relative_to(each) for each in _OF_THE_SYSTEM)
