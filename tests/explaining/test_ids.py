"""Ids that a tool makes shift when a run is changed. That is never blamed on a step."""

import json

import pytest

import spanmend
from spanmend.cases.actions import ToolCall
from spanmend.explaining.calls.ids import made_ids
from spanmend.settings.flows import ExplainSettings
from tests.helpers import cli, explain, run

DESK = """
import json
from spanmend_bridge import serve

class Desk:
    def __init__(self, config):
        self.tickets, self.config = {}, config

    def step(self, call):
        given = call["arguments"]
        if call["name"] == "open_ticket":
            number = len(self.tickets) + 1
            id = f"T-{100 + number}" if self.config["text"] else number
            self.tickets[id] = [given["title"], "open", given.get("urgent", False)]
            return 0, json.dumps({"title": given["title"], "id": id})
        if given["ticket_id"] not in self.tickets:
            return 1, "no such ticket"
        self.tickets[given["ticket_id"]][1] = "closed"
        return 0, "ok"

    def judge(self):
        return sorted(self.tickets.values()) == self.config["wanted"], ""

serve(Desk)
"""


def opening(title, **more):
    return {"kind": "tool_call", "name": "open_ticket", "arguments": {"title": title, **more}}


def closing(id):
    return {"kind": "tool_call", "name": "close_ticket", "arguments": {"ticket_id": id}}


def desk_case(folder, steps, reference, wanted, text=True):
    (folder / "world").mkdir()
    (folder / "world/world.py").write_text(DESK)
    config = {"text": text, "wanted": wanted}
    return {
        "id": "desk",
        "environment": {"kind": "bridge", "files": "world", "language": "json", "config": config},
        "steps": [{"action": each} for each in steps],
        "reference": reference,
    }


@pytest.mark.parametrize("first, second", [("T-101", "T-102"), (1, 2)])
def test_a_call_whose_id_shifts_is_no_cause(tmp_path, first, second):
    steps = [opening("some junk"), opening("printer"), closing(second)]
    reference, wanted = [opening("printer"), closing(first)], [["printer", "closed", False]]
    case = desk_case(tmp_path, steps, reference, wanted, text=isinstance(first, str))
    made = run(ExplainSettings, tmp_path, case)
    found = made.case_folder("desk").result().explanation
    assert [(each.kind, each.steps) for each in found.causes] == [("harmful", (1,))]
    assert found.carried[3].arguments == {"ticket_id": first}
    assert spanmend.verify(made.path, re_execute=True).faults["re_execution"] == []
    exported = json.loads(cli("show", made.path, "desk", "--format", "case").stdout)
    assert exported["steps"][1]["action"]["arguments"] == {"ticket_id": first}
    assert "Use --format case" in cli("show", made.path, "desk", "--format", "patch").stderr


def test_an_added_call_takes_the_id_that_the_run_made(tmp_path):
    steps = [opening("chair"), opening("printer")]
    reference = [opening("printer"), opening("chair"), closing("T-101")]
    wanted = [["chair", "open", False], ["printer", "closed", False]]
    (cause,) = explain(tmp_path, desk_case(tmp_path, steps, reference, wanted)).explanation.causes
    assert (cause.kind, cause.call.arguments) == ("missing", {"ticket_id": "T-102"})


def test_the_id_of_another_record_is_a_cause_though_the_reference_has_the_same_text(tmp_path):
    steps = [opening("chair"), opening("printer"), closing("T-101")]
    reference = [opening("printer"), opening("chair"), closing("T-101")]
    wanted = [["chair", "open", False], ["printer", "closed", False]]
    (cause,) = explain(tmp_path, desk_case(tmp_path, steps, reference, wanted)).explanation.causes
    assert cause.model_dump()["arguments"] == {"ticket_id": {"was": "T-101", "needed": "T-102"}}


def test_an_id_that_only_the_mended_run_makes_is_not_laid_to_the_task(tmp_path):
    reference, wanted = [opening("printer"), closing("T-101")], [["printer", "closed", False]]
    case = desk_case(tmp_path, [closing("T-999")], reference, wanted)
    case["task"], case["steps"][0]["output"] = "Close a ticket for the printer.", "no such ticket"
    causes = explain(tmp_path, case).explanation.causes
    assert [(each.kind, each.never_shown) for each in causes] == [("missing", ()), ("wrong", ())]


def test_an_argument_that_must_be_left_out_is_not_called_null(tmp_path):
    case = desk_case(tmp_path, [opening("a", urgent=True)], [opening("a")], [["a", "open", False]])
    assert "urgent was true and needed to be left out" in explain(tmp_path, case).finding


def test_a_number_is_an_id_only_of_the_thing_that_it_counts():
    calls = [
        ToolCall(name="write_note"),
        ToolCall(name="close", arguments={"ticket_id": 2, "note_id": 2, "count": 2}),
    ]
    assert [*made_ids(dict(enumerate(calls)), {0: '{"id": 2}'}, "")[1]] == [("note_id",)]
