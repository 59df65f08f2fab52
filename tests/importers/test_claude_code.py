import json
from collections import Counter

import pytest

from tests.importers.effects import assert_ends_with, left_out, spoken, told
from tests.importers.reading import LOGS, needs_logs, read, read_path


def said(kind, *content, **more):
    return {"type": kind, "sessionId": "s", "message": {"content": list(content)}, **more}


def call(name, id="1", more=(), **input):
    block = {"type": "tool_use", "id": id, "name": name, "input": input}
    return said("assistant", block, **dict(more))


def result(text, id="1", error=False, **more):
    block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": error}
    return said("user", block, **more)


def bash(command, text="", error=False, **details):
    return [call("Bash", command=command), result(text, error=error, toolUseResult=details)]


def imported(folder, *lines):
    (case,) = read(folder, list(lines), "log.jsonl")
    return case


TASK = said("user", {"type": "text", "text": "Count"}, cwd="/app")
SAMPLE = [TASK, *bash("ls", "a")]


def test_it_takes_the_task_and_the_folder(tmp_path):
    case = imported(tmp_path, {"type": "queue-operation"}, *SAMPLE)
    assert (case.id, case.task, case.environment.workdir) == ("s", "Count", "/app")
    assert told(case) == [("ls", 0, "a")]
    assert read(tmp_path, SAMPLE) == [case]


def test_only_what_is_known_of_an_ending_is_recorded(tmp_path):
    case = imported(
        tmp_path,
        *bash("a", "Exit code 2\nno", error=True),
        *bash("b", "(Bash completed with no output)", returnCodeInterpretation="No matches found"),
        *bash("c", "x\n... [9 lines truncated] ..."),
        *bash("d", "Exit code 143\nCommand timed out after 2m 0s", error=True),
        *bash("e", "This command requires approval", error=True),
        *bash("e", "half done\nCommand was aborted before completion", error=True),
        *bash("f", "Exit code 137\n[Request interrupted by user for tool use]", error=True),
        *bash("g", "Command running in background with ID: 1"),
    )
    background = ("(\ng\n) >/dev/null 2>&1 &", None, None)
    assert told(case) == [
        ("a", 2, "no"),
        ("b", None, ""),
        ("c", 0, None),
        ("d", None, None),
        background,
    ]
    assert case.steps[3].timed_out
    assert left_out(case) == ["2 Bash (cannot be replayed)", "1 Bash (did not run)"]


def test_results_find_their_calls(tmp_path):
    first, second = (call("Bash", more={"uuid": name}, command=name) for name in "ab")
    answer = result("B", uuid="c")
    late = call("Bash", "2", command="c")
    case = imported(tmp_path, first, second, late, result("C", "2"), answer, second, answer)
    assert told(case) == [("b", 0, "B"), ("c", 0, "C")]
    assert left_out(case) == ["1 Bash (has no result)"]


def test_steps_have_the_effect_of_the_calls(tmp_path):
    edits = [{"old_string": "b", "new_string": "c", "replace_all": True}]
    case = imported(
        tmp_path,
        TASK,
        *(call("Write", file_path="/app/d/f", content="a\nb b\n"), result("Created")),
        call("Edit", file_path="/app/d/f", old_string="a", new_string=""),
        result("Updated", toolUseResult={"originalFile": "a\nb b\n"}),
        *(call("Edit", file_path="/app/d/f"), result("Not found", error=True)),
        *(call("MultiEdit", file_path="/app/d/f", edits=edits), result("Updated")),
        *bash("cd d; (cd ..); cd .. | cat"),
        *bash("cd .. && false", "Exit code 1", error=True),
        *bash("cp f g"),
    )
    assert case.environment.shell == "fresh"
    assert_ends_with(tmp_path, case, "cat d/g", "c c\n")


def test_a_folder_that_cannot_be_told_is_a_warning(tmp_path):
    assert "step 1" in imported(tmp_path, *bash('cd "$(mktemp -d)"')).warnings[0]


def test_a_sub_agents_calls_are_steps(tmp_path):
    lines = [call("Task", "t"), result("Done", "t", toolUseResult={"agentId": "a1"}), *bash("b")]
    alone = imported(tmp_path, *lines)
    assert left_out(alone) == ["1 Task (cannot be replayed)"]
    (tmp_path / "log/subagents").mkdir(parents=True)
    own = "\n".join(json.dumps({**line, "isSidechain": True}) for line in bash("cd a"))
    (tmp_path / "log/subagents/agent-a1.jsonl").write_text(own)
    assert told(imported(tmp_path, *lines)) == [("cd a", 0, ""), ("b", 0, "")]


def test_joined_streams_are_a_case_each(tmp_path):
    start = {"type": "system", "subtype": "init", "mcp_servers": []}
    lines = [line for id in "ab" for line in ({**start, "session_id": id}, *bash("ls"))]
    assert [case.id for case in read(tmp_path, lines, "log.jsonl")] == ["a", "b"]


@needs_logs
@pytest.mark.parametrize(
    ("name", "exit_codes", "others"),
    [
        ("stream-json-openssl-selfsigned-cert.txt", {0: 14, 127: 6, 2: 1}, 3),
        ("session-pomodoro.jsonl", {0: 23}, 15),
        ("session-redacted.jsonl", {0: 2}, 1),
        ("session-agtrace.jsonl", {0: 3, None: 1}, 0),
    ],
)
def test_public_logs(name, exit_codes, others):
    (case,) = read_path(LOGS / "claude-code" / name)
    assert Counter(step.exit_code for step in case.steps) == exit_codes
    assert sum(each.count for each in case.not_replayed) == others


def says(text, **more):
    return said("assistant", {"type": "text", "text": text}, **more)


def test_the_agents_words_go_to_its_next_step_within_one_request(tmp_path):
    notice = says("") | {"message": {"model": "<synthetic>", "content": "API Error"}}
    case = imported(
        tmp_path,
        *(says("Look."), said("assistant", {"type": "thinking", "thinking": "Hidden"})),
        *(call("Read"), result(""), *bash("a"), *bash("b")),
        *(says("Check."), call("Read"), result(""), says("Counted."), TASK, *bash("c")),
        *(says("Done."), notice, TASK),
    )
    assert spoken(case) == ["Look.", None, None, "Done."]


@pytest.mark.parametrize("mark", [{"isSidechain": True}, {"parent_tool_use_id": "9"}])
def test_a_sub_agents_words_go_only_to_its_own_steps(tmp_path, mark):
    lines = [says("Mine.", **mark), call("Bash", more=mark, command="a"), result("", **mark)]
    lines += [says("Check.", **mark), call("Read", more=mark), result("", **mark)]
    lines += [says("Found.", **mark)]
    assert spoken(imported(tmp_path, *lines)) == ["Mine.", None]
    assert spoken(imported(tmp_path, *lines, *bash("b"))) == ["Mine.", None, None]
