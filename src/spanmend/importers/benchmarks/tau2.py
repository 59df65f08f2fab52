"""tau2's results: one file, or results.json with simulations/*.json. Reading them needs no tau2."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, JsonValue, ValidationError

from spanmend.cases.actions import ToolCall, Turn
from spanmend.cases.case import Case, Step
from spanmend.environments.tau2.spec import Tau2Domain, Tau2Spec
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.documents import read_value
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import or_rejected

_Basis = Literal["DB", "ENV_ASSERTION", "NL_ASSERTION", "ACTION", "COMMUNICATE"]
_RESULTS, _SIMULATIONS = "results.json", "simulations"
_VOICE = "tau2's voice runs are not read: they record overlapping speech, and not turns"
_BANKING = (
    "tau2's banking_knowledge runs are not read: "
    "their tools may run shell commands and call other services, and would run in no sandbox"
)
_NEVER_RAN = "tau2 could not run this simulation (infrastructure_error)"


class _Call(Part):
    id: str = ""
    name: str
    arguments: dict[str, JsonValue]


class _Message(Part):
    role: Literal["system", "assistant", "user", "tool"]
    id: str | None = None
    content: str | None = None
    error: bool | None = None
    tool_calls: list[_Call] | None = None
    tool_messages: list["_Message"] | None = None


class _GoldAction(Part):
    name: str
    arguments: dict[str, JsonValue]


class _ActionCheck(Part):
    action: _GoldAction


class _Reward(Part):
    reward: float
    action_checks: list[_ActionCheck] | None = None
    info: dict[str, Any] | None = None

    def graded_actions(self) -> list[_GoldAction] | None:
        """The gold actions that the grader looked for; None if the file does not say."""
        if self.action_checks:
            return [check.action for check in self.action_checks]
        had_none = (self.info or {}).get("action") == {"note": "No actions to evaluate"}
        return [] if had_none else None


class _Simulation(Part):
    id: str = Field(min_length=1)
    task_id: str
    trial: int | None = None
    termination_reason: str
    reward_info: _Reward | None = None
    messages: list[_Message]


class _FunctionCall(Part):
    env_type: Literal["assistant", "user"]
    func_name: str
    arguments: dict[str, JsonValue]


class _Criteria(Part):
    actions: list[_GoldAction] | None = None
    env_assertions: list[_FunctionCall] | None = None
    communicate_info: list[str] | None = None
    nl_assertions: list[str] | None = None
    reward_basis: tuple[_Basis, ...] = ()


class _InitialState(Part):
    initialization_data: dict[str, Any] | None = None
    initialization_actions: list[_FunctionCall] | None = None
    message_history: list[_Message] | None = None


class _Scenario(Part):
    instructions: str | dict[str, str | None]


class _Task(Part):
    user_scenario: _Scenario
    initial_state: _InitialState | None = None
    evaluation_criteria: _Criteria | None = None


class Participant(Part):
    implementation: str
    llm: str | None = None


class _Domain(Part):
    domain_name: Literal[Tau2Domain, "banking_knowledge"]


class _Info(Part):
    agent_info: Participant
    user_info: Participant
    environment_info: _Domain
    audio_native_config: Any = None


class _Listed(Part):
    id: str


class _Results(Part):
    info: _Info
    tasks: list[dict[str, Any]]
    simulations: list[Any] = Field(default_factory=list)
    simulation_index: list[_Listed] | None = None


@dataclass(frozen=True)
class _Run:
    """What a run's simulations share."""

    info: _Info
    domain: Tau2Domain
    tasks: dict[str, dict[str, Any]]


class Tau2Results:
    def recognises(self, document: Any) -> bool:
        return isinstance(document, dict) and (
            "simulations" in document
            or {"info", "tasks"} <= document.keys()
            or _is_a_simulation(document)
        )

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        """A walk of a run's folder meets each simulation twice, through results.json and as a
        file. Both give the same case, and equal cases are kept once."""
        if _is_a_simulation(log.document):
            yield _case_of_simulation_file(log)
            return
        results = _Results.model_validate(log.document)
        run = _run_of(results)
        for number, simulation in enumerate(results.simulations, 1):
            yield or_rejected(f"{log.where}, simulation {number}", partial(_case, simulation, run))
        if not results.simulations:
            yield from _cases_in_folder(log, results.simulation_index or [], run)


def _is_a_simulation(document: dict[str, Any]) -> bool:
    return {"id", "task_id", "termination_reason"} <= document.keys()


def _is_voice(simulation: dict[str, Any]) -> bool:
    ticks = simulation.get("ticks")
    return bool(ticks) or (ticks is not None and simulation.get("messages") is None)


def _run_of(results: _Results) -> _Run:
    domain = results.info.environment_info.domain_name
    if domain == "banking_knowledge":
        raise InputError(_BANKING)
    if results.info.audio_native_config:
        raise InputError(_VOICE)
    return _Run(results.info, domain, {str(task.get("id")): task for task in results.tasks})


def _cases_in_folder(log: Log, index: list[_Listed], run: _Run) -> Iterator[Case | Rejected]:
    """The files say what there is. The index only shows what has been lost."""
    folder = log.path.parent
    files = sorted((folder / _SIMULATIONS).glob("[!.]*.json"))
    if not files and not index:
        raise InputError(f"simulations: there are none, in this file or in {_SIMULATIONS}/")
    for id in sorted({each.id for each in index} - {file.stem for file in files}):
        yield Rejected(log.where, f"simulation_index: {_SIMULATIONS}/{id}.json is missing")
    for file in files:
        try:
            document = _read_inside(folder, file)
        except InputError as error:
            yield Rejected(str(file), str(error).removeprefix(f"{file}: "))
        else:
            yield or_rejected(str(file), partial(_case, document, run))


def _case_of_simulation_file(log: Log) -> Case | Rejected:
    own_folder = log.path.parent
    folder = own_folder.parent if own_folder.name == _SIMULATIONS else own_folder / ".."
    file = folder / _RESULTS
    if not file.is_file():
        raise InputError(f"a tau2 simulation needs its run's tasks, and there is no {file}")
    status = file.stat()
    run = _run_in(file, (status.st_ino, status.st_size, status.st_mtime_ns))
    return (
        run
        if isinstance(run, Rejected)
        else or_rejected(log.where, partial(_case, log.document, run))
    )


@lru_cache(maxsize=1)
def _run_in(file: Path, version: tuple[int, ...]) -> _Run | Rejected:
    """Read results.json once for all its simulations, and again if its `version` has changed."""
    try:
        return _run_of(_Results.model_validate(_read_inside(file.parent, file)))
    except ValidationError as error:
        return Rejected(str(file), describe_invalid(error))
    except InputError as error:
        return Rejected(str(file), str(error).removeprefix(f"{file}: "))


def _read_inside(folder: Path, file: Path) -> Any:
    if not (file.is_file() and file.resolve().is_relative_to(folder.resolve())):
        raise InputError("it is no file, or a link that leads outside the run's folder")
    return read_value(file)


def _case(document: Any, run: _Run) -> Case:
    if isinstance(document, dict) and _is_voice(document):
        raise InputError(_VOICE)
    info, tasks = run.info, run.tasks
    simulation = _Simulation.model_validate(document)
    if simulation.task_id not in tasks:
        raise InputError(f"task_id: the file's tasks hold no task {simulation.task_id!r}")
    try:
        task = _Task.model_validate(tasks[simulation.task_id])
    except ValidationError as error:
        raise InputError(f"task {simulation.task_id!r}: {describe_invalid(error)}") from None
    instructions = task.user_scenario.instructions
    if isinstance(instructions, dict):
        instructions = "\n".join(f"{name}: {text}" for name, text in instructions.items() if text)
    reward = simulation.reward_info
    return Case(
        id=simulation.id,
        task=instructions,
        task_id=simulation.task_id,
        model=info.agent_info.llm,
        trial=simulation.trial,
        environment=Tau2Spec(
            domain=run.domain,
            solo="solo" in info.agent_info.implementation
            or info.user_info.implementation == "dummy_user",
            task=tasks[simulation.task_id],
            dialogue=tuple(_dialogue(simulation.messages)),
            termination=simulation.termination_reason,
        ),
        outcome=None if reward is None else "passed" if reward.reward >= 1 - 1e-6 else "failed",
        steps=tuple(_steps(simulation.messages)),
        excluded=_NEVER_RAN
        if simulation.termination_reason == "infrastructure_error"
        else _mismatch(simulation, task),
    )


def _dialogue(messages: list[_Message]) -> Iterator[Turn]:
    steps = 0
    for message in messages:
        if message.role == "tool":
            steps += len(message.tool_messages or [message])
        elif message.role != "system" and message.content:
            yield Turn(speaker=message.role, text=message.content, after=steps)


def _steps(messages: list[_Message]) -> Iterator[Step]:
    """Call ids repeat, so a reply answers the earliest waiting call that has its id.

    A last call with no reply never ran: the simulation ended first.
    """
    waiting: list[tuple[str, ToolCall]] = []
    parallel = None
    for number, message in enumerate(messages, 1):
        if message.role == "assistant" or message.role == "user":
            if waiting:
                raise InputError(
                    f"messages[{number}]: the reply to {waiting[0][1].name} is missing"
                )
            parallel = None
            waiting = [
                (call.id, ToolCall(name=call.name, arguments=call.arguments, caller=message.role))
                for call in message.tool_calls or []
            ]
        elif message.role == "tool":
            for reply in message.tool_messages or [message]:
                ids = [call_id for call_id, _ in waiting]
                if (reply.id or "") not in ids:
                    raise InputError(f"messages[{number}].id: no tool call awaits {reply.id!r}")
                _, call = waiting.pop(ids.index(reply.id or ""))
                exit_code = None if reply.error is None else int(reply.error)
                yield Step(
                    action=call, exit_code=exit_code, output=reply.content, parallel=parallel
                )
                parallel = True


def _mismatch(simulation: _Simulation, task: _Task) -> str | None:
    """A file's task ids can be wrong while every output still replays."""
    graded = simulation.reward_info.graded_actions() if simulation.reward_info else None
    gold = task.evaluation_criteria.actions if task.evaluation_criteria else None
    if graded is None or graded == (gold or []):
        return None
    return (
        f"the task does not match its grading: the simulation names task {simulation.task_id}, "
        "but was graded against other gold actions"
    )
