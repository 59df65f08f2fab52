"""The inputs that are sessions in the user's own project."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.importers.harnesses.session import Session
from spanmend.importers.inputs import Found
from spanmend.importers.overrides import Overrides
from spanmend.importers.protocol import Rejected
from spanmend.sandboxes.project import Project
from spanmend.sandboxes.scratch import scratch_folder
from spanmend.sessions.recovery import Terms, recover
from spanmend.sessions.stores import SessionLog, latest_sessions, stores
from spanmend.settings.flows import ExplainingSettings, ExplainSettings, RecordingSettings, Settings
from spanmend.text import count, without_home

_OR_NAME_ONE = "Name a case file, a log or a folder"


def project_of(settings: Settings) -> Project:
    if project := Project.around(Path(settings.project)):
        return project
    folder = Path(settings.project).resolve()
    raise InputError(f"no input, and {folder} is in no git repository. {_OR_NAME_ONE}")


def own_logs(settings: Settings) -> list[SessionLog]:
    """List the named logs that are to be replayed on the project. One that began in another folder
    is among them only if the user has named the project or its start."""
    if not isinstance(settings, RecordingSettings) or settings.files or settings.task:
        return []
    project = Project.around(Path(settings.project))
    is_named = settings.start or settings.project != "."
    logs = filter(None, map(SessionLog.at, map(Path, settings.inputs))) if project else ()
    return [log for log in logs if project and (is_named or log.began_in(project))]


def is_of_the_project(settings: Settings) -> bool:
    return _wants_the_latest(settings) or bool(own_logs(settings))


def _wants_the_latest(settings: Settings) -> bool:
    return isinstance(settings, ExplainSettings) and not settings.inputs


def read_sessions(
    settings: RecordingSettings, overrides: Overrides, apart: Collection[Path], *, may_run: bool
) -> Iterator[Found]:
    """With no input, those are the latest ones, as one case. Its files last until the next case."""
    logs, last = own_logs(settings), getattr(settings, "last", 0)
    if last and settings.inputs:
        raise InputError("--last would have no effect: it needs no input to be named")
    if not (logs or _wants_the_latest(settings)):
        if settings.start:
            needs = "a session of Claude Code or Codex, its repository, and no --files"
            raise InputError(f"--start would have no effect: it needs {needs}")
        return
    if settings.files or settings.task:
        raise InputError("--files and --task need a log to be named; `explain --list` shows them")
    project = project_of(settings)
    terms = Terms(
        project=project,
        options=settings.sandbox_options(),
        overrides=overrides,
        verify=settings.verify,
        start=settings.start,
        image=settings.image,
        workdir=settings.workdir,
        needs_a_check=isinstance(settings, ExplainingSettings),
        apart=apart,
    )
    for log in (*logs,) or (None,):
        where = str(log.path) if log else "the latest session"
        with scratch_folder() as folder:
            try:
                sessions = [log.read(project)] if log else _latest(project, last or 1)
                case = recover(sessions, terms, folder / "start.tar", may_run=may_run)
            except InputError as error:
                if len(settings.inputs) <= 1:
                    raise
                yield Rejected(where, str(error).removeprefix(f"{where}: "))
            else:
                yield where, case if log else _with_a_word_on_others(case, project, sessions)


def _with_a_word_on_others(case: Case, project: Project, taken: Sequence[Session]) -> Case:
    """A change that looks like the user's may be that of a session which ran at the same time."""
    if all(step.author == "agent" for step in case.steps):
        return case
    others = [each for _, each in latest_sessions(project, len(taken) + 1)[len(taken) :]]
    if not any(each.ended > min(own.began for own in taken) for each in others):
        return case
    note = f"Another session ran at the same time. --last {len(taken) + 1} takes its steps too."
    return case.model_copy(update={"notes": (*case.notes, note)})


def no_session(project: Project) -> InputError:
    places = " or ".join(without_home(str(each)) for each in stores())
    return InputError(
        f"no input, and {places} holds no session with steps in {project.root}. {_OR_NAME_ONE}"
    )


def _latest(project: Project, number: int) -> Sequence[Session]:
    if not (found := latest_sessions(project, number)):
        raise no_session(project)
    if len(found) < number:
        raise InputError(f"--last {number}: this project has only {count(len(found), 'session')}")
    return [session for _, session in found]
