import pytest

from spanmend.importers.protocol import Rejected
from tests.importers import test_claude_code as claude
from tests.importers.reading import read

ASKED = {"role": "user", "content": "Pay."}


def use(id, cents=1, type="tool_use", name="pay"):
    return {"type": type, "id": id, "name": name, "input": {"cents": cents}}


def result(id, content, **more):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **more}


def says(role, *blocks):
    return {"role": role, "content": [*blocks]}


def text(words):
    return {"type": "text", "text": words}


def conversation(calls):
    messages = [ASKED]
    for id, cents, output in calls:
        messages.append(says("assistant", use(id, cents)))
        messages += [says("user", result(id, output))] * bool(output)
    return messages


SAMPLE = {"messages": conversation([("a", 1, "paid")])}


def case_of(folder, document, name="log.json"):
    (case,) = read(folder, document, name, own_tools=True)
    return case


def test_a_request_gives_its_prompt_its_tools_and_its_reply(tmp_path):
    request = {
        **SAMPLE,
        "system": [text("Be brief.")],
        "tools": [{"name": "pay", "input_schema": {"type": "object"}}],
        "metadata": {"task_id": 7},
        "response": says("assistant", {"type": "thinking", "thinking": "Hm."}, text("Done.")),
    }
    case = case_of(tmp_path, request, "monday.json")
    assert (case.id, case.task, case.claim) == ("monday", "Pay.", "Done.")
    spec = case.environment
    assert (spec.system_prompt, spec.metadata) == ("Be brief.", {"task_id": 7})
    assert spec.schemas == ({"name": "pay", "description": "", "parameters": {"type": "object"}},)


@pytest.mark.parametrize("name", ["log.json", "log.jsonl"])
def test_results_find_their_calls_and_keep_their_errors(tmp_path, name):
    results = [
        result("d", [{"type": "image"}]),
        result("c", "soon", status="running"),
        result("c", "late", status="failed"),
        result("b", "no", is_error=True),
        result("a", [text("paid")]),
    ]
    messages = [ASKED, says("assistant", *map(use, "abcd")), says("user", *results)]
    steps = [(each.exit_code, each.output) for each in case_of(tmp_path, messages, name).steps]
    assert steps == [(None, "paid"), (1, "no"), (1, "late"), (None, None)]


@pytest.mark.parametrize(
    ("block", "may_matter"),
    [
        (use("s", type="server_tool_use", name="web_search"), False),
        (use("s", type="server_tool_use", name="code_execution"), True),
        (use("s", type="mcp_tool_use", name="web_search"), True),
        ({"type": "compaction", "content": "So far, so good."}, True),
        (result("lost", "paid"), True),
    ],
)
def test_what_cannot_be_replayed_is_counted(tmp_path, block, may_matter):
    case = case_of(tmp_path, [*SAMPLE["messages"], says("assistant", block)])
    assert [each.may_matter for each in case.not_replayed] == [may_matter]


@pytest.mark.parametrize("name", ["log.json", "log.jsonl"])
def test_a_first_run_without_calls_hides_no_call_of_the_next(tmp_path, name):
    refused = {"messages": [ASKED, {"role": "assistant", "content": "No."}]}
    cases = read(tmp_path, [refused, SAMPLE], name, own_tools=True)
    assert [(case.id, len(case.steps)) for case in cases] == [("log-1", 0), ("log-2", 1)]


@pytest.mark.parametrize(
    "message",
    [
        says("assistant", {"toolUse": {"name": "pay"}}),
        says("assistant", {"type": "tool-call", "toolName": "pay"}),
        {"role": "model", "parts": [{"functionCall": {"name": "pay"}}]},
    ],
)
def test_calls_of_another_api_do_not_pass_for_a_run_without_calls(tmp_path, message):
    assert "message 2 has a call as" in case_of(tmp_path, [ASKED, message]).problem


def test_an_unknown_role_is_named(tmp_path):
    log = [*SAMPLE["messages"], says("Assistant", text("Done."))]
    assert "unknown role 'Assistant'" in case_of(tmp_path, log).problem


def test_without_tools_it_names_the_flags(tmp_path):
    (rejected,) = read(tmp_path, SAMPLE)
    assert "--tools FILE" in rejected.problem


def test_claude_codes_log_stays_a_coding_agents(tmp_path):
    found = case_of(tmp_path, claude.SAMPLE, "log.jsonl")
    assert isinstance(found, Rejected)
    assert "cannot be used with a shell case" in found.problem
