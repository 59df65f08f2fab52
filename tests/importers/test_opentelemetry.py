import base64
import json

import pytest

from tests.importers.reading import read, read_path

TRACE, ROOT = "ab" * 16, 1000
ASKED = {"role": "user", "parts": [{"type": "text", "content": "Pay."}]}
DONE = {"role": "assistant", "parts": [{"type": "text", "content": "Done."}]}


def tagged(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [*map(tagged, value)]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(fields):
    return [{"key": k, "value": tagged(v)} for k, v in fields.items() if v is not None]


def span(time, operation, attributes=(), parent=None, **fields):
    """It begins at `time`, which is its id too."""
    named = {f"gen_ai.{name}": value for name, value in dict(attributes).items()}
    return {
        "traceId": TRACE,
        "spanId": f"{time:016x}",
        "startTimeUnixNano": str(time),
        "endTimeUnixNano": str(time + 1),
        "attributes": pairs({"gen_ai.operation.name": operation, **named}),
        **({"parentSpanId": f"{parent:016x}"} if parent else {}),
        **fields,
    }


def tool(time, id, cents=1, result="paid", name="pay", **fields):
    call = {"call.id": id, "call.arguments": cents and json.dumps({"cents": cents})}
    told = {"name": name, **call, "call.result": result}
    return span(time, "execute_tool", {f"tool.{k}": v for k, v in told.items()}, **fields)


def chat(time, asked, reply, more=(), **fields):
    told = {"input.messages": json.dumps(asked), "output.messages": json.dumps([reply])}
    return span(time, "chat", told | dict(more), **fields)


def calls(id, cents=1, name="pay", **more):
    part = {"type": "tool_call", "id": id, "name": name, "arguments": {"cents": cents}}
    return {"role": "assistant", "parts": [part | more]}


def answers(id, text="paid"):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": text}]}


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": [*spans]}]}]}


def spans_of(made, *, chats=True, tools=True, tool_ids=True, history=None):
    messages, spans = [ASKED], []
    for number, (id, cents, output) in enumerate([*made, (None, None, None)], 1):
        reply = calls(id, cents) if cents else DONE
        spans += [chat(10 * number, messages[history:], reply)] * chats
        spans += [tool(10 * number + 5, id if tool_ids else None, cents, output)] * (
            tools and bool(output)
        )
        messages = [*messages, reply, *[answers(id, output)] * bool(output)]
    return spans


def conversation(made):
    return batch(*spans_of(made))


SAMPLE = batch(tool(1, "a"))
THREE = [("a", 1, "one"), ("b", 1, "two"), ("c", 2, "three")]
STEPS = [("pay(cents=1)", "one"), ("pay(cents=1)", "two"), ("pay(cents=2)", "three")]


def cases_of(folder, *spans):
    """Each span gets a line, the latest first."""
    return read(folder, [batch(each) for each in spans[::-1]], "log.jsonl", own_tools=True)


def case_of(folder, *spans):
    (case,) = cases_of(folder, *spans)
    return case


def steps(case):
    return [(str(each.action), each.output) for each in case.steps]


def left_out(case):
    return [str(each) for each in case.not_replayed]


@pytest.mark.parametrize("ids", ["abc", "aaa", [None] * 3])
@pytest.mark.parametrize(
    "recorded",
    [{}, {"chats": False}, {"tools": False}, {"tool_ids": False}, {"history": -1, "tools": False}],
    ids=str,
)
def test_a_call_counts_once_wherever_it_is_told(tmp_path, ids, recorded):
    made = [(id, *rest) for id, (_, *rest) in zip(ids, THREE, strict=True)]
    case = case_of(tmp_path, *spans_of(made, **recorded))
    assert (case.id, steps(case), case.not_replayed) == (TRACE, STEPS, ())


def test_the_dialogue_the_prompt_and_the_tools_are_told_once(tmp_path):
    more = {
        "system_instructions": '[{"type": "text", "content": "Be brief."}]',
        "tool.definitions": [{"type": "function", "name": "pay"}],
        "request.model": "small",
    }
    root = span(ROOT, None, startTimeUnixNano="0") | {"attributes": pairs({"task_id": 7})}
    first = chat(1, [ASKED], calls("a"), more, parent=ROOT)
    last = chat(2, [ASKED, calls("a"), answers("a")], DONE, more, parent=ROOT)
    case = case_of(tmp_path, root, first, last)
    spec = case.environment
    assert [(turn.text, turn.after) for turn in spec.dialogue] == [("Pay.", 0), ("Done.", 1)]
    assert (spec.system_prompt, spec.metadata, case.model) == ("Be brief.", {"task_id": 7}, "small")
    assert [each["name"] for each in spec.schemas] == ["pay"]


def test_protobufs_own_json_and_structured_values_are_read(tmp_path):
    told = {"tool.name": "pay", "tool.call.arguments": {"cents": 1}, "tool.call.result": ["no"]}
    failed = span(1, "execute_tool", told, status={"code": "STATUS_CODE_ERROR"})
    for id in ("traceId", "spanId"):
        failed[id] = base64.b64encode(bytes.fromhex(failed[id])).decode()
    (case,) = read(tmp_path, batch(failed), own_tools=True)
    assert (case.id, case.steps[0].exit_code) == (TRACE, 1)
    assert steps(case) == [("pay(cents=1)", '["no"]')]


def test_each_trace_with_genai_spans_is_a_case(tmp_path):
    other, web = tool(2, "a", 2, traceId="cd" * 16), span(3, None, traceId="ef" * 16)
    lines = [{"resourceMetrics": []}, batch(other, web), SAMPLE, SAMPLE]
    cases = read(tmp_path, lines, "log.jsonl", own_tools=True)
    assert [(case.id, len(case.steps)) for case in cases] == [(TRACE, 1), ("cd" * 16, 1)]


def test_a_file_without_genai_spans_matters_only_if_it_was_named(tmp_path):
    assert not case_of(tmp_path, span(1, None)).harmless
    assert read_path(tmp_path, own_tools=True)[0].harmless


def test_a_trace_without_content_says_how_to_record_it(tmp_path):
    bare = {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "pay"}]}
    rejected = case_of(
        tmp_path, chat(1, [ASKED | {"role": "system"}], bare), tool(2, "a", None, None)
    )
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in rejected.problem


def test_a_damaged_span_is_named_by_its_batch(tmp_path):
    assert "batch 2: " in case_of(tmp_path, tool(1, "a", flags="NA"), tool(2, "b")).problem


def test_without_tools_it_names_the_flags(tmp_path):
    (rejected,) = read(tmp_path, SAMPLE)
    assert "--tools FILE" in rejected.problem


@pytest.mark.parametrize(
    "second",
    [
        tool(6, "a", parent=5),
        tool(6, None, name="ledger", parent=5),
        tool(5, "a", spanId="ff" * 8),
        chat(2, [ASKED], calls("a")),
        chat(2, [ASKED], calls(None), parent=1),
    ],
)
def test_a_second_instrumentation_or_a_tools_own_call_adds_no_step(tmp_path, second):
    case = case_of(tmp_path, chat(1, [ASKED], calls("a")), tool(5, "a"), second)
    assert (steps(case), case.not_replayed) == ([("pay(cents=1)", "paid")], ())


@pytest.mark.parametrize("arguments", [None, '{"cen'])
def test_a_span_whose_arguments_are_missing_or_cut_takes_the_models(tmp_path, arguments):
    ran = span(2, "execute_tool", {"tool.name": "pay", "tool.call.arguments": arguments})
    last = chat(3, [ASKED, calls("a"), answers("a")], DONE)
    case = case_of(tmp_path, chat(1, [ASKED], calls("a")), ran, last)
    assert (steps(case), case.not_replayed) == ([("pay(cents=1)", "paid")], ())


def test_a_sub_agents_calls_are_steps_and_the_tool_that_ran_it_is_not(tmp_path):
    inner = chat(2, [ASKED], calls("b"), parent=1), tool(3, "b", parent=1)
    case = case_of(tmp_path, tool(1, "a", name="ask"), *inner)
    assert (len(case.steps), left_out(case)) == (1, ["1 ask (cannot be replayed)"])


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (chat(5, [], calls("b", name="web_search", builtin=True)), "web_search (changes nothing)"),
        (chat(5, [], calls("b", type="server_tool_call")), "pay (cannot be replayed)"),
        (chat(5, [], calls("b")), "pay (has no result)"),
        (tool(5, "b", None, None), "pay (cannot be replayed)"),
        (chat(5, [answers("lost")], DONE), "result without its call"),
        (span(5, "chat", {"output.messages": '[{"role": "ass'}), "unreadable"),
        (chat(5, [], DONE, parent=ROOT), "spans that the file lacks"),
        (chat(5, [calls("b"), answers("b", "The tool call was denied.")], DONE), "did not run"),
    ],
)
def test_what_cannot_be_replayed_is_counted(tmp_path, other, why):
    case = case_of(tmp_path, tool(1, "a"), other)
    assert len(case.steps) == 1
    assert [why in each for each in left_out(case)] == [True]


def test_a_call_that_only_a_reason_to_stop_tells_of_makes_it_incomplete(tmp_path):
    agent = span(1, "invoke_agent", {"input.messages": [ASKED], "output.messages": [DONE]})
    case = case_of(tmp_path, agent, span(2, "chat", {"response.finish_reasons": ["tool_calls"]}))
    assert left_out(case) == ["1 calls that no span records (cannot be replayed)"]


def test_requests_that_are_each_a_trace_are_one_case(tmp_path):
    spans = [each | {"traceId": each["spanId"] * 2} for each in spans_of(THREE, tools=False)]
    case = case_of(tmp_path, *spans)
    assert (steps(case), case.not_replayed) == (STEPS, ())


def test_a_run_that_broke_off_is_no_part_of_another_with_the_same_ids(tmp_path):
    broken = chat(1, [ASKED], calls("a"), traceId="cd" * 16)
    assert [len(case.steps) for case in cases_of(tmp_path, broken, *spans_of(THREE))] == [0, 3]


def test_a_later_turn_that_holds_the_earlier_ones_is_the_only_case(tmp_path):
    thread, so_far = {"conversation.id": "c"}, [ASKED, calls("a"), answers("a")]
    later = chat(2, [*so_far, DONE, ASKED], DONE, thread, traceId="cd" * 16)
    case = case_of(tmp_path, chat(1, so_far, DONE, thread), later)
    assert (case.id, len(case.steps), case.not_replayed) == ("cd" * 16, 1, ())


def test_turns_that_do_not_hold_each_other_are_incomplete(tmp_path):
    turns = (chat(n, [ASKED], DONE, {"conversation.id": "c"}, traceId=f"{n:032}") for n in (1, 2))
    why = "1 other traces of its conversation (cannot be replayed)"
    assert [*map(left_out, cases_of(tmp_path, *turns))] == [[why], [why]]
