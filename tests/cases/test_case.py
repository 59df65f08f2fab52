import json

from spanmend.cases.actions import ToolCall
from tests.helpers import parse, shell_case


def test_a_command_is_stored_as_plain_text():
    case = parse(shell_case({"action": {"kind": "command", "text": "ls"}}, reference=["pwd"]))
    stored = json.loads(case.model_dump_json())
    assert (stored["steps"][0]["action"], stored["reference"]) == ("ls", ["pwd"])
    assert parse(stored) == case


def test_action_keys_tell_types_apart_and_ignore_order():
    keys = [
        ToolCall(name="f", arguments=arguments).key
        for arguments in (
            {"a": 1, "b": 2},
            {"b": 2, "a": 1},
            {"a": 1.0, "b": 2},
            {"a": True, "b": 2},
        )
    ]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3
