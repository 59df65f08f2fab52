"""SWE-agent's .traj files."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from spanmend.cases.case import Case
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.benchmarks import swebench_runs
from spanmend.importers.harnesses.chat import Content, unpacked
from spanmend.importers.harnesses.container import shell_spec
from spanmend.importers.harnesses.swe_agent_tools import (
    SweAgentTools,
    SweAgentTurn,
    file_named,
    turn_shown,
    without_footer,
)
from spanmend.importers.harnesses.toolbox import text_of
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import Recording, or_rejected

_UPLOADED = re.compile(r"<uploaded_files>\n(/.*)\n</uploaded_files>")
_AROUND_THE_TASK = (("\nISSUE:\n", "\n\nINSTRUCTIONS:"), ("<pr_description>", "</pr_description>"))
_BEGINS = r"(?:^|[;&|{]|\b(?:then|do|else) )[ \t]*+"
_MOVES = re.compile(rf"{_BEGINS}cd\b", re.MULTILINE)
_KEEPS_STATE = re.compile(
    rf"{_BEGINS}(?:(?:export|source|\.|alias|set|unset|shopt|umask|ulimit|pushd|popd|declare|eval"
    r"|exec|trap|function|deactivate|wait|jobs|fg|(?:conda|mamba) (?:de)?activate|nvm)(?!\S)"
    r"|\w++=(?!\S{0,999}+ +[\w./])|\w++ ?\(\) *\{)|\$[?!]|kill %|\bcd -",
    re.MULTILINE,
)


def _unpacked(value: Any) -> Any:
    """Some versions write these objects as JSON text."""
    return unpacked(value) or {}


class _State(Part):
    open_file: str | None = None
    working_dir: str | None = None


class _Step(Part):
    action: Content
    observation: Content = ""
    state: Annotated[_State, BeforeValidator(_unpacked)] = _State()
    execution_time: float | None = None
    thought: Any = None

    def turn(self) -> SweAgentTurn:
        # A blocked command is in the trajectory all the same, with nothing filled in.
        refused = self.execution_time == 0 and not (self.observation or self.state.model_fields_set)
        open_file = file_named(self.state.open_file)
        return SweAgentTurn(
            self.action,
            self.observation,
            open_file,
            self.state.working_dir,
            refused,
            text_of(self.thought),
        )


class _Message(Part):
    role: str
    content: Content = ""
    action: str | None = None
    thought: Any = None
    tool_calls: Any = None
    is_demo: bool = False


class _Deployment(Part):
    image: str | None = None


class _Repository(Part):
    type: str | None = None
    repo_name: str | None = None
    base_commit: str | None = None


class _Env(Part):
    deployment: _Deployment = _Deployment()
    repo: _Repository | None = None
    post_startup_commands: tuple[str, ...] = ()


class _ToolSettings(Part):
    env_variables: dict[str, str | int | float] = Field(default_factory=dict)
    execution_timeout: float | None = None


class _Agent(Part):
    tools: _ToolSettings = _ToolSettings()


class _Problem(Part):
    id: str | None = None
    text: str | None = None


class _Config(Part):
    env: _Env = _Env()
    agent: _Agent = _Agent()
    problem_statement: _Problem = _Problem()


class _Info(Part):
    submission: str | None = None


class SweAgentRun(Part):
    trajectory: list[_Step] = Field(default_factory=list)
    history: list[_Message] = Field(default_factory=list)
    info: _Info = _Info()
    replay_config: Annotated[_Config, BeforeValidator(_unpacked)] = _Config()


class SweAgent:
    def recognises(self, document: Any) -> bool:
        match document:
            case {"trajectory": [{"action": _, "observation": _}, *_]} if "steps" not in document:
                return True
            case {"history": [{"role": _}, *_] as history}:
                acts = (isinstance(each, dict) and "action" in each for each in history)
                return "trajectory" in document or any(acts)
            case {"attempts": [{"trajectory": _, "history": _}, *_]}:
                return True
        return False

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        attempts = log.document.get("attempts")
        if not isinstance(attempts, list) or not attempts:
            yield _case(log, log.document)
            return
        # Each began afresh. A report is about the one that was chosen, which is repeated on top.
        for number, attempt in enumerate(attempts, 1):
            steps = attempt.get("trajectory") if isinstance(attempt, dict) else None
            chosen = steps == log.document.get("trajectory")
            build = partial(_case, log, attempt, "" if chosen else f"/attempt-{number}")
            yield or_rejected(f"{log.where}, attempt {number}", build)


def _case(log: Log, document: Any, attempt: str = "") -> Case:
    run = SweAgentRun.model_validate(document)
    history = [message for message in run.history if not message.is_demo]
    prompt = next((message.content for message in history if message.role == "user"), "")
    turns = [step.turn() for step in run.trajectory] or list(_turns(history))
    recording = Recording()
    problem = run.replay_config.problem_statement
    instance = problem.id or swebench_runs.instance_named(log.name)
    environment = record_turns(recording, turns, prompt, instance, run.replay_config)
    submission = run.info.submission or ""
    if submission.lstrip().partition("\n")[0].endswith("\r"):
        submission = submission.replace("\r\n", "\n")
    return recording.case(
        (instance or log.name) + attempt,
        problem.text or task_in(prompt),
        environment,
        task_id=instance,
        outcome=None if attempt else swebench_runs.reported_outcome(log, instance, recording),
        patch=swebench_runs.git_diff(submission),
    )


def record_turns(
    recording: Recording,
    turns: list[SweAgentTurn],
    prompt: str = "",
    instance: str | None = None,
    config: _Config | None = None,
) -> ShellSpec:
    """Records the turns' steps, and gives the environment that they need."""
    on_terminal = any("\r\n" in (turn.observation or "") for turn in turns)
    tools = SweAgentTools(recording, on_terminal)
    for turn in turns:
        tools.record(turn)
    return _environment(config or _Config(), instance, prompt, turns, tools)


def _turns(history: list[_Message]) -> Iterator[SweAgentTurn]:
    """From what the model was shown. It makes one call a turn, which the next message answers."""
    for message, reply in zip_longest(history, history[1:]):
        if message.role != "assistant":
            continue
        shown = reply.content if reply and reply.role != "assistant" else None
        if message.action is None and message.tool_calls:
            yield SweAgentTurn("call without its action", None, lost="cannot be replayed")
        else:
            yield turn_shown(message.action or "", shown, text_of(message.thought))


def task_in(prompt: str) -> str | None:
    for before, after in _AROUND_THE_TASK:
        if after in (rest := prompt.partition(before)[2]):
            return rest.rpartition(after)[0].strip()
    return without_footer(prompt)[0] or None


def _environment(
    config: _Config,
    instance: str | None,
    prompt: str,
    turns: list[SweAgentTurn],
    tools: SweAgentTools,
) -> ShellSpec:
    warn = tools.recording.warnings.append
    repository = config.env.repo or _Repository()
    # From version 1 a step's state is the one after it, so the first may have moved already.
    workdir = (
        without_footer(prompt)[2]
        or (repository.repo_name and f"/{repository.repo_name.lstrip('/')}")
        or next(iter(_UPLOADED.findall(prompt)), None)
        or next((turn.folder for turn in turns if turn.folder), None)
    )
    image = config.env.deployment.image
    if (
        not image
        and workdir == swebench_runs.WORKDIR
        and (image := swebench_runs.public_image(instance))
    ):
        warn(swebench_runs.IMAGE_ASSUMED)
    elif repository.type in ("github", "local"):
        warn("its repository was copied into the image; give --files")
    setup = config.env.post_startup_commands
    if any(map(_KEEPS_STATE.search, setup)):
        warn("what its start-up commands set in the shell does not reach the steps")
    settings = config.agent.tools
    return shell_spec(
        tools.recording,
        image,
        workdir,
        setup=setup,
        shell="persistent" if _needs_one_shell(tools.commands, turns, workdir) else "fresh",
        # It reads ~/.bashrc, where SWE-bench's images activate their environment.
        login=bool(image),
        env={name: str(value) for name, value in settings.env_variables.items()},
        **({"timeout": settings.execution_timeout} if settings.execution_timeout else {}),
    )


def _needs_one_shell(commands: list[str], turns: list[SweAgentTurn], workdir: str | None) -> bool:
    """All its commands ran in one, but few runs leave anything there."""
    folders = {turn.folder for turn in turns if turn.action and not turn.refused}
    stays = workdir is not None and folders == {workdir}
    return any(
        _KEEPS_STATE.search(each) or (not stays and _MOVES.search(each)) for each in commands
    )
