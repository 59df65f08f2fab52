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
            None,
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
    assert "another file" in read(tmp_path, start, "trajectory.json")[0].warnings[0]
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
