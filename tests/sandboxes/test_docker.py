import hashlib
import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.docker import engine
from spanmend.sandboxes.protocol import SandboxOptions
from tests.docker_engine import NEEDS_ENGINE, client, listener
from tests.helpers import cli, eventually, replay, shell_case, write_cases
from tests.sandboxes.images import programs, saved, tar
from tests.sandboxes.registry import registry
from tests.sandboxes.test_contract import FRESH

pytestmark = NEEDS_ENGINE


@contextmanager
def machine(**options):
    with (
        closing(open_sandbox(SandboxOptions(backend="docker", **options))) as sandbox,
        closing(sandbox.boot()) as booted,
    ):
        yield booted


@pytest.mark.parametrize("sandbox", ["docker", "bubblewrap"])
def test_an_image_is_pulled_with_progress(tmp_path, monkeypatch, caplog, sandbox):
    monkeypatch.setattr(engine, "_SECONDS_BETWEEN_PROGRESS", 0)
    caplog.set_level(logging.INFO, "spanmend")
    with registry(listener(), pause=0.15) as served:
        served.add("tiny", tar({**programs(), "unique": str(tmp_path)}), Env=["FROM=registry"])
        address = served.address
        step = {"action": "echo $FROM", "output": "registry\n"}
        result = replay(tmp_path, shell_case(step, image=f"{address}/tiny"), sandbox=sandbox)
        absent = replay(tmp_path, shell_case(step, image=f"{address}/absent"), sandbox=sandbox)
    assert result.ended == "reproduced", result.reason
    assert result.ran_on["image"] == client().inspect_image(f"{address}/tiny")["Id"]
    assert any(message.endswith(" MB") and " of 0 " not in message for message in caplog.messages)
    assert (absent.ended, "absent is not available" in absent.reason) == ("error", True)


SET_AN_ACL = """mkdir d; python3 -c 'import os, struct
entries = b"".join(struct.pack("<HHi", tag, 7, -1) for tag in (1, 4, 32))
os.setxattr("d", "system.posix_acl_default", struct.pack("<I", 2) + entries)'"""


@pytest.mark.parametrize(
    "command",
    ["echo >> /etc/hosts", "python3 -c 'import socket as s; s.socket(1).bind(\"x\")'", SET_AN_ACL],
)
def test_what_a_tar_file_cannot_carry_has_no_key(command):
    with machine() as booted:
        assert booted.run(command, FRESH).exit_code == 0
        assert booted.state_key() is None


def test_it_is_the_default_without_bubblewrap(tmp_path):
    cases = write_cases(tmp_path, shell_case("touch bad", check="test ! -e bad"))
    out = tmp_path / "run"
    ran = cli("repair", cases, "--no-prefect", "--out", out, env={"PATH": "/nowhere"})
    result = json.loads((out / "cases/case/result.json").read_text())
    assert (ran.returncode, result["ended"], result["ran_on"]["sandbox"]) == (
        0,
        "repaired",
        "docker",
    )


def marked(mark):
    """The containers and images of this owner, images first."""
    api = client()
    images = [
        each["Id"] for each in api.images(all=True) if mark in (each["Labels"] or {}).values()
    ]
    return images + api.containers(all=True, filters={"label": f"spanmend.owner={mark}"})


OWNER = """
import secrets, sys, time
secrets.token_hex = lambda size, mark=sys.argv[1]: mark
if sys.argv[2] == "before its start":
    import docker
    docker.APIClient.attach_socket = lambda *_, **__: time.sleep(600)
from spanmend.cli.app import main
sys.argv[1:3] = []
main()
"""


@pytest.mark.parametrize("when", ["before its start", "in a step", "never"])
def test_no_container_or_image_is_left(tmp_path, when):
    mark = hashlib.sha256(bytes(tmp_path)).hexdigest()[:16]
    (tmp_path / "image.tar").write_bytes(saved(tags=["users:own"]))
    step = "true" if when == "never" else "trap '' TERM HUP; read -t 600 <>/dev/ptmx"
    cases = write_cases(tmp_path, shell_case(step, image="image.tar", timeout=600))
    flags = ["--no-prefect", "--sandbox", "docker", "--out", tmp_path / "run"]
    command = [sys.executable, "-c", OWNER, mark, when, "replay", cases, *flags]
    with subprocess.Popen(
        command, process_group=0, env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as process:
        if when == "never":
            assert (process.wait(120), marked(mark)) == (0, [])
        else:
            state = "running" if when == "in a step" else "created"
            try:
                eventually(lambda: [each["State"] for each in marked(mark)[1:]] == [state])
            finally:
                os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not marked(mark), seconds=30)
    assert not client().images("users")
