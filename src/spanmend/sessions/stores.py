"""Find a project's sessions where Claude Code and Codex keep them, and read them."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from spanmend.errors import InputError, describe_invalid
from spanmend.importers.caps import with_capped_warnings
from spanmend.importers.documents import Document, read_documents, suffix_of
from spanmend.importers.files import EventLines
from spanmend.importers.harnesses import claude_code, codex
from spanmend.importers.harnesses.codex_rollouts import payload_of
from spanmend.importers.harnesses.session import Session
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Log
from spanmend.importers.recording import NoSteps
from spanmend.sandboxes.project import Project

_OPENING_LINES = 200
_LONGEST_NAME = 200
"""Claude Code cuts the name of a project's folder there, and adds a hash."""


@dataclass(frozen=True)
class SessionLog:
    path: Path
    folder: str
    """Where the session began, as the log says."""
    reader: Callable[[Log, str], Session]

    @classmethod
    def at(cls, path: Path) -> "SessionLog | None":
        """Give None for any other file, also for the log of a sub-agent."""
        if not (path.is_file() and suffix_of(path) in (".jsonl", ".ndjson")):
            return None
        with closing(read_documents(path)) as reads:
            opening = (e.value for e in islice(reads, _OPENING_LINES) if isinstance(e, Document))
            for line in map(fields_of, opening):
                is_codex = line.get("type") == "session_meta"
                fields = payload_of(line) if is_codex else line
                if line.get("isSidechain") or "subagent" in fields_of(fields.get("source")):
                    return None
                folder = text_of(fields.get("cwd"))
                if (
                    folder.startswith("/")
                    and "\0" not in folder
                    and (is_codex or "sessionId" in line)
                ):
                    return cls(path, folder, (codex if is_codex else claude_code).read_session)
        return None

    def began_in(self, project: Project) -> bool:
        """A worktree or a submodule inside a project is another project."""
        with suppress(OSError, RuntimeError):
            return Project.around(Path(self.folder)) == project
        return False

    def recorded_root(self, project: Project) -> str:
        """Give the path that the project had at the time. The session may have begun below it."""
        folder = PurePosixPath(self.folder)
        if self.began_in(project):
            depth = len(Path(folder).resolve().relative_to(project.root).parts)
            return str([folder, *folder.parents][depth])
        below = (
            e for e in reversed(folder.parents) if (project.root / folder.relative_to(e)).is_dir()
        )
        return str(next(below, folder))

    def read(self, project: Project) -> Session:
        """Raises InputError, which is NoSteps if the agent only talked."""
        if (lines := EventLines(self.path, read_documents(self.path))).rejected:
            raise InputError(str(lines.rejected))
        log = Log(lines.events, self.path, str(self.path))
        try:
            session = self.reader(log, self.recorded_root(project))
        except ValidationError as error:
            raise InputError(f"{self.path}: {describe_invalid(error)}") from None
        except NoSteps as error:
            raise NoSteps(f"{self.path}: {error}") from None
        return replace(session, case=with_capped_warnings(lines.added_to(session.case)))


def stores() -> tuple[Path, Path]:
    """Give Claude Code's folder and Codex's."""
    claude, of_codex = (
        Path(os.environ.get(variable) or Path.home() / default)
        for variable, default in (("CLAUDE_CONFIG_DIR", ".claude"), ("CODEX_HOME", ".codex"))
    )
    return claude / "projects", of_codex / "sessions"


def latest_sessions(project: Project, most: int) -> list[tuple[SessionLog, Session]]:
    """List the project's sessions that have steps, the latest first."""
    found: list[tuple[SessionLog, Session]] = []
    for path in sorted(_logs(project), key=os.path.getmtime, reverse=True):
        # A log is also written to when it is only opened, so its own time is just a bound.
        if len(found) >= most and path.stat().st_mtime < found[most - 1][1].ended:
            break
        if (log := SessionLog.at(path)) and log.began_in(project):
            with suppress(NoSteps):
                found.append((log, log.read(project)))
            found.sort(key=lambda each: -each[1].ended)
    return found[:most]


def _logs(project: Project) -> Iterator[Path]:
    of_claude, of_codex = stores()
    # It counts in UTF-16, so some characters become two dashes.
    name = re.sub("[^A-Za-z0-9]", lambda m: "-" * (1 + (m[0] > "\uffff")), str(project.root))
    paths = (
        *of_claude.glob(f"{name[:_LONGEST_NAME]}*/*.jsonl"),
        *of_codex.glob("*/*/*/rollout-*"),
    )
    return filter(Path.is_file, paths)
