"""Claude Code's sub-agents, rewinds and file tools, and the copies of files in its logs."""

import json

import pytest

from tests.helpers import explain, replay
from tests.importers.effects import assert_ends_with, left_out
from tests.importers.reading import read_path
from tests.importers.test_claude_code import TASK, bash, call, imported, result, said


def commands(case):
    return [str(step.action) for step in case.steps]


def at(second, lines):
    return [{**line, "timestamp": f"2026-03-02T10:00:{second:02}.000Z"} for line in lines]


def save_sub_agent(folder, agent, lines, started_by=None):
    (home := folder / "log/subagents").mkdir(parents=True, exist_ok=True)
    own = ({**line, "isSidechain": True, "agentId": agent} for line in lines)
    (home / f"agent-{agent}.jsonl").write_text("\n".join(map(json.dumps, own)))
    if started_by:
        (home / f"agent-{agent}.meta.json").write_text(json.dumps({"toolUseId": started_by}))


def delegating(agent, **details):
    return [call("Agent", agent), result("", agent, toolUseResult={"agentId": agent, **details})]


def progress(agent, lines):
    data = ({"type": "agent_progress", "agentId": agent, "message": line} for line in lines)
    return [{"type": "progress", "parentToolUseID": agent, "data": each} for each in data]


def test_a_sub_agents_own_sub_agent_is_replayed_in_its_place(tmp_path):
    save_sub_agent(tmp_path, "outer", [*bash("b"), *delegating("inner"), *bash("d")])
    lines = [*bash("a"), *delegating("outer"), *bash("e")]
    assert "1 Agent (cannot be replayed)" in left_out(imported(tmp_path, *lines))
    save_sub_agent(tmp_path, "inner", bash("c"))
    case = imported(tmp_path, *lines)
    assert (commands(case), left_out(case)) == ([*"abcde"], ["2 Agent (changes nothing)"])


def test_a_background_sub_agents_steps_come_when_they_ran(tmp_path):
    save_sub_agent(tmp_path, "x", [*at(2, bash("a")), *at(4, bash("c"))])
    lines = [*at(1, delegating("x", isAsync=True)), *at(3, bash("b")), *at(5, bash("d"))]
    assert commands(imported(tmp_path, *lines)) == [*"abcd"]


def test_a_call_in_the_turn_that_starts_a_sub_agent_waits_for_it(tmp_path):
    save_sub_agent(tmp_path, "x", bash("a"))
    (start, report), (command, output) = delegating("x"), bash("b")
    assert commands(imported(tmp_path, start, command, report, output)) == [*"ab"]


def test_a_sub_agent_that_was_interrupted_is_found_by_its_file(tmp_path):
    save_sub_agent(tmp_path, "x", at(2, bash("a")), started_by="t")
    stopped = result("[Request interrupted by user for tool use]", "t", error=True)
    case = imported(tmp_path, *at(1, [call("Task", "t")]), *at(3, [stopped, *bash("b")]))
    assert (commands(case), left_out(case)) == ([*"ab"], ["1 Task (changes nothing)"])


def test_progress_lines_give_a_sub_agents_steps_unless_its_file_does(tmp_path):
    start, report = delegating("x", totalToolUseCount=2)
    case = imported(tmp_path, start, *progress("x", bash("a")), report, *bash("c"))
    assert (commands(case), left_out(case)) == ([*"ac"], ["1 Agent (cannot be replayed)"])
    lines = [start, *progress("x", [*bash("a"), *bash("b")]), report, *bash("c")]
    whole = imported(tmp_path, *lines)
    assert (commands(whole), left_out(whole)) == ([*"abc"], ["1 Agent (changes nothing)"])
    save_sub_agent(tmp_path, "x", [*bash("a"), *bash("b")])
    assert imported(tmp_path, *lines) == whole


def test_a_sub_agent_that_should_only_read_is_not_taken_to_have_done_so(tmp_path):
    lines = [call("Task", "t", subagent_type="Explore"), result("Found", "t"), *bash("a")]
    assert left_out(imported(tmp_path, *lines)) == ["1 Task (cannot be replayed)"]


def test_in_a_project_folder_a_sub_agents_file_is_no_case(tmp_path):
    save_sub_agent(tmp_path, "x", bash("a"), started_by="x")
    case = imported(tmp_path, *delegating("x"))
    assert read_path(tmp_path) == [case]
    (tmp_path / "talk.jsonl").write_text(f"{json.dumps(TASK)}\n{json.dumps(TASK)}")
    assert read_path(tmp_path)[1].harmless
    assert read_path(tmp_path / "log/subagents/agent-x.jsonl")[0].id == "s-x"


def test_a_torn_line_makes_the_case_incomplete_and_a_stray_remark_does_not(tmp_path):
    lines = [*map(json.dumps, bash("a")), "warning: slow", '{"parentUuid":"1', json.dumps(TASK)]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    (case,) = read_path(tmp_path / "log.jsonl")
    assert left_out(case) == ["1 unreadable line (cannot be replayed)"]


def edit(path, before, old, new):
    details = {"originalFile": before}
    given = {"file_path": f"/app/{path}", "old_string": old, "new_string": new}
    return [call("Edit", **given), result("Updated", toolUseResult=details)]


def prompt(parent):
    return said("user", {"type": "text", "text": "Go"}, parentUuid=parent, cwd="/app")


def rewound(*later):
    made = result("Created", toolUseResult={"type": "create"})
    return [
        *(prompt(None), *bash(r"printf 'n=1\r\nx\r\n' > a; printf 'one\r\n' > b")),
        *(prompt("1"), *bash("touch kept"), *edit("a", "n=1\nx\n", "1", "9")),
        *(*edit("b", "one\n", "one", "two"), call("Write", file_path="/app/c", content="c"), made),
        *(prompt("1"), *later),
    ]


def test_a_rewind_that_put_files_back_is_undone(tmp_path):
    case = imported(tmp_path, *rewound(*edit("a", "n=1\nx\n", "1", "3")))
    assert_ends_with(tmp_path, case, r"ls; cat a b | tr '\r' R", "a\nb\nkept\nn=3R\nxR\noneR\n")


def test_a_rewind_that_kept_the_files_changes_nothing(tmp_path):
    case = imported(tmp_path, *rewound(*edit("a", "n=9\nx\n", "9", "3")))
    assert (len(case.steps), left_out(case)) == (6, [])


@pytest.mark.parametrize("found", [None, "n=1\nx\n", "n=9\nx\n"])
def test_a_rewind_that_no_edit_tells_of_before_a_command_writes_is_a_loss(tmp_path, found):
    case = imported(tmp_path, *rewound(*bash("git checkout a"), *edit("a", found, "x", "y")))
    assert (len(case.steps), left_out(case)) == (7, ["1 rewind (cannot be replayed)"])


def test_a_sub_agents_file_that_holds_too_little_is_a_loss(tmp_path):
    notice = "<task-notification>\n<task-id>x</task-id>\n<usage><tool_uses>2</tool_uses></usage>"
    background = [*delegating("x", isAsync=True), said("user", {"type": "text", "text": notice})]
    resumed = [*delegating("x", totalToolUseCount=1), *delegating("x", totalToolUseCount=1)]
    save_sub_agent(tmp_path, "x", bash("a"))
    for lines in (background, resumed):
        assert all(each.may_matter for each in imported(tmp_path, *lines).not_replayed)
    with (tmp_path / "log/subagents/agent-x.jsonl").open("a") as file:
        file.write('\n{"type": "assis')
    assert "1 sub-agent (cannot be replayed)" in left_out(imported(tmp_path, *delegating("x")))


def test_a_finding_on_an_incomplete_log_says_that_the_fault_may_lie_elsewhere(tmp_path):
    case = imported(tmp_path, *bash("touch renamed"), *delegating("lost")).model_dump(mode="json")
    found = explain(tmp_path, case | {"check": {"command": "test ! -e renamed"}}, check_runs=1)
    assert found.finding.endswith("may instead lie in calls that could not be replayed: 1 Agent.")


def test_the_time_in_a_generated_file_is_no_divergence(tmp_path):
    generating = bash('echo "# $(date "+%F %H:%M")" > m; echo x >> m')
    case = imported(tmp_path, TASK, *generating, *edit("m", "# 2020-01-02 03:04\nx\n", "x", "y"))
    assert_ends_with(tmp_path, case, "tail -1 m", "y\n")


def test_a_line_added_to_a_crlf_file_ends_in_crlf(tmp_path):
    lines = [TASK, *bash(r"printf 'a\r\nc\r\n' > f"), *edit("f", "a\nc\n", "a", "a\nb")]
    assert_ends_with(tmp_path, imported(tmp_path, *lines), r"tr '\r' R < f", "aR\nbR\ncR\n")


def test_a_notebooks_edit_writes_what_the_log_says_that_it_became(tmp_path):
    editing = call("NotebookEdit", notebook_path="/app/n.ipynb", new_source="2")
    done = result("Updated", toolUseResult={"original_file": "[1]", "updated_file": "[2]"})
    failed = result("No such cell", toolUseResult={"error": "No such cell", "updated_file": ""})
    case = imported(tmp_path, TASK, editing, done, editing, failed, editing, result("Updated"))
    assert left_out(case) == ["1 NotebookEdit (cannot be replayed)", "1 NotebookEdit (did not run)"]
    assert_ends_with(tmp_path, case, "cat n.ipynb", "[2]")


@pytest.mark.parametrize("shell", ["fresh", "persistent"])
def test_a_file_that_is_not_as_the_log_shows_it_is_a_divergence(tmp_path, shell):
    steps = [*bash("echo one > f"), *(line for _ in range(20) for line in bash("true"))]
    case = imported(tmp_path, TASK, *steps, *edit("f", "one\nadded by hand\n", "one", "two"))
    found = replay(tmp_path, case.with_environment(shell=shell).model_dump(mode="json"))
    assert found.ended == "diverged"
    assert "before it, /app/f is not as the log shows it" in found.reason
