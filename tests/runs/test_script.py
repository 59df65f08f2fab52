"""The script of `show --format script`, which starts its own sandbox."""

import subprocess
from contextlib import closing

import pytest

from spanmend.cli.script import as_script
from spanmend.sandboxes.bubblewrap.sandbox import Bubblewrap
from spanmend.sandboxes.protocol import SandboxOptions, Shell
from spanmend.text import printable
from tests.docker_engine import both_sandboxes
from tests.helpers import parse, shell_case
from tests.sandboxes.images import tar


def script_of(*steps, backend="bubblewrap", **environment):
    return as_script(parse(shell_case(*steps, **environment)), SandboxOptions(backend=backend))


def run_in(folder, script):
    folder.mkdir(exist_ok=True)
    (folder / "repair.sh").write_text(script)
    return subprocess.run(["bash", "repair.sh"], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("backend", both_sandboxes)
def test_the_logs_absolute_paths_lead_to_the_empty_folder_and_nowhere_else(tmp_path, backend):
    (project := tmp_path / "project").mkdir()
    (project / "f").write_text("mine")
    steps = (
        {"action": {"kind": "edit", "path": f"{project}/f", "new": "theirs"}},
        f"cd {project}; touch g; touch ../beside",
    )
    ran = run_in(
        empty := tmp_path / "empty", script_of(*steps, workdir=str(project), backend=backend)
    )
    assert (ran.returncode, ran.stderr, (empty / "f").read_text()) == (0, "", "theirs")
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")} == {
        *("project", "project/f", "empty", "empty/f", "empty/g", "empty/repair.sh")
    }
    assert (project / "f").read_text() == "mine"


@pytest.mark.parametrize("backend", both_sandboxes)
@pytest.mark.parametrize("workdir", [None, "/usr/src/app"])
def test_the_start_files_are_unpacked_though_the_run_lies_in_the_workdir(
    tmp_path, backend, workdir
):
    (stored := tmp_path / "start.tar").write_bytes(tar({"f": "start"}))
    script = script_of(
        "cp f g", files=str(stored), workdir=workdir or str(tmp_path), backend=backend
    )
    assert run_in(empty := tmp_path / "empty", script).returncode == 0
    assert {path.name for path in empty.iterdir()} == {"f", "g", "repair.sh"}


def test_it_refuses_a_folder_that_is_not_empty(tmp_path):
    (tmp_path / ".mine").touch()
    ran = run_in(tmp_path, script_of("rm .mine"))
    assert (ran.returncode, (tmp_path / ".mine").exists()) == (2, True)


def test_where_no_sandbox_starts_a_step_that_leads_outside_runs_only_when_asked():
    script = script_of("echo ran > /opt/f").encode()
    shell = Shell(workdir="/tmp", env={"PATH": "/usr/bin"}, timeout=60)
    with closing(Bubblewrap(SandboxOptions())) as sandbox, closing(sandbox.boot()) as machine:
        machine.run("cat > s", shell, stdin=script)
        assert "--unconfined" in machine.run("bash s", shell).output
        assert machine.run("test ! -e /opt/f && bash s --unconfined; cat /opt/f", shell).output == (
            "ran\n"
        )


def test_a_terminal_shows_all_that_it_would_run(tmp_path):
    text = "a\r\x1b[2K\x9b\u202e'b\\n\né"
    edit = {"action": {"kind": "edit", "path": "f", "new": text}}
    script = script_of(edit, "touch unseen #\r\x1b[2Kecho", id="x\n\x1b", env={"A": "\x1b"})
    assert printable(script) == script
    assert run_in(tmp_path, script).returncode == 0
    assert ((tmp_path / "f").read_bytes(), (tmp_path / "unseen").exists()) == (text.encode(), True)
