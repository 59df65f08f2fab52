"""The tau2 environment. A step is one tool call, the agent's or the user's."""

import copy
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

from pydantic import ValidationError

from spanmend.cases.actions import Action, Actions, Observation, ToolCall, Utterance, keys_of
from spanmend.cases.case import Case
from spanmend.environments.chat import Briefing
from spanmend.environments.protocol import Verdict
from spanmend.environments.tau2 import guards, library, records, versions
from spanmend.environments.tau2.dialogue import Tau2Dialogue, tools_of
from spanmend.environments.tau2.grading import Grader
from spanmend.environments.tau2.spec import Tau2Spec
from spanmend.environments.tau2.world import FrozenWorld, Tau2World, pristine, quiet, start_world
from spanmend.environments.tool_calls import BeyondCalls, Record
from spanmend.errors import EnvironmentFailure, describe_invalid


@cache
def _instructions(domain: str, solo: bool) -> str:
    env = pristine(domain, solo).thaw().env
    callers = ("assistant", env.tools), ("assistant" if solo else "user", env.user_tools)
    tools = (
        json.dumps({"caller": caller, **tool.openai_schema["function"]})
        for caller, toolkit in callers
        for tool in tools_of(toolkit)
    )
    return "\n".join((env.get_policy(), "\nThe tools:", *tools))


class Tau2Environment:
    fidelity = Tau2Spec.fidelity
    warnings: tuple[str, ...] = ()
    knows_writes = True

    def __init__(self, case: Case, spec: Tau2Spec) -> None:
        try:
            task = library.Task.model_validate(spec.task)
        except ValidationError as error:
            raise EnvironmentFailure(f"environment.task: {describe_invalid(error)}") from None
        guards.check_task(task)
        self._case = case
        self._spec = spec
        self._task = task
        self._grader = Grader(spec, task)
        self.ran_on: dict[str, str] = {}
        self.can_judge = not self._grader.needs_a_model
        gold = [action.name for action in self._grader.gold]
        versions.check_tools(spec.domain, case.steps, gold, self._tools.has_tool)

    def reference(self) -> Actions:
        """The case's own, or else the gold actions that are not reads."""
        world = self._start_world()
        return self._case.reference or tuple(
            ToolCall(
                name=gold.name,
                arguments=gold.arguments,
                caller=self._caller(gold.requestor),
            )
            for gold in self._grader.gold
            if not world.is_read(gold.name)
        )

    def instructions(self) -> str:
        return _instructions(self._spec.domain, self._spec.solo)

    def briefing(self) -> Briefing:
        """Ask tau2's own agent, which is given no model to call."""
        env, solo = self._start_world().env, self._spec.solo
        tools, policy = tools_of(env.tools) + tools_of(env.user_tools) * solo, env.get_policy()
        with _as_failure("brief its agent"):
            agent = (
                library.LLMSoloAgent(tools, policy, self._task)
                if solo
                else library.LLMAgent(tools, policy)
            )
        return Briefing(
            system_prompt=agent.system_prompt,
            tools=tuple(tool.openai_schema["function"] for tool in agent.tools),
            stop_tool=agent.STOP_FUNCTION_NAME if solo else None,
        )

    def dialogue(self) -> Tau2Dialogue:
        return Tau2Dialogue(self._spec, self._task, self._start_world().env)

    def beyond_repair(self) -> str | None:
        if self._grader.needs_a_model:
            return "the task is graded on assertions that a model judges, which is no check"
        if any(isinstance(action, Utterance) for action in self._case.actions):
            return None
        return self._grader.failure_in_dialogue

    def beyond_calls(self) -> BeyondCalls | None:
        if self._grader.needs_a_model or not self.beyond_repair():
            return None
        return "stopped_early" if self._grader.stopped_early else "not_said"

    def only_reads(self, action: Action) -> bool:
        return not isinstance(action, ToolCall) or self._tools.is_read(action.name)

    def record_named_by(self, call: ToolCall) -> str | None:
        return records.record_named_by(call.arguments)

    def start(self, *, confirming: bool = False) -> "LiveTau2":
        return LiveTau2(self._grader, self._start_world(), calls=[] if confirming else None)

    def close(self) -> None:
        """Nothing is held outside this process."""

    @cached_property
    def _tools(self) -> Tau2World:
        return self._start_world()

    def _caller(self, requestor: Literal["assistant", "user"]) -> Literal["assistant", "user"]:
        return "assistant" if self._spec.solo else requestor

    def _start_world(self) -> Tau2World:
        with _as_failure("build the start state"):
            return start_world(self._spec.domain, self._task, solo=self._spec.solo)


@dataclass
class LiveTau2:
    grader: Grader
    world: Tau2World
    matched: frozenset[int] = frozenset()
    said: tuple[Utterance, ...] = ()
    calls: list[tuple[Any, Any]] | None = None
    """Each call with its reply, kept only if tau2's own evaluators are to judge."""

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        if isinstance(action, Utterance):
            self.said += (action,)
            return Observation(exit_code=0, output="")
        if not isinstance(action, ToolCall):
            raise EnvironmentFailure(f"tau2 cannot run an action of kind {action.kind}")
        call = library.ToolCall(
            id="call", name=action.name, arguments=action.arguments, requestor=action.caller
        )
        guards.check_call(call)
        with (
            _as_failure(f"answer {action.name}"),
            self.world.changing(only_reading=self.world.is_read(action.name)) as env,
        ):
            reply = env.get_response(copy.deepcopy(call))  # a tool may keep or change its arguments
        self.matched |= self.grader.gold_matched_by(call)
        if self.calls is not None:
            self.calls.append((call, reply))
        return Observation(exit_code=int(reply.error), output=reply.content)

    def judge(self) -> Verdict:
        state = self.state_key()
        with _as_failure("grade the end state"):
            if self.calls is None:
                verdict = self.grader.judge(self.world, self.matched, self.said)
            else:
                verdict = self.grader.judge_by_tau2(self.calls, self.said)
        return verdict.model_copy(update={"state": state})

    def differences(self) -> None:
        return None

    def records(self) -> dict[str, Record]:
        with _as_failure("read the databases"), quiet():
            return dict(each for part in self.world.parts() for each in records.records_in(*part))

    def state_key(self) -> str:
        history = "".join((str(sorted(self.matched)), *keys_of(self.said)))
        return hashlib.sha256(self.world.state() + history.encode()).hexdigest()

    def snapshot(self) -> "Tau2Snapshot":
        return Tau2Snapshot(self.grader, self.world.freeze(), self.matched, self.said)

    def close(self) -> None:
        """Nothing is held outside this process."""


@dataclass(frozen=True)
class Tau2Snapshot:
    grader: Grader
    world: FrozenWorld
    matched: frozenset[int]
    said: tuple[Utterance, ...]

    @property
    def size(self) -> int:
        return len(self.world.toolkits)

    def fork(self) -> LiveTau2:
        return LiveTau2(self.grader, self.world.thaw(), self.matched, self.said)

    def close(self) -> None:
        """Nothing is held outside this process."""


@contextmanager
def _as_failure(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise EnvironmentFailure(f"tau2 could not {doing}: {error}") from error
