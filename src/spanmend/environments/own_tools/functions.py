"""A guest of the bridge, whose tools are the public functions of one module.

It runs in the project's own Python, so it keeps to 3.9 and the standard library. It knows the
frameworks' tools by their attributes, and imports a framework only if the module has done so.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import importlib
import inspect
import json
import re
import sys
import textwrap
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from spanmend_bridge import serve  # type: ignore[import-not-found]

_CALL_ID = "replay"
_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    call: Callable[[dict[str, Any]], Any]


class Functions:
    def __init__(self, config: dict[str, Any]) -> None:
        self._config = config
        self._module = _imported(Path(config["module"]))
        self._judge = getattr(self._module, config["judge"], None)
        if not callable(self._judge):
            sys.exit(
                f"{config['module']} has no function {config['judge']}. Write one that returns "
                "whether the run succeeded, or name yours with --judge"
            )
        self._tools = {tool.name: tool for tool in self._found()}

    def tools(self) -> list[dict[str, Any]]:
        return [dict(zip(Tool._fields[:3], tool)) for tool in self._tools.values()]  # noqa: B905

    def step(self, action: dict[str, Any]) -> tuple[int, str]:
        if action["name"] not in self._tools:  # A toolset may offer it only after other calls.
            self._tools |= {tool.name: tool for tool in self._found()}
        if action["name"] not in self._tools:
            return 127, f"Error: {self._config['module']} has no tool {action['name']}"
        try:
            value = _awaited(self._tools[action["name"]].call(action["arguments"]))
        except Exception as error:
            return 1, f"Error: {type(error).__name__}: {error}"
        is_text = isinstance(value, str) or self._config["as_repr"]
        output = str(value) if is_text else json.dumps(value, default=_plain, ensure_ascii=False)
        return int(bool(re.match(self._config["refusal"], output))), output

    def judge(self) -> tuple[bool, str]:
        """A failed assertion is a verdict. Any other exception is a fault of the judge."""
        judge: Any = self._judge
        takes_one = bool(inspect.signature(judge).parameters)
        try:
            verdict = _awaited(judge(*[self._config["metadata"]] * takes_one))
        except AssertionError as failure:
            return False, str(failure)
        if verdict is None and _only_asserts(judge):
            return True, ""
        passed, *why = verdict if isinstance(verdict, (tuple, list)) and verdict else [verdict]
        if type(passed).__name__ not in ("bool", "bool_") or len(why) > 1:
            sys.exit(
                f"{self._config['judge']} should give a bool, or a bool and why: {verdict!r:.200}"
            )
        return bool(passed), "".join(str(each) for each in why if each is not None)

    def _found(self) -> Iterator[Tool]:
        """A tool may also stand in a list. A wrapped one wins over its bare function."""
        public = {
            n: v for n, v in vars(self._module).items() if n[0] != "_" and v is not self._judge
        }
        context = getattr(self._module, "context", getattr(self._module, "deps", None))
        for name, value in public.items():
            if inspect.isroutine(value) and _is_the_projects(value) and name != "main":
                yield _of_a_function(name, value, context)
        seen: set[int] = set()
        for value in public.values():
            for each in value if isinstance(value, (list, tuple)) else [value]:
                yield from _wrapped(each, context, seen)


def _only_asserts(function: Any) -> bool:
    """Of any other judge, None may mean that a branch forgot to return."""
    try:
        nodes = [*ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))))]
    except (OSError, TypeError, SyntaxError):
        return False
    returns = any(isinstance(each, ast.Return) and each.value for each in nodes)
    return not returns and any(isinstance(each, ast.Assert) for each in nodes)


def _awaited(value: Any) -> Any:
    return _loop().run_until_complete(value) if inspect.isawaitable(value) else value


@cache
def _loop() -> Any:
    """One loop serves all calls, since a connection may belong to the loop that opened it."""
    return _named("asyncio.new_event_loop")()


def _named(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def _imported(file: Path) -> Any:
    """Its own folder comes first on the path, unless that is a package."""
    root, names = file.absolute().parent, [file.stem]
    while (root / "__init__.py").exists() and root != Path.cwd():
        root, names = root.parent, [root.name, *names]
    sys.path[:0] = [str(root), str(Path.cwd()), str(Path.cwd() / "src")]
    sys.argv = [str(file)]
    return importlib.import_module(".".join(names).removesuffix(".__init__"))


def _is_the_projects(function: Any) -> bool:
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    file = getattr(module, "__file__", None)
    return bool(file) and Path(str(file)).absolute().is_relative_to(Path.cwd())


def _wrapped(value: Any, context: Any, seen: set[int]) -> Iterator[Tool]:
    """Find the tools that a framework's object is or holds. Agents may hand off in a circle."""
    if id(value) in seen:
        return
    seen.add(id(value))
    kinds = {f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in type(value).__mro__}
    if "agents.FunctionTool" in kinds:
        call = partial(_call_in_the_agents_sdk, value, context)
        yield Tool(value.name, value.description, value.params_json_schema, call)
    elif "agents.Agent" in kinds:
        for each in value.handoffs:
            yield _of_a_handoff(each, context)
        for each in (*value.tools, *value.handoffs):
            yield from _wrapped(each, context, seen)
    elif "langchain_core.BaseTool" in kinds:
        schema = value.tool_call_schema
        parameters = schema if isinstance(schema, dict) else schema.model_json_schema()
        call = partial(_call_in_langchain, value, context)
        yield Tool(value.name, value.description, parameters, call)
    elif "pydantic_ai.Tool" in kinds:
        yield from _of_a_toolset(_named("pydantic_ai.toolsets.FunctionToolset")([value]), context)
    elif "pydantic_ai.AbstractToolset" in kinds:
        yield from _of_a_toolset(value, context)
    elif "pydantic_ai.AbstractAgent" in kinds:
        for toolset in value.toolsets:
            yield from _of_a_toolset(toolset, context)


def _call_in_the_agents_sdk(tool: Any, context: Any, arguments: dict[str, Any]) -> Any:
    given = json.dumps(arguments)
    about = _named("agents.tool_context.ToolContext")(
        context=context, tool_name=tool.name, tool_call_id=_CALL_ID, tool_arguments=given
    )
    for guardrail in getattr(tool, "tool_input_guardrails", None) or ():
        data = _named("agents.ToolInputGuardrailData")(context=about, agent=None)
        if (ruling := _awaited(guardrail.run(data)).behavior)["type"] != "allow":
            return ruling.get("message") or "Error: a guardrail stopped the run"
    return tool.on_invoke_tool(about, given)


def _of_a_handoff(target: Any, context: Any) -> Tool:
    """The model hands off by a call, and the project may have a function that runs then."""
    handoff = target if hasattr(target, "on_invoke_handoff") else _named("agents.handoff")(target)

    def call(arguments: dict[str, Any]) -> Any:
        about = _named("agents.RunContextWrapper")(context)
        agent = _awaited(handoff.on_invoke_handoff(about, json.dumps(arguments)))
        return handoff.get_transfer_message(agent)

    return Tool(handoff.tool_name, handoff.tool_description, handoff.input_json_schema, call)


def _call_in_langchain(tool: Any, context: Any, arguments: dict[str, Any]) -> Any:
    """Given a whole call, a tool answers with the message that the model would get."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    for name, parameter in inspect.signature(function).parameters.items():
        if "ToolRuntime" in str(parameter.annotation):
            runtime = _named("langgraph.prebuilt.ToolRuntime")(
                state={},
                context=context,
                config={},
                stream_writer=lambda _: None,
                tool_call_id=_CALL_ID,
                store=None,
            )
            arguments = {**arguments, name: runtime}
    has_arun = type(tool)._arun is not _named("langchain_core.tools.BaseTool")._arun
    invoke = tool.ainvoke if getattr(tool, "coroutine", has_arun) else tool.invoke
    call = {"type": "tool_call", "id": _CALL_ID, "name": tool.name, "args": arguments}
    if not hasattr(message := _awaited(invoke(call)), "content"):
        sys.exit(f"{tool.name} changes the state of its graph, which a replay does not have")
    if message.status == "error":
        raise RuntimeError(message.content)
    blocks = message.content if isinstance(message.content, list) else []
    is_text = blocks and all(isinstance(each, dict) and "text" in each for each in blocks)
    return "\n".join(each["text"] for each in blocks) if is_text else message.content


def _of_a_toolset(toolset: Any, context: Any) -> Iterator[Tool]:
    """A toolset may rename or hide its tools. One that needs a server has none here."""
    run = _named("pydantic_ai.RunContext")(
        deps=context,
        model=_named("pydantic_ai.models.test.TestModel")(),
        usage=_named("pydantic_ai.usage.RunUsage")(),
        tool_call_id=_CALL_ID,
    )

    def call(name: str, tool: Any, arguments: dict[str, Any]) -> Any:
        about = dataclasses.replace(run, tool_name=name)
        valid = tool.args_validator.validate_json(json.dumps(arguments))
        if validator := getattr(tool, "args_validator_func", None):
            _awaited(validator(about, **valid))
        value = _awaited(toolset.call_tool(name, valid, about, tool))
        value = value.return_value if type(value).__name__ == "ToolReturn" else value
        return _named("pydantic_core.to_jsonable_python")(value, fallback=str)

    tools = {}
    with suppress(Exception):
        tools = _awaited(toolset.get_tools(run))
    for name, tool in tools.items():
        told = tool.tool_def
        yield Tool(
            name, told.description or "", told.parameters_json_schema, partial(call, name, tool)
        )


def _of_a_function(name: str, function: Any, context: Any) -> Tool:
    hints: dict[str, Any] = {}
    with suppress(Exception):
        hints = typing.get_type_hints(function)
    parameters = [*inspect.signature(function).parameters.values()]
    first = []
    if parameters and re.search("RunContext", str(parameters[0].annotation)):
        first, parameters = [SimpleNamespace(deps=context, context=context)], parameters[1:]
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    schema = {
        "type": "object",
        "properties": {each.name: _schema_of(hints.get(each.name)) for each in named},
        "required": [each.name for each in named if each.default is each.empty],
    }

    def call(arguments: dict[str, Any]) -> Any:
        built = {
            name: hints[name].model_validate(value)
            if hasattr(hints.get(name), "model_validate")
            else value
            for name, value in arguments.items()
        }
        return function(*first, **built)

    return Tool(name, inspect.getdoc(function) or "", schema, call)


def _schema_of(hint: Any) -> dict[str, Any]:
    if hasattr(hint, "model_json_schema"):
        return dict(hint.model_json_schema())
    if typing.get_origin(hint) is typing.Literal:
        return {"enum": [*typing.get_args(hint)]}
    kind = _TYPES.get(typing.get_origin(hint) or hint)
    return {"type": kind} if kind else {}


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (set, frozenset)):
        return [*value]
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


if __name__ == "__main__":
    serve(Functions)
