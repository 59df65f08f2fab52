"""Lines of Codex's rollouts, in the shapes that versions 0.146 and 0.177 write."""

import json
from datetime import UTC, datetime

from tests.importers.reading import read


def item(kind, wrapper="response_item", **payload):
    return {"type": wrapper, "payload": {"type": kind, **payload}}


def call(name, output, **arguments):
    return [
        item("function_call", name=name, call_id="1", arguments=json.dumps(arguments)),
        item("function_call_output", call_id="1", output=output),
    ]


def exited(code, output=""):
    return f"Exit code: {code}\nWall time: 0 seconds\nOutput:\n{output}"


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def imported(folder, *lines):
    (case,) = read(folder, list(lines), "log.jsonl")
    return case


def at(seconds, *lines):
    time = datetime.fromtimestamp(1_800_000_000 + seconds, UTC).isoformat()
    return [{**line, "timestamp": time} for line in lines]


def completed(kind, /, **fields):
    return item("item_completed", "event_msg", item={"type": kind, **fields})


def ran(command, exit_code=0, **more):
    """Gives the event of a command. Its text is also its id."""
    argv = ["/bin/bash", "-lc", command]
    fields = {"id": command, "command": argv, "exit_code": exit_code, "aggregated_output": ""}
    return completed("CommandExecution", **{**fields, "cwd": "file:///app", **more})


def actions(case):
    return [str(step.action) for step in case.steps]


def lost(case):
    return [str(each) for each in case.not_replayed if each.may_matter]
