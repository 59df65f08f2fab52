"""The repository's history around a session: where it began, and how the user moved HEAD."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby, pairwise
from shlex import join

from spanmend.cases.actions import Command
from spanmend.cases.case import Step
from spanmend.errors import InputError
from spanmend.importers.harnesses.session import Session
from spanmend.sandboxes.protocol import HISTORY
from spanmend.sessions.joining import times_of
from spanmend.sessions.repository import Move, Repository

_USES_GIT = re.compile(r"\b(?:git|gh)\b")
_LEAVES_THE_FILES = ("commit", "reset")
# The project's objects are only borrowed. Where they are not shown, the files make a first commit.
_SET_UP = """type git >/dev/null || exit 0; set -e; mkdir -p "$HOME"
git config --global user.name spanmend; git config --global user.email spanmend@localhost
git config --global gc.auto 0; git init -q {format}
git symbolic-ref HEAD {branch} || :
mkdir -p .git/info; printf '%s\\n' {excluded} >> .git/info/exclude
"""
_BORROW = """[ ! -d {history} ] || echo {history} > .git/objects/info/alternates
if git cat-file -e {commit}; then
  {refs}; git update-ref HEAD {commit}; git read-tree HEAD; git update-index -q --refresh || :
else git add -A; git commit -qm 'The start state' --allow-empty; fi
"""


@dataclass(frozen=True)
class Start:
    commit: str | None
    """None if the repository had none yet."""
    source: str
    """Says how it is known."""


def find_start(repository: Repository, session: Session, given: str) -> Start:
    if given:
        if not (commit := repository.commit_named(given)):
            raise InputError(f"start: {given} names no commit of {repository.root}")
        return Start(commit, "--start names")
    is_an_id = re.fullmatch("[0-9a-f]{40,64}", session.commit)
    if is_an_id and (commit := repository.commit_named(session.commit)):
        return Start(commit, "the log names")
    if commit := repository.by_the_reflog("HEAD", session.began):
        return Start(commit, "the reflog gives")
    return Start(repository.by_the_dates("HEAD", session.began), "the commits' dates suggest")


def git_setup(
    repository: Repository, session: Session, commit: str | None, tools: Sequence[str]
) -> str:
    """Give the command that makes the workdir a repository, as that was at the session's start."""
    branch = session.branch if re.fullmatch(r"(?!HEAD$)[^\s\0]+", session.branch) else ""
    script = _SET_UP.format(
        format="--object-format=sha256" * (len(commit or "") == 64),
        branch=join([f"refs/heads/{branch or repository.branch() or 'main'}"]),
        excluded=join(f"/{tool}" for tool in tools) or "''",
    )
    if not commit:
        return script
    refs = [join(["git", "update-ref", *each]) for each in _refs_in_use(repository, session)]
    if shallow := repository.shallow_commits():
        refs.insert(0, f"printf '%s\\n' {join(shallow)} > .git/shallow")
    return script + _BORROW.format(history=HISTORY, commit=commit, refs="; ".join(refs) or ":")


def moves_by_the_user(repository: Repository, session: Session) -> Iterator[tuple[int, Step]]:
    """Give steps for the user's commits, checkouts and pulls, each with the number of the agent's
    steps before it. A commit changes no file, so it matters only to a later use of git."""
    moves, times = repository.moves("HEAD"), times_of(session)
    uses_git = [
        e.kind == "command" and bool(_USES_GIT.search(str(e))) for e in session.case.actions
    ]

    def place(move: Move) -> int:
        return bisect_left(times, move.time + 1)  # the reflog counts whole seconds

    def is_the_agents(move: Move) -> bool:
        return any(uses_git[bisect_left(times, move.time) : place(move) + 1])

    later = (b for a, b in pairwise(moves) if b.time > session.began and a.commit != b.commit)
    if moves and moves[0].time <= session.began:
        for at, group in groupby((each for each in later if not is_the_agents(each)), place):
            *_, last = own = [*group]
            command = f"git reset -q {last.commit}"
            if not all(each.why.startswith(_LEAVES_THE_FILES) for each in own):
                command = f"git reset -q --keep {last.commit} || git reset -q --hard {last.commit}"
            elif not any(uses_git[at:]):
                continue
            action = Command(text=f"# git {last.why}\n{command}")
            time = datetime.fromtimestamp(last.time, UTC)
            yield at, Step(action=action, exit_code=0, author="user", time=time)


def _refs_in_use(repository: Repository, session: Session) -> Iterator[tuple[str, str]]:
    """Give the branches and tags that the steps name, where those were there at the start."""
    commands = (str(each) for each in session.case.actions if each.kind == "command")
    words = {
        word
        for command in filter(_USES_GIT.search, commands)
        for word in re.findall(r"[\w/+@-]+(?:\.[\w/+@-]+)*", command)
    }
    for ref in (each for each in repository.refs() if each.split("/", 2)[2] in words):
        moves = repository.moves(ref)
        is_new = moves and moves[0].time > session.began and moves[0].why.startswith("branch: ")
        if ref.startswith("refs/tags/"):  # it has no reflog, and the agent may have made it
            commit = None if "tag" in words else repository.commit_named(ref)
        else:
            by_date = None if is_new else repository.by_the_dates(ref, session.began)
            commit = repository.by_the_reflog(ref, session.began) or by_date
        if commit:
            yield ref, commit
