"""Ask git about the user's repository, without changing it.

The agent may have written its config, so only commands are used that run no filter and no hook.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from spanmend.errors import InputError

_GIT = "git -c core.fsmonitor=false -c log.showSignature=false -c protocol.allow=never"
_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_SUBMODULE = 0o160000


class Move(NamedTuple):
    """An entry of a reflog."""

    time: int
    commit: str
    why: str


class Blob(NamedTuple):
    repository: "Repository"
    mode: int
    id: str


@dataclass(frozen=True)
class Repository:
    root: Path

    def commit_named(self, name: str) -> str | None:
        found = self._git(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}", may_fail=True
        )
        return found.decode().strip() or None

    def subject(self, commit: str) -> str:
        return self._lines("log", "-1", "--format=%s", commit, "--")[0]

    def branch(self) -> str:
        found = self._git("symbolic-ref", "-q", "--short", "HEAD", may_fail=True)
        return found.decode(errors="replace").strip()

    def refs(self) -> list[str]:
        names = "--format=%(if)%(symref)%(then)%(else)%(refname)%(end)"
        return [
            *filter(
                None, self._lines("for-each-ref", names, "refs/heads", "refs/tags", "refs/remotes")
            )
        ]

    def moves(self, ref: str) -> list[Move]:
        """Give its reflog, the oldest entry first."""
        lines = self._lines(
            "log", "-g", "--date=unix", "--format=%H %gd %gs", ref, "--", may_fail=True
        )
        entries = filter(
            None, (re.fullmatch(r"(\w+) \S*@\{(\d+)\} ?(.*)", e) for e in reversed(lines))
        )
        return [Move(int(each[2]), each[1], each[3]) for each in entries]

    def by_the_reflog(self, ref: str, time: float) -> str | None:
        """Give the commit that a ref named at a time, if its reflog goes back so far."""
        return next((move.commit for move in reversed(self.moves(ref)) if move.time <= time), None)

    def by_the_dates(self, ref: str, time: float) -> str | None:
        """Give the last of its commits that was written by then. A rebase keeps authors' dates."""
        lines = self._lines("log", "--first-parent", "--format=%H %at", ref, "--", may_fail=True)
        dated = (line.partition(" ") for line in lines)
        return next((commit for commit, _, date in dated if int(date or 0) <= time), None)

    def files_at(self, commit: str) -> dict[str, Blob]:
        """Those of its submodules are among them."""
        files = {}
        for entry in self._names("ls-tree", "-r", "-z", commit):
            facts, _, path = entry.partition("\t")
            mode, _, id = facts.split()
            if int(mode, 8) != _SUBMODULE:
                files[path] = Blob(self, int(mode, 8), id)
            elif (inner := self._inner(path)) and inner.commit_named(id):
                files |= {f"{path}/{name}": blob for name, blob in inner.files_at(id).items()}
        return files

    def contents(self, ids: Sequence[str]) -> Iterator[bytes]:
        answer = BytesIO(self._git("cat-file", "--batch", stdin="".join(f"{id}\n" for id in ids)))
        for id in ids:
            if len(header := answer.readline().split()) < 3:
                raise InputError(f"{self.root} lacks the git object {id}; is it a partial clone?")
            yield answer.read(int(header[2]) + 1)[:-1]

    def working_files(self) -> dict[str, bool]:
        """List the paths that are not ignored, each with whether it is tracked."""
        files: dict[str, bool] = {}
        for entry in self._names(
            "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"
        ):
            tag, path = entry[0], entry[2:].removesuffix("/")
            if inner := self._inner(path):
                files |= {f"{path}/{name}": e for name, e in inner.working_files().items()}
            else:
                files[path] = tag != "?"
        return files

    def ignored_entries(self) -> list[str]:
        return self._names(
            "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )

    def ignored(self, paths: Collection[str]) -> set[str]:
        asked = "".join(f"./{path}\0" for path in paths)
        found = self._git("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, may_fail=True)
        return {path.removeprefix("./") for path in os.fsdecode(found).split("\0")[:-1]}

    def shallow_commits(self) -> list[str]:
        file = self.root / self._lines("rev-parse", "--git-path", "shallow")[0]
        return re.findall("(?m)^[0-9a-f]{40,64}$", file.read_text()) if file.is_file() else []

    def _inner(self, path: str) -> "Repository | None":
        is_one = os.path.lexists(f"{self.root}/{path}/.git") and not (self.root / path).is_symlink()
        return Repository(self.root / path) if is_one else None

    def _lines(self, *arguments: str, may_fail: bool = False) -> list[str]:
        return self._git(*arguments, may_fail=may_fail).decode(errors="replace").split("\n")[:-1]

    def _names(self, *arguments: str) -> list[str]:
        return os.fsdecode(self._git(*arguments)).split("\0")[:-1]

    def _git(self, *arguments: str, stdin: str = "", may_fail: bool = False) -> bytes:
        # Inside a hook, git's own variables name another index or repository.
        kept = {n: v for n, v in os.environ.items() if not re.match("GIT_(?!CONFIG)", n)}
        ran = subprocess.run(
            [*_GIT.split(), *arguments],
            cwd=self.root,
            env=kept | _READ_ONLY,
            input=os.fsencode(stdin),
            capture_output=True,
        )
        if ran.returncode and not may_fail:
            said = ran.stderr.decode(errors="replace").strip()
            raise InputError(f"git cannot read {self.root}: {said}")
        return ran.stdout
