"""Dockerfiles on the private engine. Every base image and listener is the test's own."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanmend.sandboxes.docker import build
from spanmend.sandboxes.docker.sandbox import DEFAULT_IMAGE
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.settings.flows import ExplainSettings
from tests.docker_engine import NEEDS_ENGINE, client, listener
from tests.helpers import cli, eventually, replay, run, shell_case
from tests.importers.test_harbor import make_task, trajectory, write
from tests.sandboxes.images import programs, tar
from tests.sandboxes.registry import registry

pytestmark = NEEDS_ENGINE
SMALL = {**programs(), "bin/sh": programs()["bin/bash"]}


@pytest.fixture
def served():
    with registry(listener()) as made:
        made.add("base", tar(SMALL))
        made.served["/file"] = b"downloaded"
        yield made


@pytest.fixture
def environment(tmp_path, served):
    """Write a task's `environment` folder, which no other test's equals."""

    def write(*instructions, base=f"{served.address}/base", files=None):
        lines = [f"# {tmp_path}", f"FROM {base}", *instructions]
        for name, text in {"Dockerfile": "\n".join(lines), **(files or {})}.items():
            (path := tmp_path / "environment" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    return write


def prints(command, output):
    return shell_case({"action": command, "output": output}, image="environment/")


def reason(tmp_path, **settings):
    result = replay(tmp_path, prints("true", ""), **settings)
    assert result.ended == "error"
    return result.reason


def test_a_task_is_built_replayed_explained_and_re_executed(tmp_path, environment):
    environment(
        "WORKDIR /work",
        "ENV UNIT=kg",
        "COPY weights.txt .",
        "RUN echo 3 >> weights.txt",
        base=DEFAULT_IMAGE,
        files={"weights.txt": "1\n2\n"},
    )
    case = shell_case(
        {"action": "echo $UNIT $PWD; cat weights.txt", "output": "kg /work\n1\n2\n3\n"},
        {"action": "sed -i s/3/30/ weights.txt", "exit_code": 0},
        {"action": "echo done > notes.txt", "exit_code": 0},
        image="environment/",
        check="grep -qx 3 weights.txt",
        outcome="failed",
    )
    made = run(ExplainSettings, tmp_path, case, sandbox="docker", check_runs=1)
    result = made.case_folders()[0].result()
    assert (result.ended, result.replay.diverged) == ("explained", ()), result.reason
    assert [each.step for each in result.explanation.broke] == [2]
    (tag,) = client().inspect_image(result.ran_on["image"])["RepoTags"]

    client().remove_image(tag, force=True)
    shutil.rmtree(tmp_path / "environment")
    verified = cli("verify", made.path, "--re-execute", "--sandbox", "docker")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    assert client().inspect_image(tag)["Id"] != result.ran_on["image"]


def test_a_harbor_task_with_a_dockerfile_is_built_and_its_trial_explained(tmp_path, environment):
    environment("WORKDIR /app", "RUN echo start > out.txt", base=DEFAULT_IMAGE)
    task = make_task(tmp_path / "write-ok")
    (tmp_path / "environment").rename(tmp_path / "write-ok/environment")
    steps = trajectory("grep start out.txt", "echo ok > out.txt", "echo no > out.txt")
    files = {"agent/trajectory.json": steps, "verifier/reward.txt": "0"}
    trial = write(tmp_path / "job/write-ok__a", files)
    flags = ("--task", task, "--sandbox", "docker", "--check-runs", "1", "--no-prefect")
    explained = cli("explain", trial, *flags, "--out", tmp_path / "run")
    assert "Step 3 broke the check" in explained.stdout, explained.stdout + explained.stderr
    assert "out.txt:1, last written by step 3" in explained.stdout


def test_a_build_is_kept_until_its_files_change(tmp_path, environment):
    environment("COPY mark /", files={"mark": "first"})
    first = replay(tmp_path, prints("cat /mark", "first"), sandbox="docker")
    environment("COPY mark /", files={"mark": "first"})  # with later times
    again = replay(tmp_path, prints("cat /mark", "first"), sandbox="bubblewrap")
    environment("COPY mark /", files={"mark": "other"})
    changed = replay(tmp_path, prints("cat /mark", "other"), sandbox="bubblewrap")
    assert {first.ended, again.ended, changed.ended} == {"reproduced"}
    assert first.ran_on["image"] == again.ran_on["image"] != changed.ran_on["image"]


def test_two_jobs_share_one_build(tmp_path, served):
    context = tmp_path / "context.tar"
    context.write_bytes(tar({"Dockerfile": f"FROM {served.address}/base\nRUN echo {tmp_path} >f"}))
    with ThreadPoolExecutor(2) as threads:
        assert len({*threads.map(build.built, [context] * 2, [SandboxOptions()] * 2)}) == 1


def test_a_run_step_reaches_a_listener_only_by_the_grant(tmp_path, environment, served, caplog):
    target = "/dev/tcp/" + served.address.replace(":", "/")
    get = rf"(exec 3<>{target} && printf 'GET /file HTTP/1.0\r\n\r\n' >&3 && cat <&3) >/dev/null"
    environment(f"RUN if {get}; then echo reached; else echo cut off; fi > /mark")
    asking = prints("cat /mark", "cut off\n")
    asking["environment"]["network"] = True
    assert replay(tmp_path, asking).ended == "reproduced"
    assert "/file" not in served.asked

    reached = prints("cat /mark", "reached\n")
    assert replay(tmp_path, reached, allow_network=True).ended == "reproduced"
    assert "none gets it" not in caplog.text
    assert replay(tmp_path, reached).ended == "reproduced"
    assert served.asked.count("/file") == 1


@pytest.mark.parametrize("in_the_base", [False, True])
def test_an_add_downloads_only_by_the_grant(tmp_path, environment, served, in_the_base):
    add = f"ADD http://{served.address}/file /mark"
    if in_the_base:
        served.add("triggers", tar(SMALL), OnBuild=[add])
        environment(base=f"{served.address}/triggers")
    else:
        environment(add)
    assert f"`{add}` may download" in reason(tmp_path)
    assert "/file" not in served.asked
    granted = replay(tmp_path, prints("cat /mark", "downloaded"), allow_network=True)
    assert granted.ended == "reproduced", granted.reason


def test_a_build_sees_what_dockerignore_leaves_and_its_withheld_files(tmp_path, environment):
    names = "keep", "A.LOG", "a.log", "good.log", "d/e/cache/x", "d/e/f"
    ignore = "# logs\n*.log\n!good.log\n**/cache\n.dockerignore\nDockerfile\n"
    files = {**dict.fromkeys(names, ""), ".dockerignore": ignore, ".env": "TOKEN=q8Zr2LmX9vKt4Wb7"}
    environment("COPY . /app", files=files)
    case = prints("echo .[a-z]* * d/e/*", ".env A.LOG d good.log keep d/e/f\n")
    assert replay(tmp_path, case).ended == "reproduced"


@pytest.mark.parametrize(
    "instruction, words",
    [
        ("RUN echo $((6 * 7)) is wrong; exit 3", ["42 is wrong", "code: 3", "--allow-network"]),
        ("COPY absent /", ["absent"]),
        ("RUN cat > /f <<END\ntext\nEND", ["here-document", "--image"]),
        ("RUN --mount=type=cache,target=/c true", ["BuildKit", "--image"]),
        ("NONSENSE", ["unknown instruction"]),
    ],
)
def test_a_build_that_fails_says_why(tmp_path, environment, instruction, words):
    environment(instruction)
    said = reason(tmp_path)
    assert [each for each in words if each not in said] == [], said


@pytest.mark.parametrize("body", [":", "echo more"])
def test_a_build_that_never_ends_is_stopped(tmp_path, environment, monkeypatch, body):
    monkeypatch.setattr(build, "_LONGEST_BUILD", 2)
    environment(f"RUN exec 3<> <(:); until read -t 0.2 -u 3; do {body}; done # {tmp_path}")

    def containers():
        return [each for each in client().containers(all=True) if str(tmp_path) in each["Command"]]

    assert "took over 2 seconds" in reason(tmp_path)
    eventually(lambda: not containers(), seconds=30)


def test_docker_cannot_run_on_the_hosts_programs(tmp_path):
    result = replay(tmp_path, shell_case("ls"), image="host", sandbox="docker")
    assert (result.ended, "needs bubblewrap" in result.reason) == ("error", True)
