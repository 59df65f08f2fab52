import json
import os
import pty
import select
import subprocess
import sys
from contextlib import closing

import pytest

from spanmend.demo import demo_cases
from spanmend.records.folder import RunFolder
from spanmend.sandboxes.bubblewrap.sandbox import Bubblewrap
from spanmend.sandboxes.protocol import SandboxOptions, Shell
from tests.docker_engine import both_sandboxes
from tests.helpers import ROOT, SPANMEND, cli, shell_case, write_cases


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    case = shell_case(
        "cd sub; export WHO=me",
        "echo [red]wrong >> f",
        "cat f",
        id="greeting",
        check='[ "$(<sub/f)" = "right me" ]',
        reference=['echo "right $WHO" >> f'],
        setup=["mkdir sub"],
        shell="persistent",
    )
    ran = cli("repair", write_cases(folder, case), "--no-prefect", "--out", folder / "run")
    assert (ran.returncode, ran.stderr) == (0, "")
    return folder / "run"


def test_show_gives_the_finding_the_diff_and_the_certificate(made):
    shown = cli("show", made, "greet").stdout
    assert "Step 2 was wrong" in shown
    assert '-   2  echo [red]wrong >> f\n+      echo "right $WHO" >> f\n' in shown
    assert "certificate" not in shown and "baselines" not in shown
    shown = cli("show", made, "greet", "--details").stdout
    assert "exact: 4 spans and 4 candidates exhausted" in shown
    assert "A reference solution was seen" in shown


def test_the_exported_case_replays_and_passes(made, tmp_path):
    (tmp_path / "fixed.json").write_text(cli("show", made, "greeting", "--format", "case").stdout)
    cli("replay", "fixed.json", "--strict", "--no-prefect", "--out", "run", cwd=tmp_path)
    result = RunFolder(tmp_path / "run").case_folder("greeting-repaired").result()
    assert (result.ended, result.replay.compared, result.replay.check_passed) == (
        "reproduced",
        3,
        True,
    )


def test_the_exported_script_does_the_repaired_work(made):
    script = cli("show", made, "greeting", "--format", "script").stdout
    with closing(Bubblewrap(SandboxOptions())) as sandbox, closing(sandbox.boot()) as machine:
        seen = machine.run(script, Shell(workdir="/tmp", env={"PATH": "/usr/bin"}, timeout=60))
    assert seen.output == "right me\n"


@pytest.mark.parametrize("step, listing", [(2, "me\n"), (3, "me\nf\n")])
def test_the_shell_opens_just_before_the_step(made, step, listing):
    assert cli("show", made, "greeting", "--shell", step, input="echo $WHO; ls").stdout == listing


@pytest.mark.parametrize("sandbox", both_sandboxes)
def test_the_shell_is_interactive_on_a_terminal(made, sandbox):
    ours, theirs = pty.openpty()
    command = [SPANMEND, "show", made, "greeting", "--shell", "3", "--sandbox", sandbox]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        screen = b""
        for wait_for, typed in ((b"# ", b"test -t 0 && cat f\n"), (b"wrong", b"exit\n")):
            while wait_for not in screen:
                assert select.select([ours], [], [], 60)[0], screen
                screen += os.read(ours, 4096)
            os.write(ours, typed)
        assert process.wait(60) == 0
    assert b"job control" not in screen


def test_sql_prints_row_objects(made):
    query = "SELECT id, tied_starts, replacement, 1.5 AS x, 2 AS x FROM repairs"
    assert json.loads(cli("sql", made, query, "--format", "json").stdout) == [
        {
            "id": "greeting",
            "tied_starts": [2],
            "replacement": ['echo "right $WHO" >> f'],
            "x": 1.5,
            "x_1": 2,
        }
    ]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["repair", "missing.json"], "missing.json: No such file"),
        (["repair", "~nobody-here/x.json"], "No such file"),
        (["repair"], "no input"),
        (
            ["replay", "{run}", "--key", "{run}/key.pub", "--no-prefect"],
            "not an unencrypted Ed25519",
        ),
        (["verify", "{run}", "--public-key", "abc"], "64 hex digits"),
        (["verify", "missing"], "neither a run folder"),
        (["run", "a goal"], "no model is named"),
        (["fix", "{run}", "--fix", "loop"], "no model is named"),
        (
            ["fix", "{run}", "--model", "m", "--api-key-env", "ABSENT", "--no-prefect"],
            "ABSENT is not",
        ),
        (["fix", "{run}", "--model", "m", "--base-url", "localhost:80"], "such as http://"),
        (["fix", "{run}", "--model", "m", "--max-cost", "1", "--no-prefect"], "--input-price"),
        (["fix", "{run}", "--filter", "*"], "not a regular expression"),
        (["repair", "x", "--proposer", "delete,magic"], "unknown proposer 'magic'"),
        (["repair", "x", "--suffix", "other"], "'strict' or 'regenerate'"),
        (["repair", "x", "--min-span-length", "5"], "greater than max_span_length"),
        (["repair", "{run}", "--config", "missing.yaml"], "missing.yaml"),
        (["repair", "{run}", "--out", "{run}/cases"], "not empty"),
        (["repair", "{run}", "--no-prefect", "--sandbox-block", "b"], "--no-prefect"),
        (["show", "{run}", "greting"], "greeting"),
        (["show", "{run}", "greeting", "--shell", "9"], "from 1 to 4"),
        (["show", ".", "greeting"], "not a run folder"),
        (["sql", "{run}", "SELECT nothing FROM cases"], "nothing"),
        (["sql", "{run}", "DROP TABLE cases"], "read-only"),
    ],
)
def test_a_mistake_exits_2_with_words_and_no_traceback(made, tmp_path, arguments, words):
    ran = cli(*(argument.format(run=made) for argument in arguments), cwd=tmp_path)
    assert (ran.returncode, words in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "bad, status", [({"id": "bad", "steps": 3}, 2), (shell_case(id="bad", setup=["false"]), 3)]
)
def test_one_bad_case_does_not_stop_the_others(tmp_path, bad, status):
    cases = write_cases(tmp_path, shell_case("ls", id="a"), bad, shell_case("ls", id="z"))
    ran = cli("replay", cases, "--no-prefect", "--jobs", "2", "--out", tmp_path / "run")
    assert ran.returncode == status
    assert RunFolder(tmp_path / "run").manifest().totals.ended["reproduced"] == 2
    assert ("cases.jsonl, line 2" in ran.stderr) == (status == 2)


def test_flags_override_a_config_file_whose_paths_are_its_own(tmp_path):
    write_cases(tmp_path, shell_case("ls", check="true"))
    config = (
        "inputs: cases.jsonl\nout: run\nmax-span-length: 2\nsuffix: strict\nno_snapshots: true\n"
    )
    (tmp_path / "c.yaml").write_text(config)
    cli(
        "repair", "--config", tmp_path / "c.yaml", "--max-span-length", "0", "--no-prefect", cwd="/"
    )
    settings = RunFolder(tmp_path / "run").manifest().definition.settings
    assert [settings[n] for n in ("max_span_length", "suffix", "no_snapshots")] == [
        0,
        "strict",
        True,
    ]


@pytest.mark.slow
def test_reading_a_run_never_imports_prefect(made):
    for arguments in (
        ["--help"],
        ["show", made, "greeting"],
        ["sql", made, "FROM cases"],
        ["verify", made],
    ):
        command = [sys.executable, "-X", "importtime", SPANMEND, *arguments]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "typer" in imported
        assert "prefect" not in imported


@pytest.mark.slow
def test_the_examples_are_true_recordings(tmp_path):
    inputs = [*demo_cases(), ROOT / "examples/total-price", ROOT / "examples/bridge"]
    cli("replay", *inputs, "--strict", "--max-divergence", "0", "--no-prefect", "--out", tmp_path)
    results = [folder.result() for folder in RunFolder(tmp_path).case_folders()]
    assert [(r.ended, r.replay.compared == r.replay.steps) for r in results] == [
        ("reproduced", True)
    ] * 7
