"""InterCode-Bash's results files: multi-turn, ReAct and plan-and-solve."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from spanmend.cases.actions import Command
from spanmend.cases.case import Case
from spanmend.environments.intercode.commands import TIMED_OUT
from spanmend.environments.intercode.spec import InterCodeSpec
from spanmend.errors import InputError
from spanmend.importers.documents import read_value
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import Recording, or_rejected

_FILE_SYSTEM = re.compile(r"nl2bash_(fs_[0-9]{1,9})\.json$")
_NO_CODE = re.compile(r"No (?i:bash) code|Error executing query: Your last `execute` action")
_REACT_KEEPS = 350


class _History(Part):
    actions: list[str]
    observations: list[str]
    rewards: list[float]
    valid_action: list[bool | None] = Field(default_factory=list)
    thoughts: list[Any] | None = None
    """Only ReAct has them."""


class _Summary(Part):
    max_reward: float


class _Task(Part):
    query: str
    gold: str | list[str] | None = None


class _Episode(_Task):
    environment: Literal["ic_bash"]
    dataset: str
    task_id: int = Field(ge=0)
    turn_history: _History
    summary: _Summary


_TASKS = TypeAdapter(list[_Task])


class InterCodeResults:
    def recognises(self, document: Any) -> bool:
        episodes = _episodes(document).values()
        return any(isinstance(each, dict) and "turn_history" in each for each in episodes)

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        tasks = cache(partial(_tasks, log.path.parent))
        for key, episode in _episodes(log.document).items():
            yield or_rejected(f"{log.where}, episode {key}", partial(_case, episode, log, tasks))


def _episodes(document: Any) -> dict[str, Any]:
    episodes = document.get("logs", document) if isinstance(document, dict) else None
    return episodes if isinstance(episodes, dict) else {}


def _case(document: Any, log: Log, tasks: Callable[[str], list[_Task]]) -> Case:
    episode = _Episode.model_validate(document)
    recording, failed_after = _recording(episode.turn_history)
    system = match[1] if (match := _FILE_SYSTEM.search(episode.dataset)) else None
    gold, number = episode.gold, episode.task_id
    if gold is None and system:
        # The tasks have been edited over time, and another task's gold would be a false verdict.
        listed = tasks(system)[number : number + 1]
        gold = next((task.gold for task in listed if task.query == episode.query), None)
    if gold is None:
        recording.warnings.append(
            f"it has no gold command, and so no verdict: no tasks/nl2bash_{system or 'fs_N'}.json "
            f"in or beside the results' folder has its query as task {number} (links are not read)"
        )
    spec = InterCodeSpec(
        files=_near(log.path.parent, f"start-state/{system}.tar.gz") if system else None,
        gold=";".join(gold) if isinstance(gold, list) else gold,
    )
    return recording.case(
        f"{log.name}-{number}",
        episode.query,
        spec,
        task_id=f"{system}-{number}" if system else None,
        outcome="passed" if episode.summary.max_reward >= 1 else "failed",
        failed_after=failed_after,
    )


def _recording(history: _History) -> tuple[Recording, tuple[int, ...]]:
    """Also gives the steps that were scored below 1. ReAct scores only at the end."""
    recording, failed_after = Recording(may_be_empty=True), []
    react = history.thoughts is not None
    # Plan-and-solve goes on after a success, and InterCode scores its best turn.
    successes = {turn for turn, reward in enumerate(history.rewards) if reward >= 1}
    scored = max(successes, default=len(history.actions))
    results = zip_longest(history.observations, history.valid_action)
    for turn, action in enumerate(history.actions):
        output, succeeded = next(results, (None, None))
        wrapped = re.search(r"execute\[(.*)\]", action, re.DOTALL) if react else None
        text = wrapped[1] if wrapped else action
        if text == "submit" or (text == "skip" and "not found" not in (output or "")):
            recording.leave_out(text, "did not run")
        elif output is None and text != "blocked":
            recording.leave_out("command", "has no result")
        elif output is None or _NO_CODE.match(output) or (react and not wrapped):
            recording.leave_out("reply without a command", "did not run")
        elif turn > scored:
            recording.leave_out("command after the success", "changes nothing")
        else:
            _add_step(recording, text, output, bool(succeeded), react=react)
            if not react and turn < len(history.rewards) and turn not in successes:
                failed_after.append(len(recording.steps))
    return recording, tuple(failed_after)


def _add_step(recording: Recording, text: str, output: str, succeeded: bool, react: bool) -> None:
    if output == TIMED_OUT and not succeeded:
        recording.ran(Command(text=text), timed_out=True)
    else:  # of a failure, the exit code was not recorded
        whole = not react or len(output) < _REACT_KEEPS
        recording.ran(Command(text=text), 0 if succeeded else None, output if whole else None)


def _near(folder: Path, name: str) -> Path | None:
    return next((path for path in (Path(name), Path("..", name)) if (folder / path).exists()), None)


def _tasks(folder: Path, system: str) -> list[_Task]:
    if (near := _near(folder, f"tasks/nl2bash_{system}.json")) is None:
        return []
    base = folder.resolve().parent if near.parts[0] == ".." else folder.resolve()
    path = base.joinpath(*near.parts[-2:])
    if path.resolve() != path or not path.is_file():  # a stranger's link may lead anywhere
        return []
    try:
        return _TASKS.validate_python(read_value(path))
    except ValidationError:
        raise InputError(f"{path}: should be a list of tasks, each with query and gold") from None
