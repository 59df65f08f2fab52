"""Only the user's folder and command line decide what a sandbox is shown."""

import pytest

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.project import Project, with_project
from spanmend.sandboxes.protocol import SandboxOptions
from tests.helpers import replay, shell_case


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    make(tmp_path, "p/.git/objects/x", "p/a.py", "home/.ssh/key")
    return tmp_path / "p"


def make(folder, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()


def venv(folder, python):
    make(folder, "pyvenv.cfg", "bin/activate")
    (folder / "pyvenv.cfg").write_text(f"home = {python.parent}\n")
    (folder / "bin/python").symlink_to(python)


def test_an_interpreter_is_shown_under_each_of_its_names(root, tmp_path):
    make(tmp_path, "py-3.12.1/bin/python3", "py-3.12.1/lib/python3.12/os.py")
    (tmp_path / "py-3.12").symlink_to("py-3.12.1")
    venv(root / ".venv", tmp_path / "py-3.12/bin/python3")
    make(root, "web/node_modules/a/node_modules/b")
    shown = [str(path.relative_to(tmp_path)) for path in Project(root).tools]
    assert shown == ["p/.venv", "p/web/node_modules", "py-3.12", "py-3.12.1"]


def test_a_link_or_a_config_that_names_private_files_shows_none(root, tmp_path):
    home = tmp_path / "home"
    make(home, "lib/python3.12/os.py")
    venv(root / ".venv", home / ".ssh/key")
    (root / "node_modules").symlink_to(home / ".ssh")
    assert Project(root).tools == (home / "lib", root / ".venv")


def test_an_active_environment_counts_if_the_project_has_none(root, tmp_path, monkeypatch):
    venv(tmp_path / "kept/elsewhere", tmp_path / "none")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "kept/elsewhere"))
    assert Project(root).folders_of_programs == [tmp_path / "kept/elsewhere/bin"]
    venv(root / "venv", tmp_path / "none")
    assert Project(root).folders_of_programs == [root / "venv/bin"]


def test_a_case_gets_only_what_the_project_has(root, tmp_path):
    make(root, "node_modules/a")
    options, tools = SandboxOptions(project=root), [f"{root}/node_modules"]
    assert with_project(options, str(root), tools).history == root / ".git/objects"
    assert with_project(options, "/another", []).history is None
    for folder, asked in ((root, [f"{tmp_path}/home/.ssh"]), ("/another", tools)):
        with pytest.raises(EnvironmentFailure, match="which a run does not store"):
            with_project(options, str(folder), asked)


def test_what_steps_write_to_a_tool_stays_in_the_sandbox(root, tmp_path):
    make(root, "node_modules/old")
    tool = f"{root}/node_modules"
    step = {"action": f"rm {tool}/old && touch {tool}/new", "exit_code": 0}
    case = shell_case(step, check=f"[ $(ls {tool}) = new ]", project=str(root), tools=[tool])
    result = replay(tmp_path, case, project=str(root))
    assert (result.ended, result.replay.check_passed) == ("reproduced", True)
    assert [path.name for path in (root / "node_modules").iterdir()] == ["old"]
