import json
import zipfile
import zlib
from shlex import quote

import pytest
import zstandard

from tests.helpers import replay
from tests.importers.effects import spoken
from tests.importers.reading import LOGS, needs_logs, read, read_path


def tool(function, result="", fields=None, **arguments):
    event = {"event": "tool", "function": function, "arguments": arguments, "result": result}
    return {**event, **(fields or {})}


def span(id, type="tool", **fields):
    return {"event": "span_begin", "id": id, "type": type, **fields}


def executed(command, code, span_id=None, **fields):
    cmd = f"bash --login -c {quote(command)}"
    event = {"event": "sandbox", "action": "exec", "cmd": cmd, "result": code}
    return {**event, "span_id": span_id, **fields}


def log(*events, **fields):
    sample = {"id": 7, "input": "Count", "events": list(events), **fields}
    return {"eval": {"task": "sums"}, "samples": [sample]}


def steps(case):
    return [(str(step.action), step.exit_code, step.output) for step in case.steps]


SAMPLE = log(
    span("s"),
    tool("bash", "x\n", command="attachment://a"),
    executed("ls", 0, "s", options={"timeout": 9, "cwd": "/src"}),
    attachments={"a": "ls"},
    scores={"match": {"value": "I"}},
    sandbox={"config": {"services": {"default": {"image": "debian"}}}},
)


def test_it_takes_what_the_log_knows(tmp_path):
    [case] = read(tmp_path, SAMPLE)
    spec = case.environment
    assert (case.id, case.task_id, case.task, case.outcome) == ("sums/7", "7", "Count", "failed")
    assert (spec.image, spec.workdir, spec.timeout, spec.login) == ("debian", "/src", 9, True)
    assert steps(case) == [("ls", 0, "x\n")]


def test_calls_that_overlap_keep_their_own_exit_codes(tmp_path):
    events = [span("a"), tool("bash", cmd="make"), span("b"), tool("bash", cmd="make")]
    [case] = read(tmp_path, log(*events, executed("make", 2, "b"), executed("make", 1, "a")))
    assert [step.exit_code for step in case.steps] == [1, 2]


def test_an_old_transcript_nests_its_events(tmp_path):
    call = tool("bash", "tc://b", {"events": [executed("ls", 2)]}, cmd="tc://a")
    scoring = [{"event": "step", "type": "scorer", "action": "begin"}, tool("bash", cmd="grade")]
    transcript = {"events": [call, *scoring], "content": {"a": "ls", "b": "x\n"}}
    [case] = read(tmp_path, log(transcript=transcript))
    assert steps(case) == [("ls", 2, "x\n")]


def test_without_events_messages_are_paired_by_id(tmp_path):
    calls = [{"id": id, "function": "bash", "arguments": {"cmd": id}} for id in "abc"]
    replies = [{"role": "tool", "tool_call_id": id, "content": id.upper()} for id in "ba"]
    [case] = read(tmp_path, log(messages=[{"role": "assistant", "tool_calls": calls}, *replies]))
    assert steps(case) == [("a", None, "A"), ("b", None, "B")]
    assert list(map(str, case.not_replayed)) == ["1 bash (has no result)"]


def test_every_call_is_accounted_for(tmp_path):
    events = [
        executed("git clone", 0, "solver"),
        tool("bash", "", {"error": {"type": "approval"}}, command="rm -r /"),
        tool("bash", "", {"error": {"type": "timeout"}}, command="sleep 99"),
        tool("bash", "cut", {"truncated": [9, 3]}, command="yes"),
        tool("bash", "warning\n\nout\n", command="noisy"),
        tool("bash", command="attachment://gone"),
        tool("text_editor", "", {"error": {}}, command="create", path="/f", file_text=""),
        tool("computer"),
        tool("submit", answer="3"),
        span("g", "scorers"),
        span("h", parent_id="g"),
        executed("pytest", 1, "h"),
    ]
    [case] = read(tmp_path, log(*events))
    assert steps(case) == [("sleep 99", None, None), ("yes", None, None), ("noisy", None, None)]
    assert case.steps[0].timed_out
    assert list(map(str, case.not_replayed)) == [
        "1 bash (cannot be replayed)",
        "1 bash (did not run)",
        "1 computer (cannot be replayed)",
        "1 sandbox exec outside a tool (cannot be replayed)",
        "1 submit (changes nothing)",
        "1 text_editor (did not run)",
    ]


@pytest.mark.parametrize(
    ("values", "outcome"),
    [(["C", 1.0], "passed"), ([0.5, {}], "failed"), (["C", "I"], None), ([7], None)],
)
def test_the_outcome_is_what_the_scorers_agree_on(tmp_path, values, outcome):
    scores = {str(number): {"value": value} for number, value in enumerate(values)}
    assert read(tmp_path, log(tool("bash", cmd="ls"), scores=scores))[0].outcome == outcome


def test_each_epoch_is_a_case_and_an_idle_one_only_a_warning(tmp_path):
    [sample] = SAMPLE["samples"]
    document = {**SAMPLE, "samples": [sample, {**sample, "epoch": 2}, {"id": 8}]}
    first, second, idle = read(tmp_path, document)
    assert (first.id, second.id, idle.harmless) == ("sums/7", "sums/7/epoch-2", True)


def test_the_tools_have_their_effect(tmp_path):
    edit = {"path": "/app/f"}
    events = [
        tool("text_editor", command="create", file_text="a\nb\n", **edit),
        tool("text_editor", command="str_replace", old_str="a", new_str="A", **edit),
        tool("text_editor", command="insert", insert_line=1, insert_text="i", **edit),
        tool("python", code="open('f', 'a').write('''$x\nEOF\n''')"),
        tool("bash_session", action="type", input="x="),
        tool("bash_session", action="type_submit", input="kept"),
        tool("bash", command="cd /"),
        tool("bash_session", action="type", input="echo $x >> f\n"),
        tool("bash_session", action="restart"),
        tool("bash_session", action="type_submit", input="echo ${x-gone} >> f"),
    ]
    [case] = read(tmp_path, log(*events))
    check = {"command": r"printf 'A\ni\nb\n$x\nEOF\nkept\ngone\n' | cmp - f"}
    assert replay(tmp_path, {**case.model_dump(mode="json"), "check": check}).replay.check_passed


def archive(folder, members, zstd=False, size=None):
    with zipfile.ZipFile(folder / "log.eval", "w") as file:
        file.writestr("_journal/start.json", json.dumps({"eval": SAMPLE["eval"]}))
        for name, value in members.items():
            text = json.dumps(value).encode()
            frames = zstandard.compress(text[:9]) + zstandard.compress(text[9:])
            file.writestr(f"samples/{name}.json", frames if zstd else text)
            if zstd:
                member = file.infolist()[-1]
                member.compress_type, member.CRC = 93, zlib.crc32(text)
                member.file_size = size or len(text)
    return read_path(folder / "log.eval")


@pytest.mark.parametrize("zstd", [False, True])
def test_an_archive_gives_the_same_case(tmp_path, zstd):
    assert archive(tmp_path, {"7_epoch_1": SAMPLE["samples"][0]}, zstd) == read(tmp_path, SAMPLE)


def test_no_more_is_unpacked_than_was_declared(tmp_path):
    [rejected] = archive(tmp_path, {"7_epoch_1": SAMPLE["samples"][0]}, zstd=True, size=20)
    assert "checksum is wrong" in rejected.problem


def test_a_sample_in_chunks(tmp_path):
    members = {
        "7_epoch_1/sample": {"id": 7},
        "7_epoch_1/events/10": [tool("bash", cmd="attachment://0")],
        "7_epoch_1/events/2": [tool("bash", cmd="first")],
        "7_epoch_1/events/stats": {},
        "7_epoch_1/attachments/0": ["second"],
    }
    [case] = archive(tmp_path, members)
    assert list(map(str, case.actions)) == ["first", "second"]


@needs_logs
def test_public_logs():
    [case] = read_path(LOGS / "inspect/log_message_deduplication.eval")
    assert [(str(step.action), step.exit_code) for step in case.steps] == [("ls", 0)] * 5
    assert (case.outcome, case.not_replayed) == ("failed", ())
    for name in ("log_formats.eval", "log_formats.json"):
        assert [each.problem for each in read_path(LOGS / "inspect" / name)] == [
            "it holds no steps"
        ]


def says(content, span_id=None):
    output = {"choices": [{"message": {"content": content}}]}
    return {"event": "model", "span_id": span_id, "output": output}


def test_the_models_words_go_to_steps_and_its_answer_is_the_claim(tmp_path):
    parts = [{"type": "reasoning", "reasoning": "Hidden"}, {"text": "attachment://a"}]
    events = [says(parts), tool("think"), span("a"), tool("bash", "", {"span_id": "a"}, cmd="a")]
    events += [says("attachment://gone"), tool("bash", cmd="b"), tool("submit", answer="Done.")]
    events += [span("s", "scorer"), says("Correct.", "s")]
    [case] = read(tmp_path, log(*events, attachments={"a": "Look."}))
    assert spoken(case) == ["Look.", None, "Done."]


def test_a_sub_agents_last_words_are_no_claim(tmp_path):
    events = [span("t"), tool("transfer_to_helper"), span("h", "agent", parent_id="t")]
    events += [says("Mine.", "h"), span("b", parent_id="h"), tool("bash", cmd="a")]
    assert spoken(read(tmp_path, log(*events, says("Found.", "h")))[0]) == ["Mine.", None]


def test_without_events_messages_give_the_words(tmp_path):
    calls = [{"id": "a", "function": "bash", "arguments": {"cmd": "ls"}}]
    messages = [
        {"role": "assistant", "content": "Look.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a"},
        {"role": "assistant", "content": "Done."},
    ]
    assert spoken(read(tmp_path, log(messages=messages))[0]) == ["Look.", "Done."]


@pytest.mark.parametrize(
    "config, named",
    [("compose.yaml", "compose.yaml"), ({"services": {"default": {"build": "box"}}}, "box")],
)
def test_a_sandbox_that_the_log_does_not_hold_is_a_missing_image(tmp_path, config, named):
    [case] = read(tmp_path, log(tool("bash", "x\n", command="ls"), sandbox={"config": config}))
    assert (case.environment.image, case.environment.missing_image) == (None, named)


def test_a_harmless_name_does_not_hide_work_in_the_sandbox(tmp_path):
    events = [span("a"), tool("grep"), executed("grep x", 0, "a"), tool("bash", cmd="ls")]
    [case] = read(tmp_path, log(*events, span("b"), tool("submit"), executed("make", 0, "b")))
    assert list(map(str, case.not_replayed)) == [
        "1 grep (changes nothing)",
        "1 submit (cannot be replayed)",
    ]


def test_calls_that_only_the_messages_tell_of_do_not_vanish(tmp_path):
    def made(id, function, **arguments):
        call = {"id": id, "function": function, "arguments": arguments}
        answer = {"role": "tool", "tool_call_id": id, "function": function}
        return [{"role": "assistant", "tool_calls": [call]}, answer]

    messages = [*made("1", "bash", cmd="ls"), *made("2", "transfer_to_helper")]
    for events in ([], [tool("bash", "", {"id": "1"}, cmd="ls")]):
        [case] = read(tmp_path, log(*events, messages=messages))
        assert list(map(str, case.not_replayed)) == ["1 transfer_to_helper (cannot be replayed)"]


@pytest.mark.parametrize("code", [0.0, "0"])
def test_an_exit_code_that_went_through_a_table(tmp_path, code):
    [case] = read(tmp_path, log(span("a"), tool("bash", cmd="ls"), executed("ls", code, "a")))
    assert case.steps[0].exit_code == 0


def test_an_edit_that_timed_out_may_have_been_made(tmp_path):
    edit = tool("text_editor", "", {"error": {"type": "timeout"}}, command="create", path="f")
    [case] = read(tmp_path, log(tool("bash", cmd="ls"), edit))
    assert list(map(str, case.not_replayed)) == ["1 text_editor (has no result)"]
