import json

import pytest

from tests.importers.reading import read

ASKED = {"role": "user", "content": "Pay."}
DONE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Ok."}]}


def conversation(calls):
    items = [ASKED]
    for id, cents, output in calls:
        made = {"name": "pay", "arguments": json.dumps({"cents": cents})}
        items.append({"type": "function_call", "call_id": id, **made})
        items += [{"type": "function_call_output", "call_id": id, "output": output}] * bool(output)
    return items


SAMPLE = conversation([("a", 1, "paid")])


def case_of(folder, document, name="log.json"):
    (case,) = read(folder, document, name, own_tools=True)
    return case


@pytest.mark.parametrize(
    ("document", "name"),
    [
        ([*SAMPLE, DONE], "log.json"),
        ([*SAMPLE, {"type": "reasoning", "summary": []}, DONE], "log.jsonl"),
        ([[*SAMPLE, DONE]], "log.jsonl"),
        ({"messages": [*SAMPLE, DONE]}, "log.json"),
        ({"input": SAMPLE, "response": {"output": [DONE]}}, "log.json"),
        ({"input": "Pay.", "output": [*SAMPLE[1:], DONE]}, "log.json"),
    ],
)
def test_each_wrapping_gives_the_same_run(tmp_path, document, name):
    case = case_of(tmp_path, document, name)
    assert (case.id, case.task, case.claim, case.not_replayed) == ("log", "Pay.", "Ok.", ())
    assert [(str(each.action), each.output) for each in case.steps] == [("pay(cents=1)", "paid")]


def test_a_request_gives_its_instructions_and_its_functions(tmp_path):
    tools = [{"type": "web_search"}, {"type": "function", "name": "pay", "parameters": {}}]
    request = {"input": SAMPLE, "instructions": "Be brief.", "tools": tools, "task_id": 7}
    spec = case_of(tmp_path, request).environment
    assert (spec.system_prompt, spec.metadata) == ("Be brief.", {"task_id": 7})
    assert [each["name"] for each in spec.schemas] == ["pay"]


@pytest.mark.parametrize("name", ["log.json", "log.jsonl"])
@pytest.mark.parametrize("wrapped", [list, lambda items: {"input": items}])
def test_a_file_may_hold_several_runs(tmp_path, name, wrapped):
    cases = read(tmp_path, [wrapped([ASKED, DONE]), wrapped(SAMPLE)], name, own_tools=True)
    assert [(case.id, len(case.steps)) for case in cases] == [("log-1", 0), ("log-2", 1)]


@pytest.mark.parametrize(
    ("items", "may_matter"),
    [
        ([{"type": "web_search_call"}], False),
        ([{"type": "mcp_call", "name": "web_search"}], True),
        ([{"type": "shell_call"}, {"type": "shell_call_output"}], True),
        ([{"type": "of_next_year"}], True),
        ([{"id": "fc_1"}], True),
        ([{"type": "compaction"}], True),
        ([{"type": "function_call_output", "call_id": "lost", "output": ""}], True),
    ],
)
def test_what_cannot_be_replayed_is_counted(tmp_path, items, may_matter):
    case = case_of(tmp_path, [*SAMPLE, *items])
    assert [(each.count, each.may_matter) for each in case.not_replayed] == [(1, may_matter)]


def test_a_history_that_the_server_keeps_makes_it_incomplete(tmp_path):
    case = case_of(tmp_path, {"input": SAMPLE, "previous_response_id": "resp_1"})
    assert [each.may_matter for each in case.not_replayed] == [True]


def test_without_tools_it_names_the_flags(tmp_path):
    (rejected,) = read(tmp_path, SAMPLE)
    assert "--tools FILE" in rejected.problem
