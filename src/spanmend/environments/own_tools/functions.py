"""A guest of the bridge, whose tools are the public functions of one module.

It runs in the project's own Python, so it keeps to 3.9 and the standard library. It knows the
frameworks' tools by their attributes, and imports a framework only if the module has done so.
"""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import json
import re
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from spanmend_bridge import serve  # type: ignore[import-not-found]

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
        self._config, self._loop = config, typing.cast(Any, None)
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
        if action["name"] not in self._tools:
            return 127, f"Error: {self._config['module']} has no tool {action['name']}"
        try:
            value = self._awaited(self._tools[action["name"]].call(action["arguments"]))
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
            verdict = self._awaited(judge(*[self._config["metadata"]] * takes_one))
        except AssertionError as failure:
            return False, str(failure)
        passed, *why = verdict if isinstance(verdict, (tuple, list)) and verdict else [verdict]
        if type(passed).__name__ not in ("bool", "bool_") or len(why) > 1:
            sys.exit(
                f"{self._config['judge']} should give a bool, or a bool and why: {verdict!r:.200}"
            )
        return bool(passed), "".join(str(each) for each in why if each is not None)

    def _awaited(self, value: Any) -> Any:
        """One loop serves all calls, since a connection may belong to the loop that opened it."""
        if not inspect.isawaitable(value):
            return value
        self._loop = self._loop or importlib.import_module("asyncio").new_event_loop()
        return self._loop.run_until_complete(value)

    def _found(self) -> Iterator[Tool]:
        """A tool may also stand in a list. A wrapped one wins over its bare function."""
        public = {
            n: v for n, v in vars(self._module).items() if n[0] != "_" and v is not self._judge
        }
        context = getattr(self._module, "context", getattr(self._module, "deps", None))
        for name, value in public.items():
            if inspect.isroutine(value) and _is_the_projects(value) and name != "main":
                yield _of_a_function(name, value, context)
        for value in public.values():
            for each in value if isinstance(value, (list, tuple)) else [value]:
                yield from _wrapped(each, context)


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


def _wrapped(tool: Any, context: Any) -> Iterator[Tool]:
    kinds = {f"{each.__module__.partition('.')[0]}.{each.__name__}" for each in type(tool).__mro__}
    if "agents.FunctionTool" in kinds:
        yield Tool(
            tool.name, tool.description, tool.params_json_schema, _of_the_agents_sdk(tool, context)
        )
    elif "langchain_core.BaseTool" in kinds:
        schema = tool.tool_call_schema
        parameters = schema if isinstance(schema, dict) else schema.model_json_schema()
        call = tool.ainvoke if getattr(tool, "coroutine", None) else tool.invoke
        yield Tool(tool.name, tool.description, parameters, call)
    elif "pydantic_ai.Tool" in kinds:
        schema = tool.function_schema
        about = SimpleNamespace(deps=context, retry=0)

        def validated(arguments: dict[str, Any]) -> Any:
            return schema.call(schema.validator.validate_python(arguments), about)

        yield Tool(tool.name, tool.description or "", schema.json_schema, validated)
    elif "pydantic_ai.Agent" in kinds or "pydantic_ai.FunctionToolset" in kinds:
        for toolset in getattr(tool, "toolsets", [tool]):
            for each in getattr(toolset, "tools", {}).values():
                yield from _wrapped(each, context)
    elif "agents.Agent" in kinds:
        for each in tool.tools:
            yield from _wrapped(each, context)


def _of_the_agents_sdk(tool: Any, context: Any) -> Callable[[dict[str, Any]], Any]:
    def call(arguments: dict[str, Any]) -> Any:
        kind = importlib.import_module("agents.tool_context").ToolContext
        given = json.dumps(arguments)
        about = kind(
            context=context, tool_name=tool.name, tool_call_id="replay", tool_arguments=given
        )
        return tool.on_invoke_tool(about, given)

    return call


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
    if isinstance(value, (set, frozenset)):
        return [*value]
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


if __name__ == "__main__":
    serve(Functions)
