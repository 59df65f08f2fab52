"""ToolSandbox's output folders. Reading them needs no ToolSandbox.

A case is made of trajectories/SCENARIO/execution_context.json and its entry in result_summary.json.
Each of the folder's JSON files leads to the same cases.
"""

import ast
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, Json, JsonValue, ValidationError

from spanmend.cases.actions import ToolCall
from spanmend.cases.case import Case, Step
from spanmend.environments.toolsandbox.spec import THRESHOLD, Draw, ToolSandboxSpec
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.benchmarks.toolsandbox_clock import Trace, timezone_of
from spanmend.importers.documents import read_within
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import or_rejected, whole_text

_CONTEXT = "execution_context.json"
_SYSTEM_PROMPT = "Don't make assumptions about what values to plug into functions."
_CALL = re.compile(r"(.{1,200}?)_parameters = (.+)\n\1_response = (\w+)\(\*\*\1_parameters\)\n.+")
# These two are as in the guest, which cannot be imported here.
_ENDED = "[The user ended the conversation.]"
_MOST_PARALLEL = 6
_NEWEST_MESSAGE_AGE = 62
"""Seconds, when the scenario is built."""
_RAPID_API = {
    "convert_currency",
    "search_lat_lon",
    "search_location_around_lat_lon",
    "search_stock",
    "search_weather_around_lat_lon",
}
_MAKE_IDS = ("add_contact", "add_reminder", "send_message_with_phone_number")
_Role = Literal["SYSTEM", "USER", "AGENT", "EXECUTION_ENVIRONMENT"]


class _Message(Part):
    sandbox_message_index: int
    sender: _Role | None
    """None in the row of nulls with which every table starts."""
    recipient: _Role | None
    content: str | None
    openai_function_name: str | None = None
    tool_call_exception: str | None = None
    tool_trace: list[Json[Trace]] | None = None
    visible_to: list[_Role] | None = None

    @property
    def route(self) -> tuple[_Role | None, _Role | None]:
        return self.sender, self.recipient

    @property
    def text(self) -> str:
        return whole_text(self.content or "")


class _Row(Part):
    sandbox_message_index: int
    message_id: str | None = None
    reminder_id: str | None = None
    creation_timestamp: float | None = None
    reminder_timestamp: float | None = None


class _Tables(Part):
    SANDBOX: list[_Message]
    MESSAGING: list[_Row]
    REMINDER: list[_Row]


class _Context(Part):
    tables: _Tables = Field(alias="_dbs")
    tool_allow_list: list[str]


class _Result(Part):
    name: str
    exception_type: str | None = None
    minefield_similarity: float
    milestone_mapping: dict[int, tuple[int, float]]

    @property
    def milestones(self) -> tuple[float, ...]:
        return tuple(score for _, (_, score) in sorted(self.milestone_mapping.items()))

    @property
    def outcome(self) -> Literal["passed", "failed"]:
        reached = all(score >= THRESHOLD for score in self.milestones)
        clean = not self.minefield_similarity and not self.exception_type
        return "passed" if reached and clean else "failed"


class _Summary(Part):
    per_scenario_results: list[_Result] = Field(min_length=1)


class _Unreplayable(Exception):
    pass


class ToolSandboxLog:
    def recognises(self, document: Any) -> bool:
        match document:
            case {"_dbs": _, "tool_allow_list": _} | {"per_scenario_results": _}:
                return True
            case [{"role": "system", "content": str(prompt)}, *_]:
                return prompt.startswith(_SYSTEM_PROMPT)
        return False

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        folder = log.path.parent.resolve()
        if isinstance(log.document, list):
            context = _context_in(folder, _CONTEXT)
            yield _case(folder.name, context, _result_for(folder))
        elif "_dbs" in log.document:
            yield _case(folder.name, log.document, _result_for(folder))
        else:
            for result in _Summary.model_validate(log.document).per_scenario_results:
                yield or_rejected(f"{log.where}, {result.name}", partial(_listed, folder, result))


def _listed(output: Path, result: _Result) -> Case:
    return _case(result.name, _context_in(output, f"trajectories/{result.name}/{_CONTEXT}"), result)


def _context_in(folder: Path, name: str) -> Any:
    if (document := read_within(folder, name)) is None:
        raise InputError(f"a replay needs {name} beside it, which is missing or cannot be read")
    return document


def _result_for(folder: Path) -> _Result | None:
    if folder.parent.name != "trajectories":
        return None
    if (document := read_within(folder.parents[1], "result_summary.json")) is None:
        return None
    try:
        results = _Summary.model_validate(document).per_scenario_results
    except ValidationError as error:
        raise InputError(f"its result_summary.json: {describe_invalid(error)}") from None
    return next((result for result in results if result.name == folder.name), None)


def _case(scenario: str, document: Any, result: _Result | None) -> Case:
    context = _Context.model_validate(document)
    opening, *dialogue = _dialogue(context.tables.SANDBOX)
    tools = sorted(set(context.tool_allow_list))
    timestamps = _start_timestamps(context.tables, opening.sandbox_message_index)
    draws = tuple(_draws(dialogue, context.tables))
    timezone = timezone_of([trace for each in dialogue for trace in each.tool_trace or ()])
    try:
        steps, problem = tuple(_steps(dialogue)), None
    except _Unreplayable as error:
        steps, problem = (), str(error)
    return Case(
        id=whole_text(scenario),
        task=opening.text,
        task_id=whole_text(scenario),
        environment=ToolSandboxSpec(
            scenario=scenario,
            replies=tuple(each.text for each in dialogue if each.route == ("USER", "AGENT")),
            tools=tuple(tools),
            now=max(timestamps["MESSAGING.creation_timestamp"]) + _NEWEST_MESSAGE_AGE,
            timezone=timezone or "UTC",
            timestamps=timestamps,
            draws=draws,
            milestones=result.milestones if result else None,
        ),
        outcome=result.outcome if result else None,
        steps=steps,
        excluded=_exclusion(tools, result) or problem,
        warnings=(
            *(["no result_summary.json gives its verdict"] if result is None else []),
            *(["no time zone fits its dates, so UTC is assumed"] if timezone is None else []),
        ),
    )


def _dialogue(rows: list[_Message]) -> list[_Message]:
    """From the user's opening message, which comes after the user simulator's examples."""
    messages = [row for row in rows if row.sender]
    for index, message in enumerate(messages):
        if message.sender == "USER" and message.visible_to != ["USER"]:
            return messages[index:]
    raise InputError("_dbs.SANDBOX: it holds no message from the user")


def _exclusion(tools: list[str], result: _Result | None) -> str | None:
    if online := sorted(_RAPID_API.intersection(tools)):
        return f"the scenario allows tools that call RapidAPI: {', '.join(online)}"
    if result and result.exception_type:
        return f"ToolSandbox ended with {whole_text(result.exception_type)}, and did not score it"
    return None


def _turns(dialogue: list[_Message]) -> list[list[_Message]]:
    return [list(messages) for _, messages in groupby(dialogue, lambda message: message.route)]


def _steps(dialogue: list[_Message]) -> Iterator[Step]:
    """A last turn may have no answer, if it reached the limit on messages."""
    turns = _turns(dialogue)
    for turn, answers in zip(turns, [*turns[1:], []], strict=False):
        output = "\n".join(answer.text for answer in answers)
        if turn[0].route == ("AGENT", "USER"):
            if len(turn) > 1:
                raise _Unreplayable("the agent spoke twice in one turn")
            ended = bool(answers) and answers[0].recipient == "EXECUTION_ENVIRONMENT"
            say = ToolCall(name="say", arguments={"text": turn[0].text})
            yield Step(action=say, exit_code=0, output=_ENDED if ended else output)
        elif turn[0].sender == "AGENT":
            failed = any(answer.tool_call_exception is not None for answer in answers)
            yield Step(action=_action(turn), exit_code=int(failed), output=output)


def _action(turn: list[_Message]) -> ToolCall:
    if len(turn) > _MOST_PARALLEL:
        raise _Unreplayable(
            f"it makes {len(turn)} calls at once, and {_MOST_PARALLEL} is the limit"
        )
    first, *others = map(_call, turn)
    if not others:
        return first
    calls: list[JsonValue] = [
        {"name": call.name, "arguments": call.arguments} for call in (first, *others)
    ]
    return ToolCall(name="parallel", arguments={"calls": calls})


def _call(message: _Message) -> ToolCall:
    """ToolSandbox's agents write each call as three lines of Python, which are read and not run."""
    try:
        if found := _CALL.fullmatch(message.text):
            name = message.openai_function_name or found[3]
            return ToolCall(name=name, arguments=ast.literal_eval(found[2]))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        pass
    raise _Unreplayable(
        f"message {message.sandbox_message_index} is Python other than a call with JSON arguments"
    )


def _start_timestamps(tables: _Tables, opening: int) -> dict[Any, tuple[float, ...]]:
    def column(table: str, name: str) -> tuple[float, ...]:
        rows = (row for row in getattr(tables, table) if row.sandbox_message_index <= opening)
        if not (times := tuple(filter(None, (getattr(row, name) for row in rows)))):
            raise InputError(f"_dbs.{table}: the rows with which every scenario starts are missing")
        return times

    return {
        "MESSAGING.creation_timestamp": column("MESSAGING", "creation_timestamp"),
        "REMINDER.creation_timestamp": column("REMINDER", "creation_timestamp"),
        "REMINDER.reminder_timestamp": column("REMINDER", "reminder_timestamp"),
    }


def _draws(dialogue: list[_Message], tables: _Tables) -> Iterator[Draw]:
    written = {
        (row.sandbox_message_index, row.message_id or row.reminder_id): row.creation_timestamp
        for row in (*tables.MESSAGING, *tables.REMINDER)
    }
    for turn in _turns(dialogue):
        at = turn[0].sandbox_message_index  # the changes of parallel calls all carry this index
        for trace in (trace for answer in turn for trace in answer.tool_trace or ()):
            draw = partial(Draw, tool=trace.tool_name, arguments=trace.arguments)
            if trace.tool_name == "get_current_timestamp":
                yield draw(time=trace.result)
            elif trace.tool_name == "modify_reminder":
                yield draw(time=written.get((at, str(trace.arguments.get("reminder_id")))))
            elif trace.tool_name in _MAKE_IDS:
                yield draw(id=trace.result, time=written.get((at, str(trace.result))))
