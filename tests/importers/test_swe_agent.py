import json
from shlex import join

import pytest

from spanmend.importers.harnesses.swe_agent_words import words
from tests.helpers import replay
from tests.importers.effects import spoken
from tests.importers.reading import LOGS, needs_logs, read, read_path

UPDATED = "File updated. Please review the changes\n"
REPLACED = "Text replaced. Please review the changes\n"


def step(action, observation="", folder="/app", **fields):
    state = {"open_file": "n/a", "working_dir": folder}
    return {"action": action, "observation": observation, "state": state, **fields}


def window(*lines, first=1, total=None, path="/app/f"):
    numbered = "".join(f"{number}:{line}\n" for number, line in enumerate(lines, first))
    return f"[File: {path} ({len(lines) if total is None else total} lines total)]\n{numbered}"


def case_of(folder, *steps):
    [case] = read(folder, {"trajectory": list(steps)})
    return case


def steps(case):
    return [(str(step.action), step.exit_code, step.output) for step in case.steps]


def leaves(folder, case, text):
    check = {"command": f"{join(['printf', '%s', text])} | diff - /app/f"}
    result = replay(folder, {**case.model_dump(mode="json"), "check": check})
    return (result.replay.diverged, result.replay.check_passed) == ((), True)


SAMPLE = {
    "trajectory": [step("edit 1:1\nx\nend_of_edit", window("x")), step("cat f", "x\r\n")],
    "history": [{"role": "user", "content": "Hello\nISSUE:\nCount\n\nINSTRUCTIONS:"}],
    "info": {"submission": "\r\ndiff --git a/f b/f\r\n"},
    "replay_config": {
        "env": {"deployment": {"image": "debian"}},
        "agent": {"tools": {"env_variables": {"WINDOW": 100}, "execution_timeout": 30}},
        "problem_statement": {"id": "a__b-1"},
    },
}


@pytest.mark.parametrize("packed", [dict, json.dumps])
def test_it_takes_what_the_log_knows(tmp_path, packed):
    trajectory = [{**each, "state": packed(each["state"])} for each in SAMPLE["trajectory"]]
    log = {**SAMPLE, "trajectory": trajectory, "replay_config": packed(SAMPLE["replay_config"])}
    (tmp_path / "log.report.json").write_text('{"resolved": false}')
    [case] = read(tmp_path, log)
    spec = case.environment
    assert (case.task_id, case.task, case.outcome) == ("a__b-1", "Count", "failed")
    assert (spec.image, spec.workdir, spec.timeout) == ("debian", "/app", 30)
    assert (spec.env, case.patch) == ({"WINDOW": "100"}, "diff --git a/f b/f\n")
    assert steps(case)[1] == ("cat f", None, "x\n")


def test_line_edits_have_their_effect(tmp_path):
    case = case_of(
        tmp_path,
        step("create f", window("")),
        step("edit 1:1\na\n'$b\nc\nend_of_edit", window("a", "'$b", "c") + UPDATED),
        step("edit 1:1\n(\nend_of_edit", "Your proposed edit has introduced\n" + window("(")),
        step("create f", "Error: File 'f' already exists.\n" + window("a", "'$b", "c")),
        step("edit 1:1\nend_of_edit\necho d >> f", window("'$b", "c") + UPDATED),
        step("edit 9:9\ne\nend_of_edit", window("'$b", "c", "d", "e") + UPDATED),
    )
    assert list(map(str, case.not_replayed)) == ["1 create (did not run)", "1 edit (did not run)"]
    assert leaves(tmp_path, case, "'$b\nc\nd\ne\n")


def test_replacements_and_insertions_have_their_effect(tmp_path):
    case = case_of(
        tmp_path,
        step("create f", window()),
        step("insert 'x\na\nb\nx\nc'", window(*"xabxc")),
        step("goto 4", window(*"bxc", first=3, total=5)),
        step("edit x 'it'\"'\"'s'", REPLACED + window("b", "it's", "c", first=3, total=5)),
        step("insert b 2", window(*"xbab", total=6)),
        step("insert after 1", window("x", "after", "b", total=7)),
        step("edit b B False", "Replaced 2 occurrences.\n" + window("x", total=7)),
        step("insert z", window("c", "z", first=7, total=8)),
    )
    assert leaves(tmp_path, case, "x\nafter\nB\na\nB\nit's\nc\nz")


def test_the_other_editor_has_its_effect(tmp_path):
    edited = "The file /app/f has been edited."
    case = case_of(
        tmp_path,
        step("str_replace_editor create /app/f --file_text 'a\nb\n'", "File created successfully"),
        step("str_replace_editor view /app/f --view_range 1 2", "Here's the result"),
        step("str_replace_editor str_replace /app/f --old_str b --new_str ''", "No replacement"),
        step("cd /app && str_replace_editor str_replace /app/f --old_str a --new_str A", edited),
        step("str_replace_editor insert /app/f --new_str i --insert_line 1", edited),
    )
    assert leaves(tmp_path, case, "A\ni\nb\n")


def test_what_only_shows_is_a_step_with_nothing_recorded(tmp_path):
    actions = ["open f 3", "scroll_down", "search_file 'a b'", "find_file f src", "submit"]
    case = case_of(tmp_path, *(step(action, window("x")) for action in actions))
    assert steps(case) == [
        ("cat -n -- f", None, None),
        ("cat -n -- /app/f", None, None),
        ("grep -n -- 'a b' /app/f", None, None),
        ("find src -type f -name f", None, None),
        ("git add -A && git diff --cached", None, None),
    ]


def test_every_action_is_accounted_for(tmp_path):
    case = case_of(
        tmp_path,
        step("vim", state={}, execution_time=0),
        step("sleep 99", "The command 'sleep 99' was cancelled because it took more than 30"),
        step("ls", "a  b\r\nc  d"),
        step("pip install x", "-\b \bdone"),
        step('edit a "$HOME"', REPLACED + window("x")),
        step("debug_start a.out"),
        step("exit_cost", "Exited"),
    )
    assert [(each.output, each.timed_out) for each in case.steps] == [
        (None, True),
        (None, False),
        (None, False),
    ]
    assert list(map(str, case.not_replayed)) == [
        "1 bash (did not run)",
        "1 debug_start (cannot be replayed)",
        "1 edit (cannot be replayed)",
        "1 exit_cost (changes nothing)",
    ]


@pytest.mark.parametrize(
    ("command", "folder", "shell"),
    [
        ("cd /app && A=1 python x.py", "/app", "fresh"),
        ("cd src", "/app/src", "persistent"),
        ("export A=1", "/app", "persistent"),
        ("A=1", "/app", "persistent"),
        ("ls && . venv/bin/activate", "/app", "persistent"),
    ],
)
def test_the_shell_persists_only_if_that_matters(tmp_path, command, folder, shell):
    assert case_of(tmp_path, step("ls"), step(command, folder=folder)).environment.shell == shell


def test_a_history_is_enough_and_its_demonstration_is_no_part_of_the_run(tmp_path):
    footer = "\n(Open file: n/a)\n(Current directory: /src)\nbash-$"
    history = [
        {"role": "assistant", "action": "rm demo", "is_demo": True},
        {"role": "user", "content": f"Count{footer}"},
        {"role": "assistant", "action": "echo 1"},
        {"role": "tool", "content": [{"type": "text", "text": f"1{footer}"}]},
    ]
    [case] = read(tmp_path, {"history": history})
    assert (case.task, case.environment.workdir) == ("Count", "/src")
    assert steps(case) == [("echo 1", None, "1")]


def test_each_attempt_is_a_case(tmp_path):
    first, chosen = ({"trajectory": [step(text)], "history": []} for text in ("ls", "pwd"))
    cases = read(tmp_path, {"attempts": [first, chosen], **chosen})
    assert [case.id for case in cases] == ["log/attempt-1", "log"]


def test_words_lose_their_quotation_marks_as_in_bash():
    assert words(r""" a\ b '' "\$\n\"$" 'c'"d" """) == ["a b", "", '$\\n"$', "cd"]


@needs_logs
@pytest.mark.parametrize(
    ("name", "count", "left_out"),
    [
        ("test-repo-i1", 5, []),
        ("test-repo-1c2844", 5, []),
        ("marshmallow-1867-function-calling", 13, []),
        ("marshmallow-1867-xml", 10, ["1 edit (did not run)"]),
        ("function-calling-simple", 5, []),
    ],
)
def test_public_trajectories(name, count, left_out):
    [case] = read_path(LOGS / f"swe-agent/{name}.traj")
    assert (len(case.steps), list(map(str, case.not_replayed))) == (count, left_out)
    assert case.environment.shell == "fresh"


def test_the_agents_thoughts_are_kept_and_not_those_of_the_harness(tmp_path):
    case = case_of(
        tmp_path,
        step("ls\nopen f", thought="Look."),
        step("pwd", thought=5),
        step("", thought="Done."),
        step("exit_cost", thought="Exit due to cost limit"),
    )
    assert spoken(case) == ["Look.", None, None, "Done."]
    history = [{"role": "assistant", "action": "ls", "thought": "Look."}]
    assert spoken(read(tmp_path, {"history": history})[0]) == ["Look.", None]


@pytest.mark.parametrize(
    ("action", "seen", "why"),
    [
        ("search_dir a | xargs rm", "", "cannot be replayed"),
        ("search_dir a | head", "", "changes nothing"),
        ("str_replace_editor view f && rm f", "1 a", "cannot be replayed"),
        ("create f || touch g", "Usage: create", "cannot be replayed"),
        ("insert a", "The command 'insert a' was cancelled because it took 30", "has no result"),
        ("reload_page", "", "cannot be replayed"),
    ],
)
def test_what_may_have_written_is_not_taken_as_harmless(tmp_path, action, seen, why):
    case = case_of(tmp_path, step("ls"), step(action, seen))
    assert (len(case.steps), [each.why for each in case.not_replayed]) == (1, [why])


def test_a_call_in_a_history_does_not_vanish_with_its_action(tmp_path):
    history = [{"role": "assistant", "action": "ls"}, {"role": "assistant", "tool_calls": [{}]}]
    [case] = read(tmp_path, {"history": history})
    assert [each.why for each in case.not_replayed] == ["cannot be replayed"]
