"""A CodeTraceBench run as a case, with the turns that the data set counts as its steps."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

from pydantic import Field, TypeAdapter

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.importers.benchmarks import swebench_runs
from spanmend.importers.benchmarks.swebench_runs import IMAGE_ASSUMED
from spanmend.importers.harnesses import swe_agent
from spanmend.importers.harnesses.atif import Atif
from spanmend.importers.harnesses.atif_messages import calls_in
from spanmend.importers.harnesses.codetracebench_files import RunFiles, only_one
from spanmend.importers.harnesses.container import shell_spec
from spanmend.importers.harnesses.mini_messages import MiniMessage, record
from spanmend.importers.harnesses.mini_swe_agent import MiniSweAgent
from spanmend.importers.harnesses.openhands import environment_of
from spanmend.importers.harnesses.openhands_calls import is_event, read_events, read_messages
from spanmend.importers.harnesses.openhands_steps import OpenHandsTerminal
from spanmend.importers.harnesses.swe_agent_tools import SweAgentTools
from spanmend.importers.protocol import Log, Part
from spanmend.importers.recording import Recording


@dataclass(frozen=True)
class BenchmarkTurn:
    steps: Sequence[int]
    """The case's steps that it became."""
    mark: Hashable = None
    """The id, timestamp or episode by which a label's quotation of it is known."""


@dataclass(frozen=True)
class BenchmarkRun:
    case: Case
    turns: list[BenchmarkTurn]
    numbered: bool = True
    """Whether the data set is known to number these turns from 1, in this order."""


class _Docker(Part):
    base_image: str | None = None
    cwd: str | None = None


class _Info(Part):
    docker_config: _Docker | None = None


class _Mini(Part):
    info: _Info = _Info()
    messages: list[dict[str, Any]] = Field(default_factory=list)


class _Normalised(Part):
    action: str
    observation: str | None = None


class _Choice(Part):
    message: dict[str, Any]


class _Response(Part):
    choices: list[_Choice] = Field(default_factory=list)


class _Request(Part):
    messages: list[dict[str, Any]] = Field(default_factory=list)
    response: _Response | None = None


def read_run(
    files: RunFiles, normalised: RunFiles | None, log: Log, task_id: str | None
) -> BenchmarkRun:
    """`log` is the manifest. Raises InputError."""
    if name := files.only(r"[^/]*\.traj\.json"):
        return _mini(files.value(name), normalised, log, task_id)
    if name := files.only(r"[^/]*\.traj"):
        return _swe_agent(files.value(name), log)
    if events := _events(files):
        return _openhands(OpenHandsTerminal.of(read_events(events)), files, task_id, numbered=False)
    if requests := files.named(r"[^/]*-\d{9,}(?:\.\d+)?\.json"):
        return _openhands(_longest_request(files, requests), files, task_id, numbered=True)
    if replies := files.named(r"episode-\d{1,9}/response\.txt"):
        return _terminus(files, replies, log)
    if normalised:
        return _mini({}, normalised, log, task_id)
    raise InputError(
        "it holds no log of steps from mini-swe-agent, SWE-agent, OpenHands or Terminus, and a "
        "terminal's recording cannot be imported; take this row out of the manifest"
    )


def _mini(
    document: Any, normalised: RunFiles | None, log: Log, task_id: str | None
) -> BenchmarkRun:
    run = _Mini.model_validate(document)
    messages, task = run.messages, None
    if normalised and not any(each.get("role") == "assistant" for each in messages):
        messages, task = [*messages, *_as_messages(normalised)], normalised.text("task.md")
    document = {"instance_id": task_id, **document, "messages": messages}
    case = next(MiniSweAgent().cases(replace(log, document=document)))
    case = case.model_copy(update={"task": task.strip() if task else case.task})
    if (docker := run.info.docker_config) and docker.base_image:
        case = _in_container(case, docker, document)
    starts = [n for n, each in enumerate(messages) if each.get("role") == "assistant"]
    turns, steps = [], 0
    for start, end in pairwise([*starts, len(messages)]):
        turn = [MiniMessage.model_validate(each) for each in messages[start:end]]
        first, steps = (
            steps + 1,
            steps + len(record(turn, [], submitted=False, outputs=False).steps),
        )
        # A reply that has two commands, and so ran none, is counted. One in prose alone is not.
        if "```bash" in turn[0].content:
            turns.append(BenchmarkTurn(range(first, steps + 1), mark_of(messages[start])))
    return BenchmarkRun(case, turns if steps == len(case.steps) else [])


def _as_messages(normalised: RunFiles) -> list[dict[str, Any]]:
    """CodeTracer's steps.json, which keeps only the first command of a turn."""
    messages: list[dict[str, Any]] = []
    name = normalised.only(r"steps\.json")
    steps = TypeAdapter(list[_Normalised]).validate_python(normalised.value(name) if name else [])
    if not any("<returncode>" in (step.observation or "") for step in steps):
        raise InputError("its steps.json holds no steps of mini-swe-agent; put its own log there")
    for step in steps:
        turn: dict[str, Any] = {"role": "assistant", "content": step.action}
        if not step.action.lstrip().startswith(("THOUGHT:", "```bash")):
            turn |= {"content": "```bash\n\n```", "extra": {"actions": [{"command": step.action}]}}
        messages.append(turn)
        if step.observation is not None:
            messages.append({"role": "user", "content": step.observation})
    return messages


def _in_container(case: Case, docker: _Docker, document: dict[str, Any]) -> Case:
    notes = Recording()
    configured = (document["info"].get("config") or {}).get("environment") or {}
    spec = shell_spec(notes, docker.base_image, configured.get("cwd") or docker.cwd)
    warnings = [each for each in case.warnings if each != IMAGE_ASSUMED] + notes.warnings
    case = case.with_environment(image=spec.image, workdir=spec.workdir)
    return case.model_copy(update={"warnings": tuple(dict.fromkeys(warnings))})


def mark_of(turn: Any) -> Hashable:
    """An OpenHands event has an id, and a mini-swe-agent message a timestamp."""
    mark = turn.get("id", turn.get("timestamp")) if isinstance(turn, dict) else None
    return mark if isinstance(mark, int | float | str) else None


def _swe_agent(document: Any, log: Log) -> BenchmarkRun:
    trajectory = swe_agent.SweAgentRun.model_validate(document).trajectory
    document = {**document, "attempts": None}
    case = cast(Case, next(swe_agent.SweAgent().cases(replace(log, document=document))))
    tools = SweAgentTools(Recording(), on_terminal=False)
    turns = []
    for step in trajectory:
        first = len(tools.recording.steps) + 1
        tools.record(step.turn())
        turns.append(BenchmarkTurn(range(first, len(tools.recording.steps) + 1)))
    return BenchmarkRun(case, turns)


def _terminus(files: RunFiles, replies: list[str], log: Log) -> BenchmarkRun:
    """Its episodes, as Harbor would write them. An episode's screen is in the next one's prompt."""
    stem = only_one(name.rpartition("-")[0] for name in replies)
    numbers = sorted(int(name.rpartition("-")[2].partition("/")[0]) for name in replies)
    steps: list[dict[str, Any]] = [
        {"source": "user", "message": files.text(f"{stem}-0/prompt.txt")}
    ]
    typed = {}
    for number in numbers:
        reply = files.text(f"{stem}-{number}/response.txt")
        seen = {"results": [{"content": files.text(f"{stem}-{number + 1}/prompt.txt")}]}
        steps.append({"source": "agent", "message": reply, "observation": seen})
        keys = (call.text("keystrokes") for call in calls_in(reply, "terminus"))
        typed[number] = [each.strip() for each in keys if each is not None]
    case = next(
        Atif().cases(replace(log, document={"agent": {"name": "terminus"}, "steps": steps}))
    )
    # A label quotes a whole episode, so it names a step only where that had one command.
    ran = defaultdict(list)
    for step, action in enumerate(case.actions, 1):
        ran[str(action).strip()].append(step)
    sent = Counter(keys for episode in typed.values() for keys in episode)
    whole = {keys: iter(ran[keys]) for keys, count in sent.items() if len(ran[keys]) == count}
    turns = []
    for number, episode in typed.items():
        became = [next(whole[keys]) for keys in episode if keys in whole]
        if len(became) == len(episode) == 1:
            turns.append(BenchmarkTurn(became, f"episode-{number}"))
    return BenchmarkRun(case, turns, numbered=False)


def _events(files: RunFiles) -> list[Any]:
    if names := files.named(r"events/\d+\.json"):
        only_one(name.rpartition("/")[0] for name in names)
        return list(map(files.value, names))
    lists = {name: files.value(name) for name in files.named(r"sessions/[^/]*\.json")}
    logs = [
        name for name, each in lists.items() if isinstance(each, list) and any(map(is_event, each))
    ]
    return lists[name] if (name := only_one(logs)) else []


def _longest_request(files: RunFiles, names: list[str]) -> OpenHandsTerminal:
    """Each request to the model repeats the run so far. The data set counts the longest's calls."""
    longest, most, seen = _Request(), 0, set()
    for name in sorted(names, key=lambda name: name.rpartition("-")[2]):
        request = _Request.model_validate(files.value(name))
        ids = [call.id for call, _ in read_messages(request.messages).calls]
        seen.update(ids)
        if len(ids) >= most:
            longest, most = request, len(ids)
    reply = longest.response.choices[:1] if longest.response else []
    session = OpenHandsTerminal.of(
        read_messages([*longest.messages, *(each.message for each in reply)])
    )
    if others := len(seen - {call.id for call, _ in session.numbers}):
        session.recording.warnings.append(
            f"{others} calls are only in shorter requests, and were not read: "
            "the run's history was condensed, or it was started again"
        )
    del session.numbers[most:]
    return session


def _openhands(
    session: OpenHandsTerminal, files: RunFiles, task_id: str | None, *, numbered: bool
) -> BenchmarkRun:
    case = session.recording.case(
        "run",
        session.task,
        environment_of(session, task_id, session.task),
        patch=swebench_runs.git_diff(files.text(files.only(r"patch\.diff"))),
    )
    return BenchmarkRun(
        case, [BenchmarkTurn(steps, call.id) for call, steps in session.numbers], numbered
    )
