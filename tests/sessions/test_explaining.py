"""`spanmend explain`, with no input, in the user's repository."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from spanmend.errors import InputError
from spanmend.records.folder import RunFolder
from spanmend.sandboxes.docker.sandbox import DEFAULT_IMAGE
from spanmend.sessions import recovery
from tests.docker_engine import both_sandboxes
from tests.helpers import ROOT, cli, files_with
from tests.sessions.scripted import FILES, LIBRARY, TEST, TESTS, Desk

pytestmark = pytest.mark.slow
TUTORIAL = ROOT / "docs/start/tutorial.md"
A_TIME = re.compile(r"\d{4}-\d\d-\d\d [\d:]+ [\w+-]+")
CANARY = "c4n4ry9Zq7Lm2Xw8"


def everything_in(folder):
    files = (path for path in folder.rglob("*") if not path.is_symlink())
    return {
        path: (
            path.stat().st_ctime_ns,
            path.is_file() and hashlib.sha256(path.read_bytes()).digest(),
        )
        for path in files
    }


def with_a_venv(desk):
    """It has a package of its own, and finds the project's source as an editable install does."""
    desk.sh(f"{sys._base_executable} -m venv --without-pip .venv")
    (packages,) = desk.root.glob(".venv/lib/*/site-packages")
    desk.put(packages / "helper.py", "")
    desk.put(packages / "__editable__.lib.pth", f"{desk.root}/src\n")


def test_one_command_names_the_step_and_leaves_the_repository_alone(desk):
    desk.sh("mkdir src && git mv lib.py src/")
    desk.change("test_lib.py", "import lib", "import helper\nimport lib")
    desk.put(".env", f"LICENCE={CANARY}\n")
    with_a_venv(desk)
    tests = "source .venv/bin/activate && python -m unittest -v"
    desk.begin("Add triple.").run(f"{tests} 2>&1 | tail -9")
    desk.run("cut -d= -f2 .env")
    desk.write("test_new.py", TEST.replace("double(2), 4", "triple(2), 6").replace("_d", "_t"))
    desk.say("One rate will do for both.")
    desk.edit("src/lib.py", "RATE = 2", "RATE = 3\ntriple = lambda x: x * 3")
    desk.run(f"{tests} test_new")
    desk.run("git add -A && git commit -qm Triple && git push", "git add -A; git commit -qm Triple")
    before = everything_in(desk.root)

    ran = cli("explain", "--no-prefect", "--check-runs", 1)

    assert everything_in(desk.root) == before
    for said in (
        'has 6 steps, and began with "Add triple."',
        f"The check is `{tests}`",
        "step 6 (`git push`)",
        "Step 4 broke test_double.",
        "src/lib.py:1, last written by step 4",
        'It served the prompt: "Add triple." The agent said: "One rate will do for both."',
        "  -RATE = 2\n  +RATE = 3\n",
        "but ended in the recorded state",
    ):
        assert said in ran.stdout
    assert "%" not in ran.stdout
    tutorial = re.search(r"\$ spanmend explain\n(.*?)```", TUTORIAL.read_text(), re.S)[1]
    for line in tutorial.splitlines() if desk.harness == "claude" else ():
        assert A_TIME.sub("", line) in A_TIME.sub("", ran.stdout)
    run = re.search(r"To mend it: spanmend show (\S+)", ran.stdout)[1]
    assert not files_with(RunFolder.existing(desk.root / run), CANARY, "helper.py")
    assert "1 explanation" in cli("verify", run, "--re-execute").stdout
    elsewhere = cli("verify", run, "--re-execute", cwd=desk.home)
    assert (elsewhere.returncode, "--project" in elsewhere.stdout) == (1, True)
    patch = cli("show", run, "--format", "patch").stdout
    subprocess.run(["git", "apply"], input=patch, text=True, check=True)
    assert desk.sh(tests)[0] == 0


@pytest.mark.skipif(not shutil.which("npm"), reason="Node and npm are not installed")
def test_a_node_package_below_the_root(tmp_path, monkeypatch):
    test = """const { test } = require("node:test"), assert = require("assert");
        test("%s", () => assert.equal(require("../price").total(%s), %s));\n"""
    files = {
        ".gitignore": "node_modules/\n",
        "web/package.json": json.dumps({"scripts": {"test": "node --test"}}),
        "web/price.js": 'const sum = require("sum");\nexports.total = (x) => sum(x);\n',
        "web/test/old.test.js": test % ("adds prices", [1, 2], 3),
        "web/node_modules/sum/index.js": "module.exports = (x) => x.reduce((a, b) => a + b, 0);",
    }
    desk = Desk(tmp_path, "codex", monkeypatch, files)
    desk.begin(below="web").run("npm test")
    desk.write("test/new.test.js", test % ("takes no list", "null", 0))
    desk.run("rm -rf node_modules && npm ci", "true")
    desk.edit("price.js", "sum(x)", "sum([])")
    desk.run("npm install left-pad", "echo '{}' > package-lock.json")
    result, case = desk.explain()
    assert case.check.command == "cd web && npm test"
    assert [step.author for step in case.steps][-2:] == ["agent", "tool"]
    assert "leaves out step 3" in " ".join(case.notes)
    assert 'Step 4 broke "adds prices".' in result.finding
    assert [cause.path for cause in result.explanation.causes] == ["web/price.js"]


def test_the_agent_is_not_blamed_for_the_users_edit(desk):
    desk.begin().run(TESTS)
    desk.write("extra.py", "x = 1\n")
    desk.change("lib.py", "RATE = 2", "RATE = 3")
    result, _ = desk.explain()
    assert result.finding.startswith("A change from outside the replayed steps broke what had")
    assert result.explanation.outside_steps == (3,)


@pytest.mark.parametrize("is_read", [True, False])
def test_what_a_missing_program_wrote_is_named_and_blames_nobody(desk, is_read):
    desk.begin().edit("lib.py", "'lib'", '"lib"')
    desk.run("reformat .", "sed -i s/2/3/ lib.py")
    if is_read:
        desk.ask("Go on.")
        desk.read("lib.py")
    result, case = desk.explain(verify=TESTS)
    assert (result.ended, result.replay.end_state_differs) == ("diverged", ("lib.py",))
    assert "lacks reformat" in result.reason
    assert {step.author for step in case.steps} == {"agent"}


def test_a_formatter_that_is_not_there_spoils_nothing(desk):
    desk.begin().edit("lib.py", "RATE = 2", "RATE=2")
    desk.run("reformat .", """sed -i "s/=2/ = 2/; s/'/\\"/g" lib.py""")
    desk.edit("lib.py", "RATE = 2", "RATE = 3")
    result, case = desk.explain(verify=TESTS)
    assert [step.author for step in case.steps] == ["agent", "agent", "tool", "agent"]
    assert [each.step for each in result.explanation.broke] == [4]


def test_a_test_that_needs_an_ignored_file_blames_no_step(claude):
    claude.put("build/rate", "2")
    claude.begin().edit("lib.py", "RATE = 2", "import os\nRATE = 1 + os.path.exists('build/rate')")
    claude.run(TESTS)
    result, _ = claude.explain()
    assert (result.ended, "--mount" in result.reason) == ("diverged", True)
    assert claude.explain(mount="build")[0].ended == "already_passing"
    assert not files_with(claude.made, "build/rate\0")

    claude.edit("lib.py", "'lib'", "'other'")
    found = claude.explain()[0].explanation
    assert [(each.step, each.tests) for each in found.broke] == [(3, ("test_lib.T.test_name",))]


@pytest.mark.parametrize("afterwards", ["echo '# why' >> app.py", "git stash -q; git stash pop -q"])
def test_work_that_the_user_touches_afterwards_is_not_blamed(desk, afterwards):
    desk.put("app.py", "go = lambda: 2\n")
    desk.put(
        "test_app.py",
        TEST.replace("lib.double(2), 4", "app.go(), 2").replace(
            "\nimport lib", "\nimport lib, app"
        ),
    )
    desk.sh("git add -A; GIT_COMMITTER_DATE=2021-01-01T00:00:00Z git commit -qm App")
    desk.put("app.py", "import lib\ngo = lambda: lib.RATE\n")
    desk.begin().run("sed -i s/RATE/FACTOR/ lib.py")
    desk.run(TESTS)
    desk.sh(afterwards)
    found = desk.explain()[0].explanation
    assert ([each.step for each in found.broke], found.outside_steps) == ([1], ())


@pytest.mark.parametrize("runs_them_again", [False, True])
def test_a_green_run_shows_that_an_unseen_edit_came_later(desk, runs_them_again):
    desk.begin().run(TESTS)
    desk.change("lib.py", "RATE = 2", "RATE = 3")
    desk.ask("Go on.")
    desk.run(TESTS if runs_them_again else "ls")
    desk.edit("lib.py", "'lib'", '"lib"')
    result, case = desk.explain()
    (broke,) = result.explanation.broke
    assert (case.steps[broke.step - 1].author, result.replay.diverged) == ("user", ())


def test_a_test_that_was_red_in_the_session_and_not_in_the_replay_blames_no_step(claude):
    claude.begin().run(TESTS, f"sed -i s/2/3/ lib.py; {TESTS}; sed -i s/3/2/ lib.py; false")
    claude.edit("lib.py", "RATE = 2", "RATE = 3")
    result, _ = claude.explain()
    assert (result.ended, "failed in the session at step 1" in result.reason) == ("diverged", True)


def test_discarded_work_comes_back_from_a_diff_or_is_said_to_be_lost(desk):
    desk.sh("sed -i s/2/3/ lib.py; GIT_COMMITTER_DATE=2021-01-01T00:00:00Z git commit -qam Red")
    for look, said in (("git status && git diff", "Step 2 broke"), ("ls", "Step 2 may have disc")):
        desk.change("lib.py", "RATE = 3", "RATE = 2")
        desk.begin().run(look)
        desk.run("git checkout -- lib.py")
        assert said in desk.explain(verify=TESTS)[0].finding


@pytest.mark.parametrize("command", ["git stash pop -q", "cp build/lib.py . 2>&- || :"])
def test_what_a_command_wrote_only_there_is_not_the_users(claude, command):
    claude.sh("sed -i s/2/3/ lib.py; mkdir build; cp lib.py build; git stash -q")
    claude.begin().run(f"{command}; sleep 0.1")
    result, case = claude.explain(verify=TESTS)
    assert (result.ended, len(case.steps)) == ("diverged", 1)


def test_what_the_log_holds_of_ignored_files_is_not_stored(desk):
    desk.put(".env", "PAY=plainone\n")
    desk.put("build/local.yaml", "name: plaintwo\n")
    desk.begin().run("grep -rn plain .")
    desk.run("cd build && cat local.yaml")
    desk.edit(".env", "plainone", "plainthree")
    desk.write("build/notes.txt", "plainfour\n")
    desk.write("build/fix.sh", "sed -i s/2/3/ lib.py\n")
    desk.run("sh build/fix.sh")
    assert desk.explain(verify=TESTS)[0].explanation.broke[0].step == 6
    assert not files_with(desk.made, "plainone", "plaintwo", "plainthree", "plainfour")


def test_a_log_of_a_test_run_is_not_compared(claude):
    claude.begin().run(f"{TESTS} > out.log 2>&1; date +%N >> out.log")
    claude.edit("lib.py", "RATE = 2", "RATE = 3")
    result, case = claude.explain()
    assert (result.ended, case.notes[-1].endswith("compared: out.log.")) == ("explained", True)


def test_a_named_log_works_alike_and_the_end_state_is_no_start(desk):
    desk.begin().edit("lib.py", "RATE = 2", "RATE = 3")
    with pytest.raises(InputError, match=r"ran no tests .* --verify"):
        desk.explain(desk.log)
    assert desk.explain(desk.log, verify=TESTS)[0].ended == "explained"
    with pytest.raises(InputError, match=r"looks like the end state: .* lib.py"):
        desk.explain(desk.log, verify=TESTS, files=".")
    desk.put(desk.home / "start/lib.py", LIBRARY)
    desk.put(desk.home / "start/test_lib.py", TEST)
    assert desk.explain(desk.log, verify=TESTS, files=f"{desk.home}/start")[0].ended == "explained"


def test_the_list_has_this_projects_sessions_from_both_stores(claude, monkeypatch):
    assert "holds no session with steps" in cli("explain", "--no-prefect").stderr
    claude.begin("Older.").run("ls")
    claude.harness = "codex"
    claude.begin("Newer.").run("ls")
    claude.sh("git init -q inner")
    claude.begin("Of another project.", below="inner").run("ls")
    for name, variable in ((".claude", "CLAUDE_CONFIG_DIR"), (".codex", "CODEX_HOME")):
        monkeypatch.setenv(variable, str((claude.home / name).rename(claude.home / variable)))
    listed = json.loads(cli("explain", "--list", "--json", "--no-prefect").stdout)
    assert [(e["agent"], e["first prompt"]) for e in listed] == [
        ("Codex", "Newer."),
        ("Claude Code", "Older."),
    ]


def test_docker_is_told_what_works_there(claude, monkeypatch):
    monkeypatch.setattr(recovery, "uses_docker", lambda options: True)
    claude.begin().run(TESTS)
    with pytest.raises(InputError, match=r"macOS\. Give --image"):
        claude.explain()


@pytest.mark.parametrize("sandbox", both_sandboxes[1:])
def test_on_docker_an_image_stands_in_for_the_tools(claude, sandbox):
    with_a_venv(claude)
    claude.begin().run(f"git log --format=%s | grep -x Start && {TESTS}")
    claude.edit("lib.py", "RATE = 2", "RATE = 3")
    claude.put("later.txt", "mine\n")
    result, case = claude.explain(sandbox=sandbox, image=DEFAULT_IMAGE, workdir="/app")
    assert (result.explanation.broke[0].step, result.replay.diverged) == (2, ())
    assert (case.environment.tools, result.ran_on["sandbox"]) == ((), "docker")


def test_gits_config_runs_nothing_on_the_host(claude):
    ran = claude.home / "ran"
    claude.begin().edit("lib.py", "RATE = 2", "RATE = 3")
    claude.put(".git/info/attributes", "* filter=x diff=x\n")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "diff.x.textconv"):
        claude.sh(f"git config {key} 'touch {ran}'")
    assert (claude.explain(verify=TESTS)[0].ended, ran.exists()) == ("explained", False)


def test_a_linked_worktree_has_its_history(tmp_path, monkeypatch):
    desk = Desk(tmp_path, "claude", monkeypatch, FILES)
    desk.sh("GIT_COMMITTER_DATE=2021-01-01T00:00:00Z git worktree add -q ../linked")
    desk.root = tmp_path / "linked"
    os.chdir(desk.root)
    desk.begin().run("git log --format=%s | grep -x Start && sed -i s/2/3/ lib.py")
    result, _ = desk.explain(verify=TESTS)
    assert (result.ended, result.replay.diverged) == ("explained", ())


def test_a_change_that_breaks_another_test_is_not_offered_as_a_mend(claude):
    claude.begin().run(TESTS)
    claude.edit("lib.py", "RATE = 2", "RATE = 3")
    claude.write("test_new.py", TEST.replace("double(2), 4", "RATE, 3").replace("_double", "_rate"))
    last = cli("explain", "--no-prefect", "--check-runs", 1).stdout.splitlines()[-1]
    assert last.startswith("To apply the change, after which you must mend test_rate: spanmend")


def test_a_stash_that_is_popped_later_leads_back_to_the_edit(claude):
    claude.begin().run(TESTS)
    claude.edit("lib.py", "RATE = 2", "RATE = 3")
    for command in ("git stash -q", TESTS, "git stash pop -q"):
        claude.run(command)
    assert "step 5, which brought back what step 2 wrote" in claude.explain()[0].finding
