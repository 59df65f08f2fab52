import pytest

from spanmend.cases.actions import FileEdit, Patch
from spanmend.cases.case import text_digest
from spanmend.importers.protocol import Rejected
from tests.helpers import replay
from tests.importers.effects import assert_ends_with, spoken
from tests.importers.reading import LOGS, needs_logs, read, read_path

TASK = {"source": "user", "action": "message", "args": {"content": "Count the files"}}


def call(action, content="", /, observation=None, extras=None, **args):
    return [
        {"source": "agent", "action": action, "args": args},
        {"observation": observation or action, "content": content, "extras": extras or {}},
    ]


def run(command, code=0, output="", is_input=False, **metadata):
    extras = {"metadata": {"exit_code": code, **metadata}}
    return call("run", output, extras=extras, command=command, is_input=is_input)


def events(*calls):
    listed = [{"id": id, **each} for id, each in enumerate(sum(calls, [TASK]))]
    return [each | {"cause": each["id"] - 1} if "extras" in each else each for each in listed]


SAMPLE = {
    "instance_id": "django__django-1",
    "test_result": {"git_patch": "diff --git a/a b/a"},
    "report": {"resolved": False},
    "history": events(
        run("ls", 2, "a", working_dir="/w"), call("edit", command="create", path="a", file_text="")
    ),
}


def endings(case):
    return [(str(s.action), "timeout" if s.timed_out else s.exit_code) for s in case.steps]


def left_out(case):
    return list(map(str, case.not_replayed))


def test_a_row_gives_its_task_patch_and_outcome(tmp_path):
    [case] = read(tmp_path, SAMPLE)
    assert (case.id, case.task_id) == ("django__django-1", "django__django-1")
    assert (case.task, case.outcome) == ("Count the files", "failed")
    assert case.patch == "diff --git a/a b/a\n"
    assert (case.environment.shell, case.environment.workdir) == ("persistent", "/w")
    assert (case.steps[0].exit_code, case.steps[0].output) == (2, "a")


def test_a_row_that_crashed_costs_only_itself(tmp_path):
    crashed = {"instance_id": "b", "test_result": {}, "history": None, "error": "no runtime"}
    for name in ("output.jsonl", "output.json"):
        first, second = read(tmp_path, [crashed, SAMPLE], name)
        assert (first.problem, second.id) == ("it holds no steps", "django__django-1")


def test_swe_bench_s_repository_is_copied_to_where_the_task_says(tmp_path):
    row = SAMPLE | {"history": events(run("cd / && ls"))[1:]}
    row["instruction"] = "<uploaded_files>\n/workspace/django__django__3.0\n</uploaded_files>"
    [case] = read(tmp_path, row)
    assert case.environment.image.endswith("django_1776_django-1:latest")
    assert case.environment.workdir == "/workspace/django__django__3.0"
    assert "cp -r /testbed/. /workspace/django__django__3.0" in case.environment.setup[0]


def test_the_folder_after_a_cd_is_not_the_start(tmp_path):
    log = events(run("cd /a", working_dir="/a"), run("ls", working_dir="/a"))
    assert read(tmp_path, log)[0].environment.workdir is None


def test_results_are_found_by_cause_in_any_order_and_when_ids_repeat(tmp_path):
    task, one, first, two, second = events(run("one", 1), run("two", 2))
    for name in ("log.json", "log.jsonl"):
        [case] = read(tmp_path, [task, second, one, two, first] * 2, name)
        assert endings(case) == [("one", 1), ("two", 2)] * 2
    assert endings(read(tmp_path, [two, second, task, one, first])[0]) == [("one", 1), ("two", 2)]


def test_a_command_that_falls_silent_ends_as_the_later_calls_say(tmp_path):
    log = events(
        run("make", -1, "part"),
        run("ls", -1, suffix='[Your command "ls" is NOT executed. ]'),
        run("", -1),
        run("", 2, "rest", is_input=True),
        run("serve", -1),
        run("C-c", 130, is_input=True),
        run("C-c", -1, "ERROR: No previous running command to interact with.", is_input=True),
        run("ask", -1),
        run("y", 0, is_input=True),
        run("sleep 31", -1),
        run("hang", -1),
    )
    [case] = read(tmp_path, log)
    assert endings(case) == [
        ("make", 2),
        ("serve", "timeout"),
        ("ask", 0),
        ("sleep 31", None),
        ("hang", "timeout"),
    ]
    assert {step.output for step in case.steps} == {None}
    assert left_out(case) == [
        "1 run (cannot be replayed)",
        "3 run (changes nothing)",
        "2 run (did not run)",
    ]


def test_a_slow_command_is_given_time(tmp_path):
    log = events(run("make"))
    log[1]["timestamp"], log[2]["timestamp"] = "2025-01-01T10:00:00", "2025-01-01T10:05:00"
    assert read(tmp_path, log)[0].environment.timeout == 600


def test_a_cut_output_is_not_recorded(tmp_path):
    cut = run("a", 0, "1\n[... Observation truncated due to length ...]\n9")
    [case] = read(tmp_path, events(cut, run("b", 0, "9", prefix="[Previous command outputs")))
    assert [step.output for step in case.steps] == [None, None]


def test_every_other_call_is_named_and_counted(tmp_path):
    log = events(
        run("ls"),
        call("think"),
        call("run", "Cannot execute multiple commands at once.", "error", command="a\nb"),
        call("run", observation="null", command="rm", confirmation_state="awaiting_confirmation"),
        call("edit", "ERROR:\nNo replacement", command="str_replace", path="a", old_str="b"),
        call("run_ipython", code="open_file('a.py', 3)"),
        call("run_ipython", code="open_file('a'); os.remove('a')"),
        call("browse_interactive"),
        run("last")[:1],
    )
    assert left_out(read(tmp_path, log)[0]) == [
        "1 browse_interactive (cannot be replayed)",
        "1 edit (did not run)",
        "2 run (did not run)",
        "1 run (has no result)",
        "1 run_ipython (cannot be replayed)",
        "1 run_ipython (changes nothing)",
        "1 think (changes nothing)",
    ]


def test_early_pairs_have_no_ids_and_end_with_the_prompt(tmp_path):
    output = "a\r\n[Python Interpreter: /bin/python]\nroot@box:/w # "
    pair = call("run", output, extras={"exit_code": 1}, command="ls")
    [case] = read(tmp_path, SAMPLE | {"history": [pair, pair]})
    assert [(step.exit_code, step.output) for step in case.steps] == [(1, "a\n")] * 2


def sdk(tool, action, kind="ObservationEvent", **observation):
    both = {"source": "agent", "tool_name": tool, "tool_call_id": "same"}
    seen = {"observation": observation} if observation else {}
    return [{"kind": "ActionEvent", "action": action, **both}, {"kind": kind, **seen, **both}]


def test_the_sdk_s_events(tmp_path):
    text = [{"type": "text", "text": "Hello"}]
    create = {"command": "create", "path": "a", "file_text": "b"}
    log = [
        {
            "kind": "MessageEvent",
            "source": "user",
            "llm_message": {"role": "user", "content": text},
        },
        *sdk("terminal", {"command": "ls", "timeout": 900}, content=text, exit_code=1),
        *sdk("execute_bash", {"command": "pwd"}, output="/", exit_code=0),
        *sdk("file_editor", create, content=text, is_error=False),
        *sdk("file_editor", create, content=text, is_error=True),
        *sdk("apply_patch", {"patch": "*** Begin Patch"}, is_error=False),
        *sdk("terminal", None, "AgentErrorEvent"),
        *sdk("terminal", {"command": "rm a"}, "UserRejectObservation"),
    ]
    [case] = read(tmp_path, log, "events.jsonl")
    assert (case.task, case.environment.timeout) == ("Hello", 900)
    assert [(s.exit_code, s.output) for s in case.steps[:2]] == [(1, "Hello"), (0, "/")]
    assert case.actions[2:] == (FileEdit(path="a", new="b"), Patch(text="*** Begin Patch"))
    assert left_out(case) == ["1 file_editor (did not run)", "2 terminal (did not run)"]


def test_file_tools_have_their_effect_in_the_sandbox(tmp_path):
    code = "print(file_editor(**{'command': 'create', 'path': '/app/a', 'file_text': '1\\n2\\n'}))"
    part = {"new_content": "two"}
    log = events(
        call("run_ipython", "File created", code=code),
        call("edit", extras=part, command="str_replace", path="a", old_str="2", new_str="two"),
        call("edit", command="insert", path="a", insert_line=1, new_str="between"),
        call("write", path="b", content="written"),
        call("edit", extras={"new_content": "drafted\n"}, path="c", content="# ..."),
        run("cd /; export X=kept"),
        run("cat app/[abc]; echo $X", 0, "1\nbetween\ntwo\nwritten\ndrafted\nkept"),
    )
    [case] = read(tmp_path, log)
    result = replay(tmp_path, case.model_dump(mode="json"), strict=True)
    assert (result.ended, result.replay.compared, result.replay.diverged) == ("reproduced", 7, ())


@needs_logs
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("basic.json", [([], 1, 0)]),
        ("basic_gui_mode.json", [([0, "timeout"], 2, 0)]),
        ("wrong_initial_state.json", [([0], 0, 0)]),
        (
            "multi_swe_bench-output.jsonl.gz",
            [
                ([0] * 8 + [127] * 3 + [2] * 2, 1, 1),
                ([0] * 10 + [1, 2], 1, 10),
                ([0] * 12 + [1] * 4 + [100] * 2 + [2] * 6, 4, 12),
            ],
        ),
    ],
)
def test_the_public_logs(name, expected):
    cases = read_path(LOGS / "openhands" / name)
    assert not any(isinstance(case, Rejected) for case in cases)
    for case, (codes, edits, failed) in zip(cases, expected, strict=True):
        steps = zip(case.steps, endings(case), strict=True)
        ended = [ending for step, (_, ending) in steps if step.action.kind == "command"]
        assert (sorted(ended, key=str), len(case.steps) - len(ended)) == (codes, edits)
        assert sum(each.count for each in case.not_replayed if each.tool == "edit") == failed
        assert not any(each.may_matter for each in case.not_replayed)


def test_thoughts_go_to_steps_and_the_finishing_message_is_the_claim(tmp_path):
    slow = call("run", extras={"metadata": {"exit_code": -1}}, command="make", thought="Build.")
    finish = call("finish", thought="So.", final_thought="Done.")
    [case] = read(tmp_path, events(slow, run(""), run("ls"), finish))
    assert spoken(case) == ["Build.", None, "Done."]


def test_a_sub_agents_finish_is_no_claim(tmp_path):
    begin, end = call("delegate")
    log = [[begin], call("run", command="ls", thought="Mine."), call("finish", thought="Found.")]
    assert spoken(read(tmp_path, events(*log, [end]))[0]) == ["Mine.", None]
    done = call("message", content="Done.")[:1]
    assert spoken(read(tmp_path, events(*log, [end], done))[0]) == ["Mine.", "Done."]


def test_the_sdk_s_events_give_the_agents_words(tmp_path):
    acts = {"kind": "ActionEvent", "source": "agent", "tool_call_id": "1"}
    log = [
        acts
        | {"tool_name": "terminal", "action": {"command": "a"}, "thought": [{"text": "Look."}]},
        {"kind": "ObservationEvent", "tool_call_id": "1", "observation": {"exit_code": 0}},
        acts | {"tool_name": "finish", "action": {"message": "Done."}, "thought": 5},
    ]
    assert spoken(read(tmp_path, log)[0]) == ["Look.", "Done."]


def edited(before, after, **arguments):
    given = {"command": "str_replace", "path": "/app/conf.py", **arguments}
    return sdk("file_editor", given, old_content=before, new_content=after)


@pytest.mark.parametrize(
    ("before", "after", "arguments"),
    [
        # Both strings were stripped, and in later versions only the old one.
        ("P = 80\nH\n", "P = 8080\nH\n", {"old_str": "\nP = 80\n", "new_str": "\nP = 8080\n"}),
        ("P = 80\nH\n", "\nP = 8080\n\nH\n", {"old_str": "\nP = 80\n", "new_str": "\nP = 8080\n"}),
        ("\ta\nb\n", "        a\nc\n", {"old_str": "b", "new_str": "c"}),
        ("a\nb", "a\nbc\n", {"command": "insert", "insert_line": 2, "new_str": "c"}),
        ("a\nb\n", "a\n", {"command": "undo_edit"}),
    ],
    ids=["stripped", "old stripped", "tabs", "no last newline", "undo"],
)
def test_an_edit_has_the_effect_that_the_log_records(tmp_path, before, after, arguments):
    create = sdk("file_editor", {"command": "create", "path": "conf.py", "file_text": before}, a=1)
    [case] = read(tmp_path, [*create, *edited(before, after, **arguments)])
    step = case.steps[1]
    assert (step.file_before, step.file_after) == (text_digest(before), text_digest(after))
    assert_ends_with(tmp_path, case, "cat conf.py", after)


@pytest.mark.slow
def test_a_stripped_match_replays_and_another_start_file_is_noticed(tmp_path):
    strings = {"old_str": "\nP = 80\n", "new_str": "\nP = 8080\n"}
    [case] = read(tmp_path, edited("P = 80\nH\n", "P = 8080\nH\n", **strings))
    document = case.model_dump(mode="json") | {"check": {"command": "grep -x 'P = 8080' conf.py"}}
    for rest, ended in (("H", "reproduced"), ("other", "diverged")):
        (folder := tmp_path / rest).mkdir()
        document["environment"]["setup"] = [f"printf 'P = 80\\n{rest}\\n' > conf.py"]
        result = replay(folder, document)
        assert result.ended == ended
        assert ended == "diverged" or result.replay.check_passed


def test_an_edit_that_matched_keeps_its_strings_and_they_are_not_taken_for_the_file(tmp_path):
    strings = {"old_str": "a", "new_str": "b"}
    [case] = read(tmp_path, [*edited("xa\n", "xb\n", **strings), *edited("a", "b", **strings)])
    assert case.actions == (FileEdit(path="/app/conf.py", old="a", new="b"),) * 2
    assert [step.file_after for step in case.steps] == [text_digest("xb\n"), None]


def test_the_gemini_tools_have_their_effect(tmp_path):
    replace = {"file_path": "a", "old_string": "1", "new_string": "2", "expected_replacements": 2}
    log = [
        *sdk("write_file", {"file_path": "a", "content": "1 1\n"}, new_content="1 1\n"),
        *sdk("read_file", {"file_path": "a"}, is_error=False),
        *sdk("list_directory", {"dir_path": "."}, is_error=False),
        *sdk("edit", replace, old_content="1 1\n", new_content="2 2\n"),
        *sdk("edit", replace, is_error=True),
        *sdk("edit", {"file_path": "b", "old_string": "", "new_string": "3\n"}, new_content="3\n"),
    ]
    [case] = read(tmp_path, log)
    assert left_out(case) == [
        "1 edit (did not run)",
        "1 list_directory (changes nothing)",
        "1 read_file (changes nothing)",
    ]
    assert case.steps[1].file_before == text_digest("1 1\n")
    assert_ends_with(tmp_path, case, "cat a b", "2 2\n3\n")


def test_what_may_have_run_is_not_taken_to_be_refused(tmp_path):
    began, crashed = sdk("terminal", {"command": "make"}, "AgentErrorEvent")
    log = [
        *sdk("terminal", {"command": "ls"}, exit_code="0"),
        *sdk("terminal", {"command": "false"}, metadata={"exit_code": 1.0, "prefix": None}),
        *sdk("task", {"prompt": "Mend it"}, is_error=True),
        began,
        crashed | {"error": "Tool call interrupted before completion."},
        sdk("terminal", {}, exit_code=0)[1] | {"tool_call_id": "gone"},
    ]
    [case] = read(tmp_path, log)
    assert endings(case) == [("ls", 0), ("false", 1)]
    assert left_out(case) == [
        "1 result without its call (cannot be replayed)",
        "1 task (cannot be replayed)",
        "1 terminal (has no result)",
    ]
