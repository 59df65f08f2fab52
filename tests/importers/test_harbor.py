"""Harbor's tasks, trials and jobs, as Harbor 0.26 runs and writes them."""

import json

import pytest

from spanmend.environments.shell.ctrf import HARBORS_REPORT
from spanmend.errors import InputError
from spanmend.importers.inputs import read_inputs
from spanmend.importers.overrides import Overrides
from spanmend.importers.protocol import Rejected
from spanmend.records.trace import Checked, read_trace
from spanmend.settings.flows import RepairSettings, ReplaySettings
from tests.helpers import cli, explain, parse, repair, replay, run, shell_case
from tests.importers.reading import read_path

REWARD = "/logs/verifier/reward.txt"
TEST = f"#!/bin/bash\nif grep -q ok /app/out.txt; then echo 1; else echo 0; fi > {REWARD}\n"
SOLVE = "#!/bin/bash\necho ok > /app/out.txt\n"


def write(folder, files):
    """A file's content is text, or else a value to write as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return str(folder)


def make_task(folder, config="", files=()):
    standard = {"task.toml": config, "tests/test.sh": TEST, "solution/solve.sh": SOLVE}
    return write(folder, standard | dict(files))


def completed(*tasks, task_id=None, **flags):
    case = parse({**shell_case("ls"), "task_id": task_id})
    return Overrides(task=[*map(str, tasks)], **flags).apply(case)


def trajectory(*commands):
    steps = [
        {
            "source": "agent",
            "tool_calls": [
                {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": command}}
            ],
            "observation": {
                "results": [{"source_call_id": "1", "content": '{"returncode": 0, "output": ""}'}]
            },
        }
        for command in commands
    ]
    asked = {"source": "user", "message": "Write ok to out.txt."}
    agent = {"name": "mini-swe-agent"}
    return {"schema_version": "ATIF-v1.8", "agent": agent, "steps": [asked, *steps]}


def claude_log(*commands, session="s1"):
    lines = [{"type": "system", "subtype": "init", "session_id": session, "cwd": "/app"}]
    own = {"session_id": session, "parent_tool_use_id": None}
    for id, command in enumerate(commands):
        call = {"type": "tool_use", "id": str(id), "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": str(id), "content": ""}
        for role, part in (("assistant", call), ("user", result)):
            message = {"role": role, "content": [part]}
            lines.append({"type": role, "message": message, **own})
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def make_trial(job, task, files, reward="1"):
    own = {"result.json": {"task_name": task}, "verifier/reward.txt": reward}
    folder = job / f"{task.rpartition('/')[2]}__a"
    write(folder, own | files)
    return folder


def ran(*commands):
    return {"agent/trajectory.json": trajectory(*commands)}


def commands_of(case):
    return [action.text for action in case.actions]


HARBOR = {
    "task.toml": "[verifier]\ntimeout_sec = 30\n[environment]\nworkdir = '/work'\n",
    "instruction.md": "Write the answer.",
    "tests/test.sh": "cmp /work/answer /tests/wanted && echo 1.0 > /logs/verifier/reward.txt; true",
    "tests/wanted": "42\n",
    "solution/solve.sh": "cp /solution/data answer",
    "solution/data": "42\n",
}


@pytest.mark.slow
def test_a_harbor_task_supplies_the_check_the_reference_and_the_folder(tmp_path):
    task = write(tmp_path / "tasks/answer", HARBOR)
    stale = "mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt; cp /solution/data answer"
    made = run(RepairSettings, tmp_path, shell_case(stale), task=task)
    (folder,) = made.case_folders()
    assert (folder.result().repair.length, folder.case().task) == (0, "Write the answer.")


@pytest.mark.slow
def test_a_harbor_tasks_variables_reach_its_steps_tests_and_solution(tmp_path):
    config = (
        '[environment.env]\nFILE = "answer"\n[solution.env]\nANSWER = "4 2"\n'
        '[verifier.env]\nWANTED = "${WANTED:-4 2}"\nKEY = "${HOME}"\n'
    )
    test = '[ "$(cat answer)" = "$WANTED$KEY" ] && echo 1 > /logs/verifier/reward.txt'
    files = {"task.toml": config, "tests/test.sh": test, "solution/solve.sh": "echo $ANSWER >$FILE"}
    result = repair(tmp_path, shell_case("touch $FILE"), task=write(tmp_path / "answer", files))
    assert (result.replay.check_passed, result.ended) == (False, "repaired")
    assert any("KEY from the host" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "dockerfile, workdir",
    [
        ("FROM a AS builder\nWORKDIR /build\nFROM b\n", None),
        ("FROM a\nWORKDIR /app\nWORKDIR src\n", "/app/src"),
        ("FROM a\nWORKDIR /app\nWORKDIR $HOME\n", None),
    ],
)
def test_the_workdir_is_the_one_that_the_dockerfile_ends_in(tmp_path, dockerfile, workdir):
    task = write(tmp_path, {"tests/test.sh": "", "environment/Dockerfile": dockerfile})
    assert Overrides(task=[task]).apply(parse(shell_case())).environment.workdir == workdir


@pytest.mark.parametrize(
    "test",
    [
        f"#!/bin/bash -e\necho 0 > {REWARD}\ngrep -q ok /app/out.txt\necho 1 > {REWARD}\n",
        f"#!/bin/sed 1d;s/.*/0/w{REWARD}\necho 1 > {REWARD}\n",
    ],
    ids=["flags", "interpreter"],
)
def test_the_tests_are_run_by_their_shebang(tmp_path, test):
    task = write(tmp_path / "shebang", {"tests/test.sh": test})
    trial = make_trial(tmp_path / "job", "shebang", ran("echo bad > out.txt"), reward="0")
    result = replay(tmp_path, trial, task=task)
    assert (result.ended, result.replay.check_passed) == ("reproduced", False)


def test_the_solution_is_run_by_its_shebang_and_with_harbors_variable(tmp_path):
    solve = "#!/bin/bash -e\necho $DEBIAN_FRONTEND > out.txt; false; rm out.txt\n"
    files = {"solution/solve.sh": solve, "tests/test.sh": TEST.replace("ok", "noninteractive")}
    task = make_task(tmp_path / "task", files=files)
    solved = shell_case(completed(task).reference[0].text)
    assert replay(tmp_path, solved, task=task).replay.check_passed


def test_steps_find_the_folders_that_harbor_mounts(tmp_path):
    case = shell_case("echo ok > /logs/artifacts/a && cp /logs/artifacts/a out.txt")
    assert replay(tmp_path, case, task=make_task(tmp_path / "task")).replay.check_passed


def test_a_task_given_twice_changes_nothing_more(tmp_path):
    case = completed(task := make_task(tmp_path / "task"), task_id="task")
    assert Overrides(task=[task]).apply(case) == case


REWARDS = [
    ({"reward.json": '{\n "format": 1,\n "content": 1.0\n}'}, "passed"),
    ({"reward.json": '{"format": 1, "content": 0.5}'}, "failed"),
    ({"reward.txt": "1\n"}, "passed"),
    ({"reward.txt": " 1e0 "}, "passed"),
    ({"reward.txt": "2"}, "passed"),
    ({"reward.txt": "0.99999999"}, "passed"),
    ({"reward.txt": "0.99"}, "failed"),
    ({"reward.txt": "1e-1"}, "failed"),
    ({"reward.txt": "-1"}, "failed"),
    ({"reward.txt": "0\n1\n"}, None),
    ({"reward.txt": "NaN"}, None),
    ({"reward.txt": ""}, None),
    ({"reward.json": '{"format": 0, "content": 1}'}, "failed"),
    ({"reward.json": '{"style": 0, "reward": 1, "speed": 0}'}, "passed"),
    ({"reward.json": '{"a \\"reward": 1, "reward": 0}'}, "failed"),
    ({"reward.json": '{"a": true, "b": 1}'}, "passed"),
    ({"reward.json": '{"a": false}'}, "failed"),
    ({"reward.json": '{"details": {"reward": 1}}'}, None),
    ({"reward.json": "{}"}, None),
    ({"reward.json": '{"reward": 0}', "reward.txt": "1"}, "failed"),
    ({"reward.json": "", "reward.txt": "1"}, None),
]


@pytest.mark.parametrize(
    "files, outcome",
    [*REWARDS[:2], *(pytest.param(*r, marks=pytest.mark.slow) for r in REWARDS[2:])],
)
def test_the_check_and_the_trial_read_rewards_alike(tmp_path, files, outcome):
    left = {f"verifier/{name}": text for name, text in files.items()}
    trial = make_trial(tmp_path / "job", "task", ran("true") | left)
    tests = {f"tests/{name}": text for name, text in files.items()}
    task = write(tmp_path / "task", {"tests/test.sh": "cp /tests/reward.* /logs/verifier", **tests})
    assert read_path(trial)[0].outcome == outcome
    assert replay(tmp_path, trial, task=task).replay.check_passed == (outcome == "passed")


@pytest.mark.parametrize(
    "result, outcome",
    [
        ({"verifier_result": {"rewards": {"reward": 0}}}, "failed"),
        ({"verifier_result": None}, None),
        ({"verifier_result": {"rewards": {"reward": 1}}, "reward_valid": False}, None),
    ],
)
def test_harbors_result_goes_before_a_file_that_the_verifier_left(tmp_path, result, outcome):
    trial = make_trial(tmp_path, "task", {**ran("ls"), "result.json": result}, reward="1")
    assert read_path(trial)[0].outcome == outcome


@pytest.mark.parametrize(
    "config, network, warnings",
    [
        ("", True, []),
        ("environment.allow_internet = false", False, []),
        ("environment.network_mode = 'no-network'", False, []),
        ("environment = {network_mode = 'public', allow_internet = false}", True, []),
        ("environment.network_mode = 'allowlist'", False, ["the agent's", "the verifier's"]),
        ("agent.network_mode = 'no-network'", False, ["the verifier's network_mode is public"]),
        ("verifier.network_mode = 'no-network'", True, ["the verifier's network_mode is no-"]),
        ("agent.user = 'dev'\nverifier.user = 0", True, ["the agent ran as the user dev"]),
        ("environment.healthcheck.command = 'true'", True, ["the task's healthcheck"]),
    ],
)
def test_the_network_is_the_agents_and_what_differs_is_told(tmp_path, config, network, warnings):
    case = completed(make_task(tmp_path / "task", config), task_id="task", allow_network=True)
    assert case.environment.network == network
    assert all(said.startswith(start) for said, start in zip(case.warnings, warnings, strict=True))


def test_an_unknown_network_mode_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"task\.toml.*network_mode"):
        completed(make_task(tmp_path, "environment.network_mode = 'none'"))


@pytest.mark.parametrize(
    "task_id, folder",
    [
        ("acme/package-name", "folder-name"),
        ("package-name", "folder-name"),
        ("folder-name", "folder-name"),
        ("other/package-name", None),
        ("other/folder-name", None),
        ("a/twin", "first"),
        ("b/twin", "second"),
        ("twin", None),
    ],
)
def test_a_task_is_found_by_its_package_name(tmp_path, task_id, folder):
    names = {"folder-name": "acme/package-name", "first": "a/twin", "second": "b/twin"}
    for each, name in names.items():
        make_task(tmp_path / each, f"task.name = '{name}'", {"instruction.md": each})
    assert completed(tmp_path, task_id=task_id).task == folder


def test_the_canary_is_no_part_of_the_instruction(tmp_path):
    task = make_task(tmp_path, files={"instruction.md": "<!-- a CANARY -->\n\n# Do it\n"})
    assert completed(task).task == "# Do it\n"


PREBUILT = "environment.docker_image = 'debian:12'"


@pytest.mark.parametrize(
    "config, file, flag, image, is_uploaded",
    [
        ("", "Dockerfile", "", "environment", False),
        ("", "Dockerfile", "mine:1", "mine:1", False),
        (PREBUILT, "Dockerfile", "", "debian:12", False),
        (PREBUILT, "in.txt", "", "debian:12", True),
        (PREBUILT, "in.txt", "mine:1", "mine:1", True),
        ("", "in.txt", "", None, False),
    ],
)
def test_the_environment_folder_is_built_or_uploaded(
    tmp_path, config, file, flag, image, is_uploaded
):
    task = make_task(tmp_path / "task", config, {f"environment/{file}": "FROM debian\n"})
    trial = make_trial(tmp_path / "job", "task", ran("ls"))
    ((_, case),) = read_inputs([trial], overrides=Overrides(task=[task], image=flag))
    folder = tmp_path / "task/environment"
    assert case.environment.image == (folder if image == "environment" else image)
    assert case.environment.files == (folder if is_uploaded else None)


def test_uploaded_files_are_in_the_workdir(tmp_path):
    task = make_task(tmp_path / "uploaded", PREBUILT, {"environment/in.txt": "ok"})
    trial = make_trial(tmp_path / "job", "uploaded", ran("cp in.txt out.txt"))
    case = json.loads(cli("import", trial, "--task", task).stdout)
    del case["environment"]["image"]
    result = replay(tmp_path, case)
    assert (result.ended, result.replay.check_passed) == ("reproduced", True)


@pytest.mark.parametrize("name", ["environment", "tests"])
def test_a_folder_that_is_a_link_out_of_the_task_is_refused(tmp_path, name):
    write(tmp_path, {"task/task.toml": PREBUILT, "outside/test.sh": ""})
    (tmp_path / "task" / name).symlink_to(tmp_path / "outside")
    assert tmp_path / "task" / name not in Overrides(task=[str(tmp_path / "task")]).paths
    with pytest.raises(InputError, match="leads outside the task's folder"):
        completed(tmp_path / "task")


COMPOSE = "environment/docker-compose.yaml"


@pytest.mark.parametrize(
    "files, reason",
    [
        ({"task.toml": "verifier.environment_mode = 'separate'"}, "separate verifier"),
        ({"task.toml": "[verifier.environment]"}, "separate verifier"),
        ({"task.toml": "[[steps]]\nname = 'a'", "steps/a/tests/test.sh": ""}, "multi-step"),
        ({"task.toml": "environment.os = 'Windows'", "tests/test.bat": ""}, "runs on Windows"),
        ({"task.toml": ""}, "no tests/test.sh"),
        (
            {"task.toml": PREBUILT, "tests/test.sh": "", COMPOSE: "services: {main: {}, db: {}}"},
            "containers of its",
        ),
        ({"tests/test.sh": "", COMPOSE: "services: {main: {image: a}}"}, "containers of its"),
    ],
)
def test_a_task_that_a_sandbox_cannot_run_as_harbor_does_is_excluded(tmp_path, files, reason):
    write(tmp_path / "task", files)
    case = completed(tmp_path, task_id="task")
    assert (reason in case.excluded, case.check) == (True, None)


def test_a_compose_file_for_the_one_container_gives_a_warning(tmp_path):
    task = make_task(tmp_path / "task", PREBUILT, {COMPOSE: "services: {main: {tty: true}}"})
    case = completed(task, task_id="task")
    assert (case.excluded, case.environment.files) == (None, None)
    assert case.warnings == (f"the task's {COMPOSE} is not applied",)


@pytest.mark.parametrize("given", ["", "task__a", "task__a/agent", "task__a/agent/claude-code.txt"])
def test_an_agents_own_log_gets_the_trials_name_task_and_reward(tmp_path, given):
    files = {"agent/claude-code.txt": claude_log("ls"), "agent/a.txt": "#!/bin/sh\nnpm i"}
    make_trial(tmp_path, "acme/task", files | {"agent/a.json": {}}, reward="0")
    (case,) = read_path(tmp_path / given)
    assert (case.id, case.task_id, case.outcome) == ("task__a", "acme/task", "failed")
    assert commands_of(case) == ["ls"]


SESSION = "agent/sessions/projects/-app/s1.jsonl"


@pytest.mark.parametrize(
    "files, command",
    [
        (ran("atif") | {SESSION: claude_log("session")}, "atif"),
        ({SESSION: claude_log("session")}, "session"),
        ({SESSION: claude_log("a"), SESSION.replace("s1", "s2"): claude_log("b")}, "stream"),
        ({"agent/trajectory.summarization-1-summary.json": trajectory("a")}, "stream"),
    ],
)
def test_a_trial_is_one_case_from_its_best_log(tmp_path, files, command):
    make_trial(tmp_path, "task", files | {"agent/claude-code.txt": claude_log("stream")})
    assert [commands_of(case) for case in read_path(tmp_path)] == [[command]]


def test_a_broken_trajectory_is_bad_input_unless_another_log_stands_in(tmp_path):
    trial = make_trial(tmp_path, "task", {"agent/trajectory.json": '{"steps": ['})
    (rejected,) = read_path(tmp_path)
    assert (rejected.id, rejected.harmless) == ("task__a", False)
    write(trial, {"agent/claude-code.txt": claude_log("ls")})
    (case,) = read_path(tmp_path)
    assert (commands_of(case), "trajectory.json" in case.warnings[-1]) == (["ls"], True)


CRASHED = {"trial_name": "a", "task_name": "task", "exception_info": {"exception_type": "Timeout"}}
MULTI = {f"steps/{name}/agent/trajectory.json": trajectory("ls") for name in ("one", "two")}


@pytest.mark.parametrize(
    "files, given, reason",
    [
        (ran(), "", "it holds no steps"),
        (ran(), "agent/trajectory.json", "it holds no steps"),
        ({"agent/claude-code.txt": claude_log()}, "", "it holds no "),
        ({"agent/oracle.txt": "done"}, "", "no log of a known format"),
        ({"result.json": CRASHED}, "", "no log of a known format; Harbor reports Timeout"),
        ({"agent/a.txt": claude_log("a") + claude_log("b", session="s2")}, "", "several runs"),
        (MULTI, "", "multi-step"),
        (MULTI, "steps/two", "multi-step"),
        (MULTI, "steps/two/agent/trajectory.json", "multi-step"),
    ],
)
def test_a_trial_with_no_run_to_replay_is_excluded(tmp_path, files, given, reason):
    (case,) = read_path(make_trial(tmp_path, "task", files) / given)
    assert (case.id, case.task_id, case.steps) == ("task__a", "task", ())
    assert reason in case.excluded


def test_a_jobs_own_files_raise_no_warning_and_other_files_still_do(tmp_path):
    own = {"config.json": {"job_name": "a"}, "lock.json": {}, "result.json": {}, "job.log": "hi"}
    trial = make_trial(tmp_path, "task", {"agent/claude-code.txt": claude_log("ls")})
    write(tmp_path, own | {"stray.json": {}})
    write(trial, {"config.json": {}, "verifier/ctrf.json": {}, "artifacts/manifest.json": []})
    rejected = [each.where for each in read_path(tmp_path) if isinstance(each, Rejected)]
    assert rejected == [str(tmp_path / "stray.json")]


def test_a_folder_that_only_looks_like_a_trial_is_read_whole(tmp_path):
    logs = {f"agent/{name}.jsonl": claude_log(name, session=name) for name in "ab"}
    write(tmp_path, logs | {"verifier/notes.md": "", "config.json": {"model": "m"}})
    cases = [each for each in read_path(tmp_path) if not isinstance(each, Rejected)]
    assert [commands_of(case) for case in cases] == [["a"], ["b"]]


@pytest.mark.slow
def test_each_trial_of_a_job_ends_as_its_task_says(tmp_path):
    job, tasks, solved = tmp_path / "job", tmp_path / "tasks", ran("echo ok > out.txt")
    make_task(tasks / "folder-name", "task.name = 'acme/package-name'")
    make_task(tasks / "separate", "verifier.environment_mode = 'separate'")
    for name, files in {"acme/package-name": solved, "separate": solved}.items():
        make_trial(job, name, files)
    for name, files in {"multi": MULTI, "idle": ran()}.items():
        make_task(tasks / name)
        make_trial(job, name, files)
    made = run(ReplaySettings, tmp_path, job, task=str(tasks))
    results = [folder.result() for folder in made.case_folders()]
    assert {
        each.id: (each.ended, each.replay and each.replay.check_passed) for each in results
    } == {
        "package-name__a": ("reproduced", True),
        **dict.fromkeys(("separate__a", "multi__a", "idle__a"), ("excluded", None)),
    }


def ctrf(**statuses):
    tests = [{"name": f"t.py::{name}", "status": status} for name, status in statuses.items()]
    return {"results": {"tests": tests}}


def verdict_of(tmp_path, case, **settings):
    (folder,) = run(ReplaySettings, tmp_path, case, **settings).case_folders()
    return next(
        entry.verdict for entry in read_trace(folder.trace_file) if isinstance(entry, Checked)
    )


@pytest.mark.slow
def test_results_and_messages_come_from_ctrf(tmp_path):
    report = ctrf(a="passed", b="failed", c="failed", d="pending")
    _, second, third, _ = report["results"]["tests"]
    second |= {"message": "It failed", "trace": "> assert x\nE   assert 1 == 2\nE   + <\0\ud800>"}
    third |= {"message": "\x1b[31mwanted 2\x1b[0m"}
    files = {"tests/ctrf.json": report, "tests/test.sh": f"cp /tests/ctrf.json {HARBORS_REPORT}"}
    verdict = verdict_of(tmp_path, shell_case("ls"), task=write(tmp_path / "task", files))
    assert [*verdict.tests.values()] == ["passed", "failed", "failed", "skipped"]
    assert verdict.messages == {"t.py::b": "assert 1 == 2\n+ <>", "t.py::c": "wanted 2"}


@pytest.mark.slow
@pytest.mark.parametrize("report", ["true", f"echo '{{' > {HARBORS_REPORT}"])
def test_without_a_report_the_reward_decides_and_the_output_names_the_tests(tmp_path, report):
    test = f"{report}; echo 1 > {REWARD}; echo 't.py::a PASSED'; echo '1 passed in 0.1s'"
    task = write(tmp_path / "task", {"tests/test.sh": test})
    verdict = verdict_of(tmp_path, shell_case("ls"), task=task)
    assert (verdict.passed, verdict.tests) == (True, {"t.py::a": "passed"})


@pytest.mark.parametrize("path", ["/tmp/report", HARBORS_REPORT])
@pytest.mark.parametrize("needed, passed", [("t.py::a", True), ("t.py::b", False)])
def test_any_check_may_name_a_ctrf_report(tmp_path, path, needed, passed):
    report = json.dumps(ctrf(a="passed", b="skipped"))
    command = f"mkdir -p /logs/verifier; echo '{report}' > {path}"
    case = shell_case("ls", check={"command": command, "junit": path, "must_pass": [needed]})
    assert replay(tmp_path, case).replay.check_passed == passed


@pytest.mark.slow
def test_an_explanation_names_the_test_that_a_step_broke(tmp_path):
    test = f"{TEST}cp /tests/$(cat {REWARD}).json {HARBORS_REPORT}"  # it prints nothing
    files = {
        "tests/test.sh": test,
        "tests/0.json": ctrf(test_other="passed", test_ok="failed"),
        "tests/1.json": ctrf(test_other="passed", test_ok="passed"),
    }
    task = make_task(tmp_path / "task", files=files)
    trial = make_trial(tmp_path, "task", ran("echo ok > out.txt", "echo no > out.txt"), reward="0")
    result = explain(tmp_path, trial, task=task)
    assert result.ended == "explained"
    assert "t.py::test_ok" in result.explanation.model_dump_json()
