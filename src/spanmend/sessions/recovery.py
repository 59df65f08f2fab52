"""Make a case of a session in the user's project: its start state, its steps and its check."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spanmend.cases.actions import Command
from spanmend.cases.case import Case, Check, Step
from spanmend.environments.shell.environment import BASE_VARIABLES
from spanmend.errors import InputError
from spanmend.importers.harnesses.session import Session
from spanmend.importers.overrides import Overrides
from spanmend.sandboxes.choose import NO_TOOLS_IN_DOCKER, require_sandbox, uses_docker
from spanmend.sandboxes.project import Project
from spanmend.sandboxes.protocol import HOST_IMAGE, SandboxOptions
from spanmend.sessions import notes
from spanmend.sessions.commands import NOT_RUN, only_looks, runs_tests
from spanmend.sessions.history import find_start, git_setup, moves_by_the_user
from spanmend.sessions.ignored_files import without_ignored_files
from spanmend.sessions.joining import joined, moved
from spanmend.sessions.outside_steps import START, Change, in_order, start_files
from spanmend.sessions.placing import placed_by_the_tests
from spanmend.sessions.reconciling import Reconciliation
from spanmend.sessions.recorded_tests import disagreement
from spanmend.sessions.rehearsal import rehearsing
from spanmend.sessions.repository import Repository
from spanmend.sessions.sightings import Sightings
from spanmend.sessions.start_state import StartState
from spanmend.sessions.widest_tests import widest_test_run
from spanmend.sessions.working_tree import WorkingTree

_NO_TESTS = (
    "the session ran no tests with a runner that spanmend knows. Give the command that shows the "
    'failure, as in --verify "pytest -q"'
)
_OFFLINE = {
    "PIP_RETRIES": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}
"""Without these, installers wait for the network, or take the project's tools apart."""


@dataclass(frozen=True)
class Terms:
    """What the user's command line says."""

    project: Project
    options: SandboxOptions
    overrides: Overrides
    verify: str = ""
    start: str = ""
    image: str = ""
    workdir: str = ""
    needs_a_check: bool = False
    apart: Collection[Path] = ()
    """Folders that are no part of the project, though they may lie in it."""


def recover(sessions: Sequence[Session], terms: Terms, archive: Path, *, may_run: bool) -> Case:
    """The case's start files are written to `archive`. Unless it `may_run` steps in a sandbox,
    they are only a first guess. Raises InputError and EnvironmentFailure."""
    project, workdir = terms.project, os.path.normpath(terms.workdir or terms.project.root)
    session = joined([moved(each, workdir) for each in sessions])
    if not session.began:
        raise InputError(f"the log of {session.case.id} has no times; give its start as --files")
    repository = Repository(project.root)
    tree = WorkingTree(repository, [*project.environments, *terms.options.mounts, *terms.apart])
    found = find_start(repository, session, terms.start)
    tools = _tools(terms, workdir)
    inside = [each.removeprefix(f"{workdir}/") for each in tools if each.startswith(f"{workdir}/")]
    case = terms.overrides.for_a_log(session.case).with_environment(
        workdir=workdir,
        project=str(project.root),
        tools=tools,
        env=_variables(terms, tools, workdir),
        setup=(git_setup(repository, session, found.commit, inside),),
    )
    tests = None if terms.verify else widest_test_run(case.steps, workdir, tree.files)
    if tests:
        case = case.model_copy(update={"check": Check(command=tests.command)})
    elif terms.needs_a_check and not terms.verify:
        raise InputError(_NO_TESTS)
    case = terms.overrides.apply(case).with_environment(workdir=workdir)
    start = StartState(tree, found.commit, session.began)
    case = case.model_copy(update={"steps": (*without_ignored_files(case.steps, workdir, tree),)})
    of_files: Iterable[str] = ()
    if may_run:
        require_sandbox(terms.options)
        case, files = _reconciled(replace(session, case=case), workdir, tree, start, terms.options)
        of_files = notes.of_the_files(files.outputs, files.differing)
    told = (
        *notes.of_sessions(sessions),
        notes.of_the_start(repository, found, start.uncommitted()),
        notes.of_the_check(case, tests),
        notes.of_the_tools(tools, tree),
        *notes.of_the_steps(case),
        *of_files,
    )
    case = case.model_copy(update={"notes": tuple(filter(None, told))})
    return case.with_environment(files=start.write(archive))


def _tools(terms: Terms, workdir: str) -> tuple[str, ...]:
    """An image brings its own. Ignored files that the user mounts count as tools."""
    if terms.image not in ("", HOST_IMAGE):
        return ()
    if uses_docker(terms.options):
        raise InputError(NO_TOOLS_IN_DOCKER)
    if terms.project.environments and workdir != str(terms.project.root):
        raise InputError(
            "--workdir needs --image, since the project's tools work only in its folder"
        )
    mounts = (each for each in terms.options.mounts if each.is_relative_to(terms.project.root))
    return tuple(map(str, sorted({*terms.project.tools, *mounts})))


def _variables(terms: Terms, tools: Sequence[str], workdir: str) -> dict[str, str]:
    variables = {} if terms.options.allow_network else {**_OFFLINE}
    if terms.image not in ("", HOST_IMAGE):
        return variables
    mounts = terms.options.mounts
    # Of the user's own PATH, the folders in which the sandbox has something.
    own = map(Path, os.environ.get("PATH", "").split(os.pathsep))
    mounted = (e for e in own if any(e.is_relative_to(m) or e == m.parent for m in mounts))
    if folders := dict.fromkeys((*terms.project.folders_of_programs, *mounted)):
        variables["PATH"] = os.pathsep.join((*map(str, folders), BASE_VARIABLES["PATH"]))
    if Path(workdir).is_relative_to(Path.home()) and Path(workdir) != Path.home():
        variables["HOME"] = str(Path.home())
    return variables


def _reconciled(
    session: Session, workdir: str, tree: WorkingTree, start: StartState, options: SandboxOptions
) -> tuple[Case, Reconciliation]:
    """Give the case with all its steps and its end state.

    The steps are rehearsed again once one is taken out, or once the start state is better known.
    """
    seen = Sightings(session, workdir, tree, start)
    moves = dict(moves_by_the_user(tree.repository, session))
    old: list[Change] = []
    while True:
        with rehearsing(case := session.case, start, options) as rehearsal:
            (found := Reconciliation(session, seen, tree, start, rehearsal)).run(moves)
        if removers := {*rehearsal.removers.values()}:
            steps = tuple(_not_run(e) if n in removers else e for n, e in enumerate(case.steps))
            session = replace(session, case=case.model_copy(update={"steps": steps}))
        elif (
            found.differing and not old and (old := [e for e in found.changes if e.place == START])
        ):
            start.changed |= start_files(old)
        else:
            break

    def disagreements(changes: Sequence[Change], until: int) -> list[int]:
        start.changed |= start_files(changes)
        index, differing = 0, []
        with rehearsing(case, start, options) as again:
            for step in in_order(case.steps[:until], changes):
                if not only_looks(step.action) or runs_tests(step.action):
                    differing += [index] * len(disagreement(step, again.see(step.action)))
                index += step.author == "agent"
        return differing

    changes = placed_by_the_tests([*old, *found.changes], case.steps, disagreements)
    start.changed |= start_files(changes)
    files = (file for file in map(tree.file, found.compared) if not file.link)
    end_state = {
        e.path: e.digest for e in files if e != start.file(e.path) or e.path in found.differing
    }
    whole = {"steps": (*in_order(case.steps, changes),), "end_state": end_state}
    return case.model_copy(update=whole), found


def _not_run(step: Step) -> Step:
    text = re.sub("(?m)^", "# ", str(step.action))
    unrecorded = {"exit_code": None, "output": None, "timed_out": False}
    return step.model_copy(update={"action": Command(text=f"{NOT_RUN}\n{text}"), **unrecorded})
