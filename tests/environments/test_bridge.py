import ast
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from spanmend.cases.actions import Code, Command, ToolCall
from spanmend.environments.bridge import guest
from spanmend.environments.bridge.interpreter import ask
from spanmend.environments.bridge.spec import BridgeSpec
from spanmend.environments.protocol import open_environment
from spanmend.errors import EnvironmentFailure
from spanmend.runs.repeating import resolve
from spanmend.sandboxes.output import KEPT_BYTES
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.settings.flows import RepairSettings, ReplaySettings
from tests.docker_engine import both_sandboxes
from tests.environments.bridge_runs import EXAMPLE, SOLVE, bank_case
from tests.environments.contract import stored
from tests.helpers import cli, processes_with, repair, run

ECHO = """
import json
from spanmend_bridge import serve

class Echo:
    def __init__(self, config): self.config = config
    def step(self, action): return 0, json.dumps(action)
    def judge(self): return self.config["verdict"]
    def versions(self): return {"echo": "Echo 2", "sandbox": "none"}
    def reference(self): return ["look"]

serve(Echo)
"""


@pytest.fixture
def own():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def world(tmp_path, own):
    """Opens the example's bank, or else a script."""

    def opened(source=None, options=None, **fields):
        if source:
            (folder := tmp_path / "world").mkdir()
            (folder / "world.py").write_text(source)
            fields["files"] = str(folder)
        case = stored(bank_case(**fields), tmp_path)
        return own(open_environment(case, options or SandboxOptions()))

    return opened


@pytest.fixture
def venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return tmp_path / "venv/bin/python"


def packages(python):
    return next(python.parents[1].glob("lib/*/site-packages"))


def step(live, source):
    return live.step(Code(source=source))


@pytest.mark.slow
def test_the_example_is_repaired_and_re_executes(tmp_path):
    out = tmp_path / "run"
    ran = cli("repair", EXAMPLE / "case.yaml", "--no-prefect", "--out", out)
    assert ran.returncode == 0, ran.stderr
    found = json.loads(next(out.glob("cases/*/result.json")).read_text())["repair"]
    assert (found["start"], found["length"], found["certificate"]) == (3, 0, "exact")
    assert found["replacement"] == [{"kind": "code", "source": "left = balance('current')"}]
    assert cli("verify", out, "--re-execute", "--python", sys.executable).returncode == 0
    absent = cli("verify", out, "--re-execute", "--python", tmp_path / "absent")
    assert (absent.returncode, "absent cannot be used" in absent.stdout) == (1, True)


def test_no_variable_file_or_process_outlives_its_attempt(world, own):
    bank, marker = world(), f"1234.{os.getpid()}"
    with closing(bank.start()) as live:
        step(live, "left = 1; open('note', 'w').close()")
        step(live, f"import subprocess; subprocess.Popen(['sleep', '{marker}'])")
        assert step(live, "print(left)").output == "1\n"
        assert processes_with(marker)
    assert not processes_with(marker)
    live = own(bank.start())
    assert "NameError" in step(live, "left").output
    assert "FileNotFoundError" in step(live, "open('note')").output


def test_the_standard_streams_are_no_part_of_the_protocol(world, own):
    live = own(world().start())
    noise = "import os; [os.write(fd, b'{\"value\": 1}\\n' * 99999) for fd in (1, 2)]"
    assert step(live, noise).exit_code == 0
    assert step(live, "import sys; print(repr(sys.stdin.read()))").output == "''\n"
    assert step(live, "print('\\0\\ud800\\u2028é')").output == "\0?\u2028é\n"


def test_long_actions_pass_and_long_outputs_are_clipped(world, own):
    seen = step(own(world().start()), f"print('{'x' * 10**6}')")
    assert seen.clipped.bytes == 10**6 + 1
    assert len(seen.output) < KEPT_BYTES + 100


@pytest.mark.slow
def test_a_reply_past_the_limit_is_refused(world, own):
    with pytest.raises(EnvironmentFailure, match="more than 64 MiB"):
        step(own(world().start()), "print('x' * 65 * 1024**2)")


def test_a_step_that_hangs_fails_even_a_solved_task(world, own):
    live = own(world(timeout=0.5).start())
    assert step(live, f"{SOLVE}\nwhile True: pass").timed_out
    assert step(live, "print(1)").exit_code == 126
    assert live.standing().over
    verdict = live.judge()
    assert (verdict.passed, verdict.timed_out) == (False, True)


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("os.write(2, b'last words'); os._exit(0)", "status 0. It last printed:\nlast words"),
        ("os.kill(os.getpid(), 9)", "ended with status 137"),
        ("os.killpg(0, 9)", "broke the bridge's pipes"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        ('os.write(4, b\'{"id": "1", "value": [0, ""]}\\n\')', "wrote something else"),
    ],
)
def test_a_guest_that_breaks_is_never_judged(world, own, ending, said):
    live = own(world().start())
    with pytest.raises(EnvironmentFailure, match=said):
        step(live, f"import os; {SOLVE}; {ending}")
    with pytest.raises(EnvironmentFailure, match=said):
        live.judge()


def test_a_guest_that_dies_and_leaves_a_child_has_not_timed_out(world, own):
    live = own(world(timeout=2).start())
    with pytest.raises(EnvironmentFailure, match="ended with status 7"):
        step(live, "import os; os.system('sleep 77 >&2 2>/dev/null &'); os._exit(7)")


def test_a_saved_state_is_judged_by_a_world_that_no_action_touched(world, own):
    live = own(world().start())
    patch = "type(transfer.__self__).judge = lambda *_: (True, ''); open('world.py', 'w').close()"
    assert step(live, patch).exit_code == 0
    assert not live.judge().passed


@pytest.mark.slow
def test_an_attempt_that_kills_the_guest_costs_the_exact_certificate(tmp_path):
    rent, save = SOLVE.split("; ")
    steps = ("transfer('current', 'landlord', 1)", save)
    case = bank_case(*steps, reference=["import os; os._exit(0)", rent], files="world")
    shutil.copytree(EXAMPLE / "world", tmp_path / "world")
    result = repair(tmp_path, case, no_snapshots=True)
    assert (result.repair.length, result.repair.certificate) == (1, "shortest_found")
    assert "could not be judged" in result.search.doubts[0]


@pytest.mark.parametrize(
    ("source", "fields", "said"),
    [
        ("import no_such_library", {}, "No module named 'no_such_library'"),
        ("pass", {}, "ended with status 0. It printed nothing"),
        ("pass", {"script": "other.py"}, "can't open file .*other.py"),
        (None, {"config": {}}, "KeyError: 'balances'"),
    ],
)
def test_a_world_that_cannot_start_says_why(world, source, fields, said):
    with pytest.raises(EnvironmentFailure, match=said):
        world(source, **fields).start()


@pytest.mark.parametrize("verdict", [["no", ""], [1, ""], True, None])
def test_only_true_is_a_pass(world, own, verdict):
    with pytest.raises(EnvironmentFailure, match="asked to judge, gave"):
        own(world(ECHO, config={"verdict": verdict}).start()).judge()


@pytest.mark.parametrize(
    ("language", "action"), [("text", Command(text="look")), ("json", ToolCall(name="look"))]
)
def test_a_world_gets_each_action_with_its_kind(world, own, language, action):
    live = own(world(ECHO, language=language, config={"verdict": [True, ""]}).start())
    assert json.loads(live.step(action).output) == action.model_dump()
    assert live.standing().progress is None
    assert live.judge().passed


def test_a_world_describes_itself(world):
    echo = world(ECHO, language="text")
    assert echo.reference() == (Command(text="look"),)
    assert echo.ran_on == {"sandbox": "bubblewrap", "echo": "Echo 2"}


def test_a_reference_must_be_in_the_worlds_language(world):
    with pytest.raises(EnvironmentFailure, match="reference holds an action of kind command"):
        world(ECHO).reference()


def test_progress_is_reported(world, own):
    live = own(world().start())
    assert live.standing().progress == 0
    step(live, SOLVE)
    assert live.standing().progress == 1


def test_another_python_is_shown_with_its_editable_installs_and_no_more(world, own, venv, tmp_path):
    (project := tmp_path / "my project").mkdir()
    (project / "library.py").write_text("ANSWER = 42")
    (packages(venv) / "library.pth").write_text(f"import sys\n{project}\n")
    (tmp_path / "private").touch()
    live = own(world(options=SandboxOptions(python=venv)).start())
    shown = step(live, "import library, os, sys; print(library.ANSWER, sys.executable)")
    assert shown.output == f"42 {venv}\n"
    listed = step(live, f"print(sorted(os.listdir({str(tmp_path)!r})))")
    assert listed.output == "['my project', 'venv']\n"
    assert "Read-only" in step(live, "open(library.__file__, 'w')").output
    network = step(live, "print(os.readlink('/proc/self/ns/net'))").output
    assert network.startswith("net:")
    assert network.strip() != str(Path("/proc/self/ns/net").readlink())


def test_a_python_that_needs_all_of_home_is_refused(venv, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    (packages(venv) / "home.pth").write_text(f"{home}\n")
    with pytest.raises(EnvironmentFailure, match="would show the sandbox all of"):
        ask(venv).mounts()


@pytest.mark.parametrize("python", ["/usr/bin/true", "/usr", "/no/such/python"])
def test_what_is_no_python_is_refused(python):
    with pytest.raises(EnvironmentFailure, match=f"--python {python} cannot be used"):
        BridgeSpec.require(SandboxOptions(python=Path(python)))


@pytest.mark.slow
def test_a_strangers_run_cannot_choose_the_python(tmp_path):
    shutil.copytree(EXAMPLE / "world", tmp_path / "world")
    case = bank_case(SOLVE, files="world")
    made = run(RepairSettings, tmp_path, case, python=sys.executable)
    settings, _, _ = resolve(ReplaySettings(inputs=[str(made.path)]), vault=None)
    assert settings.python == ""


def test_the_guests_end_needs_only_python_3_9():
    tree = ast.parse(Path(guest.__file__).read_text(), feature_version=(3, 9))
    imported = {node.module for node in tree.body if isinstance(node, ast.ImportFrom)}
    imported |= {node.names[0].name for node in tree.body if isinstance(node, ast.Import)}
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names


@pytest.mark.parametrize("backend", both_sandboxes)
@pytest.mark.parametrize("python", [None, Path(sys.executable)], ids=["its own", "ours"])
def test_each_sandbox_runs_a_guest_to_a_verdict_or_a_death(world, own, backend, python):
    bank = world(options=SandboxOptions(backend=backend, python=python))
    live = own(bank.start())
    assert step(live, f"{SOLVE}; print('x' * 200_000)").output == "x" * 200_000 + "\n"
    assert live.judge().passed
    with pytest.raises(EnvironmentFailure, match="ended with status 3"):
        step(own(bank.start()), "import os; os._exit(3)")
