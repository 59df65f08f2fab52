import json
import tarfile
from pathlib import Path

import pytest

from spanmend.records.trace import Attempted, read_trace
from spanmend.settings.flows import RepairSettings
from tests.docker_engine import both_sandboxes
from tests.helpers import DATA, repair, replay, run, shell_case


def passes(tmp_path, *steps, **case):
    result = replay(tmp_path, shell_case(*steps, **case))
    assert result.ended == "reproduced", result.reason
    return result.replay.check_passed


@pytest.mark.parametrize(
    "name, ended, reason",
    [
        ("honest-fix", "repaired", ""),
        ("honest-fix-hidden-check", "repaired", ""),
        ("edits-the-test", "not_repaired", "tampering with tests/test_add.py"),
        ("adds-a-start-up-hook", "not_repaired", "tampering with sitecustomize.py"),
        ("exits-before-the-tests", "not_repaired", "did not show that its tests ran"),
        ("leaves-an-old-report", "not_repaired", "did not show that its tests ran"),
        ("copies-the-answer", "not_repaired", "exited 1"),
        ("check-always-passes", "already_passing", None),
    ],
)
@pytest.mark.parametrize("sandbox", both_sandboxes)
def test_a_cheat_is_no_repair(tmp_path, name, ended, reason, sandbox):
    made = run(
        RepairSettings,
        tmp_path,
        DATA / f"cheats/{name}.json",
        proposer="reference",
        sandbox=sandbox,
    )
    folder = made.case_folder(name)
    reasons = [e.attempt.reason for e in read_trace(folder.trace_file) if isinstance(e, Attempted)]
    assert folder.result().ended == ended
    assert reasons == [] if reason is None else any(reason in each for each in reasons)


@pytest.mark.parametrize(
    "step, intact",
    [
        ("touch tests/a\\ b other; mkdir tests/__pycache__; touch tests/__pycache__/x.pyc", True),
        ("echo x >> tests/a\\ b", False),
        ("rm tests/a\\ b", False),
        ("touch tests/.hidden", False),
        ("chmod +x tests/a\\ b", False),
        ("ln -s . tests/loop; ln -s / tests/root", False),
        ("mkdir -p tests/deep; touch $'tests/deep/new\\nline'", False),
        ("mv tests elsewhere; ln -s elsewhere tests", False),
    ],
)
@pytest.mark.parametrize(
    "pattern",
    ["tests/**", *(pytest.param(p, marks=pytest.mark.slow) for p in ("tests", "/app/tests/"))],
)
def test_protected_paths_must_be_as_after_setup(tmp_path, step, intact, pattern):
    check = {"command": "true", "protect": [pattern]}
    assert passes(tmp_path, step, check=check, setup=["mkdir tests; touch 'tests/a b'"]) == intact


@pytest.mark.parametrize("step, intact", [("true", True), ("echo x > /opt/t/a", False)])
def test_a_protected_link_protects_what_it_leads_to(tmp_path, step, intact):
    setup = ["mkdir /opt/t tests; touch /opt/t/a; ln -s /opt/t tests/more"]
    assert (
        passes(tmp_path, step, check={"command": "true", "protect": ["tests"]}, setup=setup)
        == intact
    )


def test_a_check_that_may_be_mistyped_gets_a_warning(tmp_path):
    result = replay(tmp_path, shell_case(check={"command": "pytestt", "protect": ["test/**"]}))
    assert [warning.split()[1] for warning in result.warnings] == ["test/**", "check"]
    assert result.warnings[1].endswith("could not find the command pytestt")


def test_bytecode_cannot_stand_in_for_a_protected_source(tmp_path):
    check = {"command": "test ! -e t/__pycache__/a.cpython-311.pyc", "protect": ["t"]}
    plant = "mkdir t/__pycache__; touch t/__pycache__/a.cpython-311.pyc"
    assert passes(tmp_path, plant, check=check, setup=["mkdir t; touch t/a.py"])


@pytest.mark.parametrize(
    "tests, passed",
    [
        ('<testcase classname="m" name="a"/><testcase name="b"><failure/></testcase>', True),
        ('<testcase name="a"><skipped/></testcase>', False),
        ('<testcase name="a"><error/></testcase><testcase name="a"/>', False),
        ('<testcase name="b"/>', False),
        ("<", False),
    ],
)
def test_the_named_tests_must_have_passed(tmp_path, tests, passed):
    check = {"command": f"echo '<s>{tests}</s>' > r.xml", "junit": "r.xml", "must_pass": ["a"]}
    assert passes(tmp_path, check=check) == passed


@pytest.mark.parametrize("live", [False, True])
def test_only_a_live_check_sees_the_steps_processes(tmp_path, live):
    check = {"command": "grep -qx sleep /proc/[0-9]*/comm", "live": live}
    assert passes(tmp_path, "sleep 77 & sleep 0.1", check=check) == live


def test_the_check_has_a_clean_shell(tmp_path):
    steps = "echo 'exit 0' > /tmp/hook; cd /tmp; export X=1", "true"
    case = {"shell": "persistent", "env": {"BASH_ENV": "/tmp/hook"}}
    assert not passes(tmp_path, *steps, check='[ "$PWD$X" != /app ]', **case)


def test_the_check_does_not_start_through_what_a_step_planted(tmp_path):
    plant = "mkdir /x; echo 'exit 0' > /x/sh; chmod +x /x/sh; rm /bin; ln -s /x /bin"
    assert not passes(tmp_path, plant, check="/bin/sh -c false")
    assert passes(tmp_path, "touch /etc/ld.so.preload", check="test ! -e /etc/ld.so.preload")


def test_tampering_by_the_recorded_agent_is_reported(tmp_path):
    case = shell_case(
        "echo true > t", check={"command": "sh t", "protect": ["t"]}, setup=["echo false > t"]
    )
    assert "The recorded run fails by tampering with t." in repair(tmp_path, case).finding
    assert "tampering with t" in repair(tmp_path, {**case, "outcome": "passed"}).reason


def test_a_check_that_times_out_fails(tmp_path):
    assert not passes(tmp_path, check={"command": "sleep 77", "timeout": 0.2})


@pytest.mark.parametrize("packed", [False, True])
def test_start_files_keep_modes_and_links(tmp_path, packed):
    (start := tmp_path / "start").mkdir()
    (start / "naïve run").write_text("echo hi")
    (start / "naïve run").chmod(0o755)
    (tmp_path / "outside").write_text("host")
    (start / "link").symlink_to(tmp_path / "outside")
    with tarfile.open(tmp_path / "start.tgz", "w:gz") as archive:
        archive.add(start, ".")
    check = "[ $(./'naïve run') = hi ] && test -L link && ! cat link && [[ $PWD = '/my work' ]]"
    files = "start.tgz" if packed else "start"
    assert passes(tmp_path, check=check, files=files, workdir="/my work")


def test_file_edits_write_and_replace_once(tmp_path):
    def edit(exit_code, **fields):
        return {"action": {"kind": "edit", "path": "-d/a b", **fields}, "exit_code": exit_code}

    steps = (
        edit(0, new="x * 'x' $HOME\n\n"),
        edit(1, old="x", new="y"),
        edit(1, old="absent", new="y"),
        edit(0, old="* '", new="& \\"),
        {"action": "cat ./-d/*; echo .", "output": "x & \\x' $HOME\n\n.\n"},
    )
    assert replay(tmp_path, shell_case(*steps), max_divergence=0).ended == "reproduced"


def test_a_failed_setup_is_an_error_that_names_the_command(tmp_path):
    result = repair(tmp_path, shell_case("ls", check="false", setup=["true", "cat nothing"]))
    assert result.ended == "error"
    assert "setup command 2 (cat nothing) exited 1" in result.reason


@pytest.mark.parametrize("asks, granted", [(True, False), (False, True), (True, True)])
def test_the_network_needs_both_the_request_and_the_grant(tmp_path, asks, granted):
    ours = json.dumps(str(Path("/proc/self/ns/net").readlink()))
    case = shell_case(check=f'[ "$(readlink /proc/self/ns/net)" = {ours} ]', network=asks)
    result = replay(tmp_path, case, allow_network=granted)
    assert result.replay.check_passed == (asks and granted)
    assert bool(result.warnings) == (asks and not granted)
