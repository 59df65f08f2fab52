"""mini-swe-agent's trajectories, and NeMo Gym's rollouts of it."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from spanmend.cases.case import Case
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.benchmarks import swebench_runs
from spanmend.importers.harnesses.chat import Row, unpacked
from spanmend.importers.harnesses.container import shell_spec
from spanmend.importers.harnesses.mini_messages import SUBMITS, MiniMessage, record
from spanmend.importers.protocol import Log, Part
from spanmend.importers.recording import Recording, whole_text

_AROUND_THE_TASK = (
    ("<pr_description>\nConsider the following PR description:\n", "\n</pr_description>"),
    ("Please solve this issue: ", "\n\nYou can execute bash commands"),
    ("Your task: ", ". Please reply with a single shell command"),
)
_BASH = ("bash", "/bin/bash", "/usr/bin/bash")
_LOGIN = (["-lc"], ["-l", "-c"], ["--login", "-c"])


class _Environment(Row):
    image: str | None = None
    cwd: str | None = None
    env: dict[str, str | int | float] = Field(default_factory=dict)
    forward_env: list[str] = Field(default_factory=list)
    timeout: float | None = None
    interpreter: list[str] | None = Field(default=None, min_length=1)


class _Model(Part):
    model_name: str | None = None


class _Config(Row):
    model: _Model | None = None
    environment: _Environment | None = None
    environment_type: str = ""

    def interpreter(self) -> list[str]:
        if self.environment and self.environment.interpreter:
            return self.environment.interpreter
        # Before it could be chosen, only Docker's was a login shell.
        return ["bash", "-lc" if self.environment_type.endswith(".DockerEnvironment") else "-c"]


class _Info(Row):
    exit_status: str | None = None
    submission: str | None = None
    config: _Config = _Config()


class _Trajectory(Row):
    info: _Info = _Info()
    messages: Annotated[list[MiniMessage], BeforeValidator(unpacked)]
    instance_id: str | None = None
    reward: float | None = Field(default=None, validation_alias=AliasChoices("reward", "resolved"))


class _Request(Part):
    input: list[MiniMessage]


class _Response(Part):
    output: list[MiniMessage]
    model: str | None = None


class _Metadata(Part):
    model_patch: str | None = None


class _Rollout(Part):
    responses_create_params: _Request
    response: _Response
    instance_id: str | None = None
    reward: float | None = None
    metadata: _Metadata | None = None

    def trajectory(self) -> _Trajectory:
        return _Trajectory(
            info=_Info(
                submission=self.metadata.model_patch if self.metadata else None,
                config=_Config(model=_Model(model_name=self.response.model)),
            ),
            messages=[*self.responses_create_params.input, *self.response.output],
            instance_id=self.instance_id,
            reward=self.reward,
        )


class MiniSweAgent:
    def recognises(self, document: Any) -> bool:
        if not isinstance(document, dict):
            return _is_its_conversation(document)
        if isinstance(request := document.get("responses_create_params"), dict):
            return "mini_swe" in str(document.get("agent_ref")) or (
                "response" in document and _is_its_conversation(request.get("input"))
            )
        return str(document.get("trajectory_format")).startswith("mini-swe-agent") or (
            _is_its_conversation(unpacked(document.get("messages")))
        )

    def cases(self, log: Log) -> Iterator[Case]:
        document = {"messages": log.document} if isinstance(log.document, list) else log.document
        if "responses_create_params" in document:
            # Its sandbox trims outputs, moves stderr to their end, and adds words of its own.
            yield _case(log, _Rollout.model_validate(document).trajectory(), outputs=False)
        else:
            yield _case(log, _Trajectory.model_validate(document), outputs=True)


def _is_its_conversation(messages: Any) -> bool:
    if not isinstance(messages, list) or not messages:
        return False
    if not all(isinstance(each, dict) for each in messages) or "role" not in messages[0]:
        return False
    texts = (str(each.get("content")) for each in messages)
    return any(SUBMITS.search(text) or text.startswith("<returncode>") for text in texts)


def _case(log: Log, run: _Trajectory, *, outputs: bool) -> Case:
    program, *flags = interpreter = run.info.config.interpreter()
    is_bash = program in _BASH and flags in (["-c"], *_LOGIN)
    recording = record(
        run.messages,
        [] if is_bash else interpreter,
        submitted=run.info.exit_status == "Submitted",
        outputs=outputs,
    )
    instance = run.instance_id or swebench_runs.instance_named(log.name)
    if run.reward is None:
        outcome = swebench_runs.reported_outcome(log, instance, recording)
    else:
        outcome = "passed" if run.reward >= 1 else "failed"
    environment = _environment(run, instance, recording, login=is_bash and flags in _LOGIN)
    last = run.messages[-1].content if run.messages else None
    model = run.info.config.model.model_name if run.info.config.model else None
    return recording.case(
        instance or log.name,
        _task(run.messages),
        environment,
        task_id=instance,
        model=whole_text(model) if model else None,
        outcome=outcome,
        patch=swebench_runs.git_diff(run.info.submission or last),
    )


def _environment(
    run: _Trajectory, instance: str | None, recording: Recording, *, login: bool
) -> ShellSpec:
    if (given := run.info.config.environment) is None:
        if not (image := swebench_runs.public_image(instance)):
            return ShellSpec()
        recording.warnings.append(swebench_runs.IMAGE_ASSUMED)
        return ShellSpec(image=image, workdir=swebench_runs.WORKDIR, login=True)
    if forwarded := ", ".join(name for name in given.forward_env if name not in given.env):
        recording.warnings.append(f"the log lacks the values of the variables {forwarded}")
    env = {name: str(value) for name, value in given.env.items()}
    timeout = {"timeout": given.timeout} if given.timeout else {}
    return shell_spec(recording, given.image, given.cwd, env=env, login=login, **timeout)


def _task(messages: list[MiniMessage]) -> str | None:
    prompt = next((message.content for message in messages if message.role == "user"), "")
    for before, after in _AROUND_THE_TASK:
        if prompt.startswith(before) and after in prompt:
            return prompt.removeprefix(before).rpartition(after)[0].strip()
    return prompt or None
