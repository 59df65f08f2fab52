import json
from collections import Counter

import pytest

from tests.importers.codex_lines import actions, call, exited, imported, item, lost, patch, ran
from tests.importers.effects import assert_ends_with, left_out, spoken, told
from tests.importers.reading import LOGS, needs_logs, read, read_path

START = {"type": "session_meta", "payload": {"id": "s", "cwd": "/app"}}
SAMPLE = [START, *call("shell_command", exited(0, "a\n"), command="ls")]


def test_every_shell_tool_gives_a_step(tmp_path):
    as_json = json.dumps({"output": "no", "metadata": {"exit_code": 2}})
    case = imported(
        tmp_path,
        START,
        item("message", role="user", content=[{"text": "<environment_context>"}]),
        item("message", role="user", content=[{"text": "Count"}]),
        *call("shell", as_json, command=["bash", "-lc", "a | b"], workdir="/app/d"),
        item("local_shell_call", call_id="2", action={"command": ["echo", "a b"]}),
        item("function_call_output", call_id="2", output=exited(0, "…9 tokens truncated…")),
        *call("shell_command", exited(124, "command timed out after 1 ms"), command="c"),
        *call("shell_command", "exec command rejected by user", command="d"),
    )
    assert (case.id, case.task, case.environment.login) == ("s", "Count", True)
    assert told(case) == [
        ("cd d || exit\na | b", 2, "no"),
        ("echo 'a b'", 0, None),
        ("c", None, None),
    ]
    assert (case.steps[2].timed_out, case.environment.timeout) == (True, 10)
    assert left_out(case) == ["1 shell_command (did not run)"]


def test_a_command_that_outlasts_its_call_is_followed(tmp_path):
    running = "Wall time: 1 seconds\nProcess running with session ID {}\nOutput:\n"
    ended = "Wall time: 1 seconds\nProcess exited with code 3\nOutput:\n"
    case = imported(
        tmp_path,
        *call("exec_command", running.format(1), cmd="serve"),
        *call("exec_command", running.format(2), cmd="make"),
        *call("write_stdin", ended, session_id=2, chars=""),
        *call("write_stdin", ended, session_id=1, chars="\x03"),
    )
    assert told(case) == [("(\nserve\n) >/dev/null 2>&1 &", None, None), ("make", 3, None)]
    assert left_out(case) == [
        "1 write_stdin (cannot be replayed)",
        "1 write_stdin (changes nothing)",
    ]


def test_patches_have_their_effect_however_they_were_sent(tmp_path):
    def append(line):
        return patch("*** Update File: f", f"+{line}")

    update = {"type": "update", "unified_diff": "@@ -2 +2 @@\n-a\n+b\n"}
    change = {"type": "FileChange", "id": "9", "status": "completed", "changes": {"d/f": update}}
    mixed = f"cd d\napply_patch <<'EOF'\n{append('d')}\nEOF\ncp f g"
    case = imported(
        tmp_path,
        START,
        *call("apply_patch", "Success.", input=patch("*** Add File: d/f", "+a")),
        *call("apply_patch", "apply_patch verification failed", input=append("x")),
        *call("shell", exited(0), command=["apply_patch", append("a")], workdir="d"),
        *call(
            "shell_command", exited(0), command=f"cd d && apply_patch <<EOF\n{append('$c')}\nEOF"
        ),
        item("item_completed", "event_msg", item=change),
        *call("shell_command", exited(0), command=mixed),
    )
    assert [step.action.kind for step in case.steps] == [*["patch"] * 4, "command"]
    assert_ends_with(tmp_path, case, "cat d/g", "a\nb\n$c\nd\n")


def test_a_stream_names_changed_files_without_their_text(tmp_path):
    command = {"id": "0", "type": "command_execution", "command": 'bash -lc "echo \\$a"'}
    change = {"id": "1", "type": "file_change", "changes": [], "status": "completed"}
    case = imported(
        tmp_path,
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.started", "item": command},
        {"type": "item.completed", "item": change},
        {"type": "item.completed", "item": {**command, "exit_code": 0, "aggregated_output": "\n"}},
    )
    assert (case.id, told(case)) == ("t", [("echo $a", 0, "\n")])
    assert left_out(case) == ["1 apply_patch (cannot be replayed)"]


def test_the_earliest_formats_are_read(tmp_path):
    start, items = (
        {"id": "s", "timestamp": "", "instructions": ""},
        [x["payload"] for x in SAMPLE[1:]],
    )
    begin = {"type": "exec_command_begin", "call_id": "1", "command": ["bash", "-lc", "ls"]}
    end = {"type": "exec_command_end", "call_id": "1", "exit_code": 0, "aggregated_output": "a\n"}
    cases = [imported(tmp_path, start, *items), imported(tmp_path, {"msg": begin}, {"msg": end})]
    cases += read(tmp_path, {"session": start, "items": items})
    assert list(map(told, cases)) == [[("ls", 0, "a\n")]] * 3


@needs_logs
@pytest.mark.parametrize(
    ("name", "exit_codes", "others"),
    [
        ("rollout-pomodoro.jsonl", {0: 13}, 5),
        ("rollout-0.146-redacted.jsonl", {None: 2}, 13),
        ("exec-json-0.139.jsonl", {0: 2}, 0),
        ("rollout-0.66-agtrace.jsonl", {0: 3, 1: 2}, 0),
    ],
)
def test_public_logs(name, exit_codes, others):
    (case,) = read_path(LOGS / "codex" / name)
    assert Counter(step.exit_code for step in case.steps) == exit_codes
    assert sum(each.count for each in case.not_replayed) == others


def test_the_agents_words_go_to_its_next_step_within_one_request(tmp_path):
    ls = call("shell_command", exited(0), command="ls")
    case = imported(
        tmp_path,
        item("message", role="assistant", content=[{"text": "Look."}]),
        item("agent_reasoning", "event_msg", text="Hidden"),
        *call("update_plan", ""),
        *ls,
        item("agent_message", "event_msg", message="Counted."),
        item("user_message", "event_msg", message="Again"),
        *ls,
        item("agent_message", "event_msg", message="Done."),
        item("agent_message", author="helper", content=[{"text": "Found."}]),
    )
    assert spoken(case) == ["Look.", None, "Done."]


def test_the_words_before_a_script_go_to_the_first_command_that_it_ran(tmp_path):
    case = imported(
        tmp_path,
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Look."}},
        *call("exec", ""),
        item("exec_command_end", "event_msg", call_id="2", command="ls", exit_code=0),
    )
    assert spoken(case) == ["Look.", None]


@pytest.mark.parametrize("code", [3, 3.0, "3"])
def test_an_exit_code_is_read_however_it_is_written(tmp_path, code):
    as_json = json.dumps({"output": "", "metadata": {"exit_code": code}})
    case = imported(
        tmp_path,
        *call("shell", as_json, command="a"),
        *call("shell", exited(code), command="b"),
        ran("c", code),
    )
    assert [step.exit_code for step in case.steps] == [3, 3, 3]


TWO_FILES = patch("*** Add File: a", "+1", "*** Add File: b/c", "+2")


@pytest.mark.parametrize(
    ("tool", "output", "arguments", "why"),
    [
        ("apply_patch", "Failed to write file b/c", {"input": TWO_FILES}, "cannot be replayed"),
        ("apply_patch", "Failed to write", {"input": patch("*** Add File: a")}, "did not run"),
        ("apply_patch", "apply_patch verification failed", {"input": TWO_FILES}, "did not run"),
        ("exec_command", "exec_command failed for `a`: SandboxDenied {", {}, "cannot be replayed"),
        ("exec_command", "exec_command failed: Codex(Sandbox(Denied {", {}, "cannot be replayed"),
        ("exec_command", "exec_command failed: Rejected(by policy)", {}, "did not run"),
    ],
)
def test_a_call_that_failed_midway_is_not_taken_for_one_that_never_ran(
    tmp_path, tool, output, arguments, why
):
    case = imported(tmp_path, *SAMPLE, *call(tool, output, **arguments))
    assert left_out(case) == [f"1 {tool} ({why})"]


def test_a_command_that_never_began_is_no_step_though_its_event_has_an_exit_code(tmp_path):
    asked, refusal = call("exec_command", "exec command rejected by user", cmd="rm a")
    case = imported(
        tmp_path,
        START,
        asked,
        ran("rm a", -1, id="1", status="declined"),
        refusal,
        ran("rm b", -1, aggregated_output="Failed to create unified exec process: No such file"),
        ran("ls"),
    )
    assert (actions(case), left_out(case)) == (["ls"], ["2 exec_command (did not run)"])


def test_a_servers_tool_is_not_taken_for_codexs_own_of_that_name(tmp_path):
    told_only = {"id": "2", "type": "mcp_tool_call", "server": "web", "tool": "submit"}
    case = imported(
        tmp_path,
        *SAMPLE,
        item("function_call", name="submit", namespace="mcp__web", call_id="3"),
        {"type": "item.completed", "item": told_only},
    )
    assert lost(case) == ["2 mcp__web__submit (cannot be replayed)"]


def test_what_the_user_changed_is_a_step_or_a_loss(tmp_path):
    note = item("message", role="user", content="<user_shell_command>\n<command>\nrm a")
    undone = item("undo_completed", "event_msg", success=True)
    case = imported(tmp_path, START, ran("rm a", source="user_shell"), note, note, undone)
    assert actions(case) == ["rm a"]
    assert lost(case) == [
        "1 undo (cannot be replayed)",
        "1 user's shell command (cannot be replayed)",
    ]
