import json
from collections import Counter

import pytest

from tests.helpers import PUBLIC_DATA, replay
from tests.importers.effects import spoken
from tests.importers.reading import LOGS, needs_logs, read, read_path

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
DIFF = "diff --git a/x b/x\n"
INSTANCE = "django__django-1"


def user(text, **extra):
    return {"role": "user", "content": text, **({"extra": extra} if extra else {})}


def says(command, fence="bash"):
    return {"role": "assistant", "content": f"THOUGHT\n```{fence}\n{command}\n```"}


def shown(code, output=""):
    return user(f"<returncode>{code}</returncode>\n<output>\n{output}</output>")


def calls(*pairs):
    actions = [{"tool_call_id": id, "command": command} for id, command in pairs]
    return {"role": "assistant", "extra": {"actions": actions}}


def answer(id, code, output="", **extra):
    extra = {"returncode": code, "raw_output": output, **extra}
    return {"role": "tool", "tool_call_id": id, "extra": extra}


def trajectory(*messages, environment=None, kind="docker.DockerEnvironment", **fields):
    config = {"environment": environment, "environment_type": kind}
    return {
        "trajectory_format": "mini-swe-agent-1.1",
        "info": {"config": config},
        "messages": [user("Count"), *messages],
        **fields,
    }


def steps(case):
    return [(str(step.action), step.exit_code, step.output) for step in case.steps]


def left_out(case):
    return list(map(str, case.not_replayed))


SUBMITTED = {"role": "exit", "content": DIFF, "extra": {"exit_status": "Submitted"}}
SAMPLE = trajectory(
    calls(("a", "ls")),
    answer("a", 0, "x\n"),
    says(SUBMIT),
    SUBMITTED,
    environment={"image": "debian", "cwd": "/src", "env": {"PAGER": "cat"}, "timeout": 5},
    instance_id=INSTANCE,
)


def test_it_takes_what_the_log_knows(tmp_path):
    [case] = read(tmp_path, SAMPLE)
    spec = case.environment
    assert (case.id, case.task_id, case.task, case.patch) == (INSTANCE, INSTANCE, "Count", DIFF)
    assert (spec.image, spec.workdir, spec.timeout) == ("debian", "/src", 5)
    assert (spec.env, spec.shell, spec.login) == ({"PAGER": "cat"}, "fresh", True)
    assert steps(case) == [("ls", 0, "x\n"), (SUBMIT, None, None)]


def test_version_1_ran_only_replies_with_one_command(tmp_path):
    twice = {"role": "assistant", "content": "```bash\na\n```\n```bash\nb\n```"}
    messages = [
        user("Please solve this issue: Count\n\nYou can execute bash commands"),
        *(twice, user("Format error")),
        *(says("rm x"), user("Command not executed. The user rejected your command")),
        *(says("seq 99999"), user("<returncode>0</returncode>\n<warning>\nlong</output_tail>")),
        *(says("sleep 99"), user("The last command <command>sleep 99</command> timed out and")),
        *(says("false", "mswea_bash_command"), shown(1, "</output>\n")),
        *(says("kill -9 $$"), user("Observation: {'output': '', 'returncode': -9}")),
        *(says("odd", "sh"), shown(0)),
        says("never answered"),
    ]
    [case] = read(tmp_path, messages)
    assert (case.task, case.environment.workdir) == ("Count", None)
    assert steps(case) == [
        ("seq 99999", 0, None),
        ("sleep 99", None, None),
        ("false", 1, "</output>\n"),
        ("kill -9 $$", 137, None),
    ]
    assert case.steps[1].timed_out
    assert left_out(case) == [
        "1 bash (did not run)",
        "1 bash (has no result)",
        "1 command in an unknown form (cannot be replayed)",
        "1 malformed reply (did not run)",
    ]


def test_results_are_paired_by_id_though_ids_repeat(tmp_path):
    first = [calls(("a", "one"), ("b", "two")), answer("b", 2), answer("a", 1)]
    [case] = read(tmp_path, trajectory(*first, calls(("a", "three")), answer("a", 3)))
    assert steps(case) == [("one", 1, ""), ("two", 2, ""), ("three", 3, "")]


@pytest.mark.parametrize("interactive", [False, True])
def test_the_last_turn_ran_as_far_as_its_submit(tmp_path, interactive):
    turn = calls(("a", "git diff > p"), ("b", SUBMIT), ("c", "rm p"))
    padding = [answer(id, -1, exception_info="action was not executed") for id in "bc"]
    [case] = read(tmp_path, trajectory(turn, *padding * interactive, SUBMITTED))
    assert steps(case) == [("git diff > p", None, None), (SUBMIT, None, None)]
    assert left_out(case) == ["1 bash (did not run)"]


def test_a_failure_of_the_harness_is_no_timeout(tmp_path):
    broke = answer("a", -1, exception_info="the container is gone")
    slow = answer("b", -1, exception_info="Command timed out after 2 seconds")
    [case] = read(tmp_path, trajectory(calls(("a", "ls"), ("b", "sleep 9")), broke, slow))
    assert [step.timed_out for step in case.steps] == [True]
    assert left_out(case) == ["1 bash (has no result)"]


def test_another_interpreter_is_handed_the_command(tmp_path):
    environment = {"interpreter": ["sh", "-ec"]}
    log = trajectory(says("false; echo 'on'"), shown(1), environment=environment)
    [case] = read(tmp_path, log)
    assert not case.environment.login
    assert replay(tmp_path, tmp_path / "log.json", strict=True).ended == "reproduced"


@pytest.mark.parametrize("image", ["/etc", "../root", "images/x.sif"])
def test_an_image_that_was_a_file_is_not_opened(tmp_path, image):
    [case] = read(tmp_path, trajectory(says("ls"), shown(0), environment={"image": image}))
    assert (case.environment.image, case.environment.missing_image) == (None, image)
    assert "give --image" in case.warnings[0]


@pytest.mark.parametrize(("instance", "outcome"), [(INSTANCE, "passed"), ("../x__y-1", None)])
def test_the_leaderboards_report_is_found_by_a_plain_id_only(tmp_path, instance, outcome):
    for folder in ("logs", f"logs/{instance}", "trajs/run"):
        (tmp_path / folder).mkdir(parents=True)
    report = json.dumps({instance: {"resolved": True}})
    (tmp_path / f"logs/{instance}/report.json").write_text(report)
    [case] = read(tmp_path / "trajs/run", {**SAMPLE, "instance_id": instance})
    assert case.outcome == outcome


@pytest.mark.parametrize("report", ["{", '{"other": {"resolved": true}}'])
def test_a_report_that_is_of_no_use_is_a_warning(tmp_path, report):
    (tmp_path / "log.report.json").write_text(report)
    [case] = read(tmp_path, SAMPLE)
    assert case.outcome is None
    assert "report" in case.warnings[0]


def test_fences_that_never_close_take_linear_time(tmp_path):
    reply = {"role": "assistant", "content": "x```bash\n" * 200_000}
    [case] = read(tmp_path, trajectory(reply, says("ls"), shown(0)))
    assert len(case.steps) == 1


def counts(case):
    codes = Counter(step.exit_code for step in case.steps if step.exit_code is not None)
    return len(case.steps), codes


@needs_logs
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("upstream-test-local", (2, {0: 1})),
        ("upstream-test-github_issue", (10, {0: 7, 1: 2})),
        ("upstream-test-v1-github_issue", (10, {0: 7, 1: 2})),
        ("v1.15-sympy__sympy-22914", (27, {0: 24, 1: 2})),
        ("generated/v2.4.6-responses-api", (5, {0: 2, 1: 1})),
        ("generated/v2.4.6-toolcall", (5, {0: 2, 1: 1})),
    ],
)
def test_public_trajectories(name, expected):
    [case] = read_path(LOGS / f"mini-swe-agent/{name}.traj.json")
    assert counts(case) == expected
    assert sum(step.timed_out for step in case.steps) == name.startswith("generated")


@needs_logs
def test_public_rollouts():
    cases = read_path(LOGS / "mini-swe-agent/v2-nemo-gym-example_rollouts.jsonl")
    assert [(case.outcome, *counts(case)) for case in cases] == [
        ("passed", 8, {0: 7}),
        ("failed", 6, {0: 4, 2: 2}),
        ("failed", 24, {0: 15, 1: 3, 123: 1, 2: 2}),
        ("failed", 31, {0: 21, 1: 2, 2: 7}),
        ("failed", 60, {0: 39, 1: 21}),
    ]
    assert cases[2].environment.image.endswith("x86_64.django_1776_django-10973:latest")
    assert not any(case.not_replayed for case in cases)


@needs_logs
@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (14976, (40, {0: 35, 1: 2, 127: 1, 2: 1})),
        (20428, (35, {0: 33, 1: 1})),
        (23950, (41, {0: 35, 1: 5})),
    ],
)
def test_public_swebench_runs(number, expected):
    [case] = read_path(PUBLIC_DATA / f"swebench-sympy/sympy__sympy-{number}.traj.json.gz")
    assert counts(case) == expected
    assert (case.outcome, case.environment.workdir) == ("failed", "/testbed")
    assert case.patch.startswith("diff --git")


def test_the_words_of_a_reply_in_text_lack_its_label_and_its_command(tmp_path):
    first = {"role": "assistant", "content": "THOUGHT: Look.\n\n```bash\nls\n```\nThen fix."}
    silent = {"role": "assistant", "content": "<bash_code>pwd</bash_code>"}
    last = {"role": "assistant", "content": "THOUGHT: Done."}
    [case] = read(tmp_path, trajectory(first, shown(0), silent, shown(0), last))
    assert spoken(case) == ["Look.\n\nThen fix.", None, "Done."]


def test_the_words_of_a_turn_go_to_its_first_step(tmp_path):
    words = "As in\n```bash\nls\n```"
    turn = calls(("a", None), ("b", "ls"), ("c", "pwd")) | {"content": words}
    [case] = read(tmp_path, trajectory(turn, answer("b", 0), answer("c", 0)))
    assert spoken(case) == [words, None, None]


@pytest.mark.parametrize("nested", [True, False])
def test_the_responses_api_gives_its_words_and_not_its_reasoning(tmp_path, nested):
    items = [
        {"type": "reasoning", "content": [{"text": "Hidden"}]},
        {"type": "message", "role": "assistant", "content": [{"text": "<think>a</think>Look."}]},
        {"type": "function_call", "call_id": "a", "arguments": {"command": "ls"}},
    ]
    turn = [{"output": items}] if nested else items
    [case] = read(tmp_path, trajectory(*turn, answer("a", 0)))
    assert spoken(case) == ["Look.", None]


@pytest.mark.parametrize(("named", "model"), [("openai/o9", "openai/o9"), ("", None), (None, None)])
def test_the_case_has_the_model_that_the_log_names(tmp_path, named, model):
    log = trajectory(says("ls"), shown(0))
    log["info"]["config"]["model"] = {"model_name": named}
    (case,) = read(tmp_path, log)
    assert case.model == model


@pytest.mark.parametrize("code", [0.0, "0"])
def test_an_exit_code_that_went_through_a_table(tmp_path, code):
    as_json = {"role": "tool", "tool_call_id": "b", "content": json.dumps({"returncode": code})}
    messages = [calls(("a", "a"), ("b", "b")), answer("a", code), as_json, says("c"), shown(code)]
    [case] = read(tmp_path, trajectory(*messages))
    assert [step.exit_code for step in case.steps] == [0, 0, 0]


def test_a_row_of_a_table_has_nulls_and_its_messages_as_text(tmp_path):
    messages = [each | {"name": None} for each in (user("Count"), says("ls"), shown(0))]
    [case] = read(tmp_path, {"messages": json.dumps(messages), "info": None, "resolved": False})
    assert (steps(case), case.outcome) == ([("ls", 0, "")], "failed")


def test_no_call_vanishes(tmp_path):
    custom = [{"role": "assistant", "content": "<run>rm a</run>"}, user("It printed nothing.")]
    other = {"type": "local_shell_call", "call_id": "c"}
    [case] = read(tmp_path, trajectory(says("ls"), shown(0), *custom, answer("gone", 0), other))
    assert left_out(case) == [
        "1 command in an unknown form (cannot be replayed)",
        "1 local_shell_call (cannot be replayed)",
        "1 result without its call (cannot be replayed)",
    ]
