import json
from collections import Counter

import pytest

from tests.importers.effects import assert_ends_with, left_out, spoken, told
from tests.importers.reading import LOGS, needs_logs, read, read_path


def trajectory(agent, *steps, **more):
    return {"schema_version": "ATIF-v1.6", "agent": {"name": agent}, "steps": list(steps), **more}


def call(tool, result="ok", **arguments):
    return {
        "source": "agent",
        "tool_calls": [{"tool_call_id": "1", "function_name": tool, "arguments": arguments}],
        "observation": {"results": [{"source_call_id": "1", "content": result}]},
    }


def message(text, *results):
    observation = {"results": [{"content": result} for result in results]}
    return {"source": "agent", "message": text, "observation": observation}


def imported(folder, agent, *steps):
    (case,) = read(folder, trajectory(agent, *steps))
    return case


SAMPLE = trajectory("any", {"source": "user", "message": "Count"}, call("bash", command="ls"))


@pytest.mark.parametrize(
    ("agent", "step", "exit_code", "output"),
    [
        (
            "claude-code",
            call("Bash", "Exit code 2\nno\n\n[error] tool reported failure", command="a"),
            2,
            "no",
        ),
        ("claude-code", call("Bash", "x\n\n[stdout]\nx", command="a"), 0, "x"),
        ("codex", call("shell_command", "Exit code: 1\nOutput:\nx", command="a"), 1, "x"),
        (
            "codex",
            {**call("shell", "x", command=["a"]), "extra": {"tool_metadata": {"exit_code": 1}}},
            1,
            "x",
        ),
        (
            "openhands",
            call("execute_bash", "x\n[Command finished with exit code 3]", command="a"),
            3,
            "x",
        ),
        ("openhands", call("execute_bash", "x", command="a"), None, None),
        ("gemini-cli", call("run_shell_command", "Output: x\nExit Code: 4", command="a"), 4, None),
        ("mini-swe-agent", call("bash", '{"returncode": 5, "output": "x"}', command="a"), 5, "x"),
        (
            "mini-swe-agent",
            message("```bash\na\n```", "<returncode>6</returncode>\n<output>\nx</output>"),
            6,
            "x",
        ),
        ("terminus-2", message("<keystrokes duration='1'>a\n</keystrokes>", "x"), None, None),
    ],
)
def test_each_agents_way_to_report_a_command(tmp_path, agent, step, exit_code, output):
    assert told(imported(tmp_path, agent, step)) == [("a", exit_code, output)]


def test_results_without_ids_go_by_order_and_the_submit_command_has_none(tmp_path):
    submit = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    a, b, c, d = (call("bash", command=text)["tool_calls"] for text in ("a", "b", "c", submit))
    both = message("", "<returncode>1</returncode>", "<returncode>2</returncode>")
    steps = [{**both, "tool_calls": a + b}, {**message(""), "tool_calls": c + d}]
    case = imported(tmp_path, "mini-swe-agent", *steps)
    assert told(case) == [("a", 1, None), ("b", 2, None), (submit, None, None)]
    assert left_out(case) == ["1 bash (has no result)"]


def test_file_tools_have_their_effect(tmp_path):
    case = imported(
        tmp_path,
        "gemini-cli",
        call("write_file", file_path="f", content="a a\n"),
        call("replace", None, file_path="f", old_string="a", new_string="x"),
        call("replace", file_path="f", old_string="a", new_string="b", expected_replacements=2),
        call("str_replace_editor", command="insert", path="f", insert_line=0, new_str="c"),
        call("read_file"),
        call("browser"),
    )
    assert left_out(case) == [
        "1 browser (cannot be replayed)",
        "1 read_file (changes nothing)",
        "1 replace (did not run)",
    ]
    assert_ends_with(tmp_path, case, "cat f", "c\nb b\n")


def test_either_file_of_a_continued_run_gives_the_whole(tmp_path):
    first, second = (call("bash", command=text) for text in "ab")
    start = trajectory("any", first, continued_trajectory_ref="trajectory.cont-1.json")
    (part,) = read(tmp_path, start, "trajectory.json")
    assert left_out(part) == ["1 part in another file (cannot be replayed)"]
    rest = trajectory("any", {**first, "is_copied_context": True}, second)
    (case,) = read(tmp_path, rest, "trajectory.cont-1.json")
    assert [str(action) for action in case.actions] == ["a", "b"]
    assert read_path(tmp_path / "trajectory.json") == [case]


@pytest.mark.parametrize("reference", ["../other.json", "link.json", "log.json"])
def test_a_continuation_leads_neither_out_of_the_folder_nor_in_a_circle(tmp_path, reference):
    (tmp_path / "other.json").write_text(json.dumps(SAMPLE))
    (folder := tmp_path / "logs").mkdir()
    (folder / "link.json").symlink_to(tmp_path / "other.json")
    (case,) = read(folder, {**SAMPLE, "continued_trajectory_ref": reference})
    assert len(case.steps) == 1


@pytest.mark.parametrize(
    ("name", "text", "task_id", "outcome"),
    [
        ("verifier/reward.txt", "0\n", "count", "failed"),
        ("verifier/reward.txt", "", "count", None),
        ("verifier/reward.json", '{"reward": 1.0, "style": 0}', "count", "passed"),
        ("result.json", '{"task_name": "count-all"}', "count-all", None),
        ("config.json", '{"task": {"path": "tasks/count-all"}}', "count-all", None),
    ],
)
def test_a_trial_tells_the_task_and_the_outcome(tmp_path, name, text, task_id, outcome):
    trial = tmp_path / "count__x1"
    for folder in ("agent", "verifier"):
        (trial / folder).mkdir(parents=True)
    (trial / name).write_text(text)
    (case,) = read(trial / "agent", SAMPLE, "trajectory.json")
    assert (case.id, case.task, case.task_id, case.outcome) == (
        trial.name,
        "Count",
        task_id,
        outcome,
    )


@needs_logs
@pytest.mark.parametrize(
    ("pattern", "exit_codes", "others"),
    [
        ("claude-code-regex-log", {0: 1}, 0),
        ("claude-code-openssl-*", {0: 14, 127: 6, 2: 1}, 0),
        ("openhands_*", {0: 1}, 1),
        ("terminus_2_*", {None: 5}, 2),
        ("*_timeout.json", {None: 3}, 0),
        ("*_invalid_json.json", {None: 1}, 3),
    ],
)
def test_public_logs(pattern, exit_codes, others):
    cases = read_path(*(LOGS / "atif").glob(pattern))
    assert cases
    for case in cases:
        assert Counter(step.exit_code for step in case.steps) == exit_codes
        assert sum(each.count for each in case.not_replayed) == others


@pytest.mark.parametrize(
    ("agent", "steps"),
    [
        (
            "claude-code",
            [
                message("Look."),
                call("Bash", command="a") | {"message": "Executed Bash toolu_1"},
                message("Done."),
                message("Found.") | {"extra": {"is_sidechain": True}},
            ],
        ),
        ("codex", [call("shell", command="a") | {"message": "Look."}, message("Done.")]),
        ("mini-swe-agent", [message("THOUGHT: Look.\n```bash\na\n```", ""), message("Done.")]),
        (
            "openhands",
            [
                message("Look.\n<function=execute_bash><parameter=command>a", ""),
                call("finish", message="Done.") | {"message": "So."},
            ],
        ),
        (
            "terminus-2",
            [
                message(json.dumps({"plan": "Look.", "commands": [{"keystrokes": "a\n"}]})),
                message("<analysis>Done.</analysis><task_complete>true"),
            ],
        ),
    ],
)
def test_each_agents_way_to_give_its_words(tmp_path, agent, steps):
    assert spoken(imported(tmp_path, agent, *steps)) == ["Look.", "Done."]


def flagged(step, **extra):
    step["observation"]["results"][0]["extra"] = extra
    return step


def unanswered(step):
    return step | {"observation": None}


def test_what_opencode_refused_is_no_step(tmp_path):
    slow = "<bash_metadata>\nbash tool terminated command after exceeding timeout 5 ms"
    case = imported(
        tmp_path,
        "opencode",
        call("bash", "", command="echo good > a"),
        flagged(call("write", "Read it first.", filePath="a", content="bad"), error="Read it"),
        flagged(call("bash", "The user denied this call.", command="rm a"), error="Denied"),
        flagged(call("bash", "Tool execution aborted", command="make"), error="aborted"),
        flagged(call("task", "It crashed."), error="It crashed."),
        call("bash", slow, command="sleep 9"),
    )
    assert [(str(step.action), step.timed_out) for step in case.steps] == [
        ("echo good > a", False),
        ("sleep 9", True),
    ]
    assert left_out(case) == [
        "1 bash (cannot be replayed)",
        "1 bash (did not run)",
        "1 task (cannot be replayed)",
        "1 write (did not run)",
    ]


@pytest.mark.parametrize("flag", [{"is_error": True}, {"status": "error"}, {"error": "failed"}])
def test_a_flag_of_failure_does_not_say_that_a_command_never_ran(tmp_path, flag):
    case = imported(
        tmp_path,
        "pi",
        flagged(call("bash", "no\n\nCommand exited with code 2", command="a"), **flag),
        flagged(call("bash", "no", command="b"), **flag),
        flagged(call("write", "no", path="f", content=""), **flag),
    )
    assert told(case) == [("a", 2, None)]
    assert left_out(case) == ["1 bash (has no result)", "1 write (did not run)"]


@pytest.mark.parametrize(
    "result", ['{"returncode": 0.0}', '{"returncode": "0"}', "<returncode>0.0</returncode>"]
)
def test_an_exit_code_that_went_through_a_table(tmp_path, result):
    assert told(imported(tmp_path, "any", call("bash", result, command="a"))) == [("a", 0, None)]


def test_commands_whose_result_harbor_overwrote_are_steps(tmp_path):
    case = imported(
        tmp_path,
        "openhands-sdk",
        unanswered(call("terminal", command="a")),
        unanswered(call("terminal", command="refused", colour="red")),
        unanswered(call("file_editor", command="create", path="f", file_text="")),
        call("file_editor", "Ran into [Errno 2] x", command="create", path="f", file_text=""),
        call("terminal", command="b"),
        unanswered(call("terminal", command="last")),
    )
    assert told(case) == [("a", None, None), ("b", None, None)]
    assert left_out(case) == [
        "1 file_editor (did not run)",
        "1 file_editor (has no result)",
        "2 terminal (has no result)",
    ]


def test_swe_agents_actions_have_their_effect(tmp_path):
    def acts(action, seen=None):
        step = call("swe_agent_action", seen, raw_action=action)
        return step if seen else unanswered(step)

    case = imported(
        tmp_path,
        "swe-agent",
        acts("echo a > f")
        | {"message": "Look.\n```\necho a > f\n```", "reasoning_content": "Look."},
        acts(
            "str_replace_editor str_replace f --old_str a --new_str b", "The file f has been edited"
        ),
        acts("nohup rm f"),
        acts("cat f", "b\n"),
    )
    assert (len(case.steps), case.steps[0].said) == (3, "Look.")
    assert left_out(case) == ["1 bash (has no result)"]
    assert_ends_with(tmp_path, case, "cat f", "b\n")


def cursor(tool, ending, **arguments):
    return call(f"{tool}ToolCall", json.dumps(ending), **arguments)


@pytest.mark.slow
def test_cursors_tools_have_their_effect(tmp_path):
    edited = {"beforeFullFileContent": "a\nb\na\n", "afterFullFileContent": "a\nb\nc\n"}
    case = imported(
        tmp_path,
        "cursor-cli",
        cursor("shell", {"success": {}}, command="touch g", workingDirectory=""),
        cursor("shell", {"failure": {"exitCode": 1}}, command="false"),
        cursor("shell", {"rejected": {}}, command="touch h"),
        cursor("edit", {"success": {"afterFullFileContent": "a\nb\na\n"}}, path="f"),
        cursor("edit", {"success": edited}, path="f", streamContent="c"),
        cursor("edit", {"success": {}}, path="f", streamContent="part"),
        cursor("edit", {"error": {}}, path="f"),
        cursor("write", {"success": {}}, path="w", fileText=""),
        cursor("delete", {"success": {}}, path="g"),
        cursor("read", {"success": {}}, path="f"),
        cursor("mcp", {"error": {}}),
    )
    assert [step.exit_code for step in case.steps] == [0, 1, 0, 0, 0, 0]
    assert left_out(case) == [
        "1 editToolCall (cannot be replayed)",
        "1 editToolCall (did not run)",
        "1 mcpToolCall (cannot be replayed)",
        "1 readToolCall (changes nothing)",
        "1 shellToolCall (did not run)",
    ]
    assert_ends_with(tmp_path, case, "ls; cat f", "f\nw\na\nb\nc\n")


def runs(command, second=None):
    time = {} if second is None else {"timestamp": f"2026-01-01T10:00:{second:02}Z"}
    return call("bash", command=command) | time


def starts(step=None, **reference):
    step = step or call("task")
    step["observation"]["results"][0]["subagent_trajectory_ref"] = [reference]
    return step


def with_sub_agents(folder, steps, *embedded):
    (case,) = read(folder, trajectory("any", *steps, subagent_trajectories=list(embedded)))
    return "".join(map(str, case.actions)), left_out(case)


LOST = "1 sub-agent (cannot be replayed)"


def test_sub_agents_calls_stand_where_they_were_started(tmp_path):
    (tmp_path / "sub.json").write_text(json.dumps(trajectory("any", runs("c"))))
    copied = runs("a") | {"is_copied_context": True}
    nested = starts(trajectory_path="/logs/agent/sub.json")
    sub = trajectory("any", copied, runs("b"), nested, trajectory_id="s")
    steps = [runs("a"), starts(trajectory_id="s"), runs("d"), starts(trajectory_id="s")]
    assert with_sub_agents(tmp_path, steps, sub) == ("abcd", ["3 task (changes nothing)"])


@pytest.mark.parametrize("is_referenced", [True, False])
def test_a_sub_agent_in_the_background_is_placed_by_time(tmp_path, is_referenced):
    sub = trajectory("any", runs("b", 3), runs("d", 5), runs("f", 7), trajectory_id="s")
    start = [starts(runs("", 2) | call("task"), trajectory_id="s")] * is_referenced
    steps = [runs("a", 1), *start, runs("c", 4), runs("e", 6)]
    assert with_sub_agents(tmp_path, steps, sub)[0] == "abcdef"


@pytest.mark.parametrize(
    "reference",
    [
        {"trajectory_id": "gone"},
        {"session_id": "old"},
        {"trajectory_path": "gone.json"},
        {"trajectory_path": "../outside.json"},
        {"trajectory_path": "log.json"},
    ],
)
def test_a_missing_sub_agent_makes_the_case_incomplete(tmp_path, reference):
    (tmp_path / "outside.json").write_text(json.dumps(SAMPLE))
    (folder := tmp_path / "logs").mkdir()
    actions, others = with_sub_agents(folder, [runs("a"), starts(**reference)])
    assert (actions, LOST in others) == ("a", True)


def test_a_sub_agent_that_has_no_place_or_is_a_commands_own_is_lost(tmp_path):
    sub = trajectory("any", runs("b"), trajectory_id="s")
    assert with_sub_agents(tmp_path, [runs("a")], sub) == ("a", [LOST])
    assert with_sub_agents(tmp_path, [starts(runs("a"), trajectory_id="s")], sub) == ("a", [LOST])


def test_the_helpers_that_summarise_are_not_missed(tmp_path):
    summary = message("", "") | {"source": "system", "extra": {"context_management": {}}}
    steps = [runs("a"), starts(summary, trajectory_path="gone.json")]
    assert with_sub_agents(tmp_path, steps) == ("a", [])


def test_a_sub_agents_words_are_no_claim(tmp_path):
    sub = trajectory("any", runs("a"), call("read") | {"message": "Found."}, trajectory_id="s")
    log = trajectory("any", starts(trajectory_id="s"), subagent_trajectories=[sub])
    assert spoken(read(tmp_path, log)[0]) == [None, None]


def test_a_result_shows_that_a_call_in_an_unknown_form_ran(tmp_path):
    case = imported(tmp_path, "any", runs("a"), message("<run>rm f</run>", "Removed."))
    assert left_out(case) == ["1 result without its call (cannot be replayed)"]


def test_the_command_of_a_codex_script_is_a_step(tmp_path):
    source = 'await tools.exec_command({"cmd":"echo a > a.txt"})'
    case = imported(tmp_path, "codex", call("exec", "Script completed", input=source))
    assert ([*map(str, case.actions)], case.not_replayed) == (["echo a > a.txt"], ())
