"""Logs of scripted agents, made by really calling a module of tools."""

import json
from textwrap import dedent

from spanmend.settings.flows import ExplainSettings
from tests.helpers import ROOT, run

EXAMPLE = ROOT / "examples/own-tools"


def chat(calls, task="Do it.", **fields):
    """Each call is a tool's name, its arguments and its output."""
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": task}]
    for number, (name, arguments, output) in enumerate(calls, 1):
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return {"messages": [*messages, {"role": "assistant", "content": "Done."}], **fields}


def recorded(source, agent, *, before=""):
    """`agent` is Python that calls the tools. `before` changes their state, and is not logged."""
    tools, calls = {}, []
    exec(f"{dedent(source)}\n{before}", tools)

    def logged(name):
        def call(**arguments):
            try:
                value = tools[name](**arguments)
            except Exception as error:
                return calls.append((name, arguments, f"Error: {error}"))
            calls.append((name, arguments, value if isinstance(value, str) else json.dumps(value)))
            return value

        return call

    exec(dedent(agent), {name: logged(name) for name in tools if name[0] != "_"})
    return calls


def write_logs(folder, logs):
    (folder / "logs").mkdir(parents=True)
    for name, log in logs.items():
        document = log if isinstance(log, dict) else chat(log)
        (folder / f"logs/{name}.json").write_text(json.dumps(document))
    return folder / "logs"


def run_on(folder, source, logs, kind=ExplainSettings, inputs=(), **settings):
    """A log is a document, its calls, or an agent to record."""
    logs = {n: recorded(source, e) if isinstance(e, str) else e for n, e in logs.items()}
    written = write_logs(team := folder / "team", logs)
    (team / "tools.py").write_text(dedent(source))
    settings |= {"tools": str(team / "tools.py"), "project": str(team)}
    return run(kind, folder, *(inputs or [written]), **settings)


def results(made):
    return {folder.result().id: folder.result() for folder in made.case_folders()}


def causes(result):
    """Give each as its kind, its step and what each argument was and needed."""
    assert result.explanation, result.reason
    return [
        (each.kind, each.tool if each.kind == "missing" else each.steps[0], *_changed(each))
        for each in result.explanation.causes
    ]


def _changed(cause):
    return [(name, each.was, each.needed) for name, each in cause.arguments.items()]
