"""One ToolSandbox scenario. Runs in the sandbox, in ToolSandbox's own Python: 3.9 or later.

Its config is a ToolSandboxSpec. The steps are the agent's turns, and the user follows a script.
"""

from __future__ import annotations

import copy
import datetime
import json
import os
import time
import types
import zoneinfo
from collections.abc import Callable
from importlib import metadata
from typing import Any

from tool_sandbox import scenarios
from tool_sandbox.common import utils
from tool_sandbox.common.execution_context import (
    DatabaseNamespace,
    RoleType,
    get_current_context,
    set_current_context,
)
from tool_sandbox.common.message_conversion import Message
from tool_sandbox.common.tool_conversion import convert_to_openai_tools
from tool_sandbox.common.tool_discovery import ToolBackend
from tool_sandbox.roles import execution_environment
from tool_sandbox.roles.base_role import BaseRole
from tool_sandbox.tools import contact, messaging, reminder, utilities

AGENT, USER, CONSOLE = RoleType.AGENT, RoleType.USER, RoleType.EXECUTION_ENVIRONMENT
ENDED = "[The user ended the conversation.]"
MOST_PARALLEL = 6  # ToolSandbox runs every order of them

_FAMILIES = (
    scenarios.single_tool_call_scenarios,
    scenarios.multiple_tool_call_scenarios,
    scenarios.multiple_user_turn_scenarios,
    scenarios.insufficient_information_scenarios,
)
_EXTENSIONS = {family: family.get_extensions for family in _FAMILIES}
_RESPOND = execution_environment.respond_to_single_message

_RULES = """\
You are a phone's assistant. {system}

Each step is one call of a tool below, or one of these two:
- say, with the argument "text", speaks to the user, and gives their reply. The user ends the
  conversation at your message number {last}. Make that your last step: a later one fails the task.
- parallel, with the argument "calls", a list of objects with "name" and "arguments", makes
  independent calls at once.
Calling any other tool fails the task. A conversation holds {limit} messages, and a step takes two.

Tools:
{tools}"""


class TurnRefused(Exception):
    """A turn that ToolSandbox's runner would not have let happen."""


class RecordedAgent(BaseRole):  # type: ignore[misc]
    role_type = AGENT


class Chance:
    """Stands in for the clock and for uuid4, and gives each call what it drew in the recording.

    A call that is not in the recording takes the first free draw of its tool, so that later
    steps find the id that they know. Whichever it gets, ToolSandbox could have drawn the same.
    """

    def __init__(self, now: float, draws: list[dict[str, Any]]) -> None:
        self.now, self.draws, self.id = now, draws, ""
        self.calls: dict[str, tuple[str, Any]] = {}

    def install(self) -> None:
        class Stopped(datetime.datetime):
            @classmethod
            def now(cls, tz: Any = None) -> Any:
                return datetime.datetime.fromtimestamp(self.now, tz)

        clock = types.SimpleNamespace(**{**vars(datetime), "datetime": Stopped})
        for module in (*_FAMILIES, scenarios.base_scenarios, utils, messaging, reminder, utilities):
            module.datetime = clock
        for module in (contact, messaging, reminder):
            module.uuid4 = lambda: self.id
        execution_environment.respond_to_single_message = self._respond

    def _respond(self, console: Any, message: Any, role: Any) -> Any:
        if message.sender != AGENT:
            return _RESPOND(console, message, role)
        # Kept on the context, of which each order of parallel calls has a copy.
        taken = vars(get_current_context()).setdefault("draws_taken", set())
        tool, arguments = self.calls[message.openai_tool_call_id]
        free = [n for n, draw in enumerate(self.draws) if draw["tool"] == tool and n not in taken]
        same = [n for n in free if arguments.items() <= self.draws[n]["arguments"].items()]
        chosen = (same or free)[:1]
        draw = self.draws[chosen[0]] if chosen else {}
        self.now = draw.get("time") or self.now
        self.id = draw.get("id") or utils.deterministic_uuid(message.openai_tool_call_id)
        response = _RESPOND(console, message, role)
        if response.tool_call_exception is None:
            taken.update(chosen)
        return response


class ToolSandboxWorld:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self.replies = list(config["replies"])
        self.refusal = ""
        self.evaluation: Any = None
        _set_timezone(config["timezone"], config["now"])
        self.chance = Chance(config["now"], config["draws"])
        self.chance.install()
        self.scenario = _build(config["scenario"])
        context = copy.deepcopy(self.scenario.starting_context)
        set_current_context(context)
        _check_tools(config["scenario"], config["tools"])
        _set_timestamps(config["timestamps"])
        self.console = execution_environment.ExecutionEnvironment()
        for index, message in enumerate(RecordedAgent.get_messages()):
            if message.sender == RoleType.SYSTEM and message.recipient == CONSOLE:
                self.console.respond(ending_index=index)
        self.limit = context.max_sandbox_message_index + self.scenario.max_messages

    def step(self, action: dict[str, Any]) -> tuple[int, str]:
        self.evaluation = None
        try:
            if self.refusal or (ended := self._why_ended()):
                raise TurnRefused(self.refusal or f"a step came after {ended}")
            return self._turn(action)
        except TurnRefused as refusal:
            self.refusal = str(refusal)
            return 1, f"The run is void: {refusal}"

    def judge(self) -> tuple[bool, str]:
        if self.refusal:
            return False, self.refusal
        if self._evaluate().minefield_similarity:
            return False, "it did something that the scenario forbids (a minefield)"
        scores, threshold = self.milestones(), self.config["threshold"]
        short = [f"{n} is at {score:.2f}" for n, score in enumerate(scores, 1) if score < threshold]
        if short:
            return False, f"{len(scores)} milestones must reach {threshold}: {', '.join(short)}"
        return True, ""

    def progress(self) -> float:
        """Nothing mends a minefield or a void run, so they are at 0."""
        return 0.0 if self.refusal else float(self._evaluate().similarity)

    def over(self) -> bool:
        return bool(self.refusal or self._why_ended())

    def milestones(self) -> list[float]:
        return [score for _, score in self._evaluate().milestone_mapping.values()]

    def instructions(self) -> str:
        system = [each for each in RecordedAgent.get_messages() if each.sender == RoleType.SYSTEM]
        tools = convert_to_openai_tools(dict(sorted(RecordedAgent.get_available_tools().items())))
        return _RULES.format(
            system=" ".join(each.content for each in RecordedAgent.filter_messages(system)),
            last=len(self.config["replies"]) + 1,
            limit=self.scenario.max_messages,
            tools="\n".join(json.dumps(tool["function"]) for tool in tools),
        )

    def versions(self) -> dict[str, str]:
        return {name: metadata.version(name) for name in ("tool_sandbox", "polars")}

    def _evaluate(self) -> Any:
        if self.evaluation is None:
            context, scenario = get_current_context(), self.scenario
            self.evaluation = scenario.evaluation.evaluate(context, scenario.max_messages)
        return self.evaluation

    def _why_ended(self) -> str:
        """The condition of the loop in Scenario.play."""
        context = get_current_context()
        if not context.get_database(DatabaseNamespace.SANDBOX)["conversation_active"][-1]:
            return "the user had ended the conversation"
        if context.max_sandbox_message_index >= self.limit:
            return f"the limit of {self.scenario.max_messages} messages"
        return ""

    def _turn(self, action: dict[str, Any]) -> tuple[int, str]:
        if action.get("caller") == "user":
            raise TurnRefused("the user's turns are fixed, and no step may take one")
        arguments = action["arguments"]
        if action["name"] == "say":
            if list(arguments) != ["text"] or not isinstance(arguments["text"], str):
                raise TurnRefused("say takes one argument, text")
            return 0, self._say(arguments["text"])
        return self._call(_parallel(arguments) if action["name"] == "parallel" else [action])

    def _say(self, text: str) -> str:
        RecordedAgent.add_messages([Message(AGENT, USER, text)])
        if self._why_ended():
            return ""
        if self.replies:
            reply: str = self.replies.pop(0)
            RecordedAgent.add_messages([Message(USER, AGENT, reply)])
            return reply
        RecordedAgent.add_messages([Message(USER, CONSOLE, "print(repr(end_conversation()))")])
        if not self._why_ended():
            self.console.respond()
        return ENDED

    def _call(self, calls: list[dict[str, Any]]) -> tuple[int, str]:
        RecordedAgent.add_messages([self._message(call) for call in calls])
        if self._why_ended():
            return 0, ""
        self.console.respond()
        answers = RecordedAgent.get_messages()[-len(calls) :]
        failed = any(answer.tool_call_exception is not None for answer in answers)
        return int(failed), "\n".join(answer.content for answer in answers)

    def _message(self, call: dict[str, Any]) -> Any:
        """The console has every tool. As in ToolSandbox's agents, the names are checked here."""
        name, tools = call["name"], RecordedAgent.get_available_tools()
        if name not in tools:
            raise TurnRefused(f"the scenario has no tool {name!r}, only {', '.join(sorted(tools))}")
        id, tool = f"call_{len(self.chance.calls)}", tools[name].__name__
        arguments = call.get("arguments", {})
        self.chance.calls[id] = tool, arguments
        source = (
            f"{id}_parameters = {arguments!r}\n"
            f"{id}_response = {tool}(**{id}_parameters)\n"
            f"print(repr({id}_response))"
        )
        return Message(AGENT, CONSOLE, source, openai_tool_call_id=id, openai_function_name=name)


def _parallel(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    def is_call(call: Any) -> bool:
        return (
            isinstance(call, dict)
            and isinstance(call.get("name"), str)
            and isinstance(call.get("arguments", {}), dict)
        )

    calls = arguments.get("calls")
    if not (isinstance(calls, list) and calls and all(map(is_call, calls))):
        raise TurnRefused("parallel takes calls, a list of objects with name and arguments")
    if len(calls) > MOST_PARALLEL:
        raise TurnRefused(f"parallel takes at most {MOST_PARALLEL} calls")
    return calls


def _build(name: str) -> Any:
    """By ToolSandbox's own builder, shown only the base scenarios that `name` may derive from."""

    def narrowed(extensions: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda bases: [each for each in extensions(bases) if derives_from(each.name)]

    def derives_from(base: str) -> bool:
        rest = name.removeprefix(base)
        return rest == "" or rest.startswith(("_3_distraction", "_10_distraction", "_all_tools"))

    for family, extensions in _EXTENSIONS.items():
        family.get_extensions = narrowed(extensions)
    built = scenarios.named_scenarios(ToolBackend.DEFAULT)
    if name not in built:
        raise ValueError(f"this ToolSandbox has no scenario {name!r}")
    return built[name]


def _check_tools(scenario: str, recorded: list[str] | None) -> None:
    context = get_current_context()
    tools = {name: context.name_to_tool[name] for name in context.tool_allow_list}
    if online := sorted(name for name, tool in tools.items() if "rapid_api" in tool.__module__):
        raise ValueError(f"{scenario} allows tools that call RapidAPI: {', '.join(online)}")
    if recorded is not None and (odd := sorted(tools.keys() ^ set(recorded))):
        raise ValueError(
            f"the recorded run and this ToolSandbox's {scenario} differ in the tools "
            f"{', '.join(odd)}; is the log's folder named after its scenario?"
        )


def _set_timezone(name: str, now: float) -> None:
    os.environ["TZ"] = name
    time.tzset()
    if name == "UTC":
        return
    # The C library takes a zone that it cannot find for UTC, and says nothing.
    try:
        offset = datetime.datetime.fromtimestamp(now, zoneinfo.ZoneInfo(name)).utcoffset()
    except zoneinfo.ZoneInfoNotFoundError:
        offset = None
    if offset != datetime.timedelta(seconds=time.localtime(now).tm_gmtoff):
        raise ValueError(f"the sandbox knows no time zone {name}; install tzdata")


def _set_timestamps(recorded: dict[str, list[float]]) -> None:
    """Each start row read the clock anew, and searches print those readings in full."""
    tables = get_current_context()._dbs
    for place, times in recorded.items():
        table, _, column = place.partition(".")
        built = tables[table][column]
        if len(times) != built.count():
            raise ValueError(f"the recorded run and this ToolSandbox start with other {table} rows")
        tables[table] = tables[table].with_columns(
            built.clone().scatter(built.is_not_null().arg_true(), times)
        )


if __name__ == "__main__":
    from spanmend_bridge import serve  # type: ignore[import-not-found, unused-ignore]

    serve(ToolSandboxWorld)
