"""What a fork costs, and whether snapshots pay on Docker."""

import os
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from pathlib import Path

from measuring import Row, Unavailable, medians
from searches import both_ways, late_fault

from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.docker.engine import Engine
from spanmend.sandboxes.protocol import SandboxOptions, Shell

_SHELL = Shell(workdir="/", env={"PATH": "/usr/bin:/bin"}, timeout=60)
_FILES, _BYTES = 20_000, 200 * 10**6
_IMAGE = "spanmend-bench"


def _image(work: Path) -> Path:
    """A small Debian root, filled up to the size that the target names."""
    if not (root := os.environ.get("SPANMEND_TEST_ROOT")):
        raise Unavailable("run it by `make bench`, which starts an engine and builds a root")
    with tarfile.open(root) as base, tarfile.open(path := work / "image.tar", "w") as image:
        files = size = 0
        for member in base:
            image.addfile(member, base.extractfile(member) if member.isreg() else None)
            files, size = files + member.isreg(), size + member.size
        each = max(1, (_BYTES - size) // max(1, _FILES - files))
        for number in range(_FILES - files):
            member = tarfile.TarInfo(f"filler/{number // 100}/{number}")
            member.size = each
            image.addfile(member, BytesIO(os.urandom(each)))
    return path


def fork(work: Path) -> Iterator[Row]:
    archive = _image(work)
    with (
        closing(open_sandbox(SandboxOptions(backend="bubblewrap"), archive)) as sandbox,
        closing(sandbox.boot()) as machine,
        Engine() as engine,
    ):
        machine.run("echo changed > /file", _SHELL)
        snapshot = machine.state_key() and machine.snapshot()
        api = engine.api
        api.import_image_from_file(str(archive), repository=_IMAGE)
        host = api.create_host_config(network_mode="none")

        def container(image: str, *command: str) -> str:
            api.start(made := api.create_container(image, command, host_config=host)["Id"])
            assert api.wait(made)["StatusCode"] == 0
            return made

        def on_bubblewrap() -> None:
            with closing(snapshot.fork()) as forked:
                assert forked.run("true", _SHELL).exit_code == 0

        committed = api.commit(first := container(_IMAGE, "sh", "-c", "echo changed > /file"))["Id"]
        bare, ours = medians(200, lambda: subprocess.run(["sh", "-c", "true"]), on_bubblewrap)
        again, theirs = medians(
            20, on_bubblewrap, lambda: api.remove_container(container(committed, "true"))
        )
        api.remove_container(first)
    figures = f"{ours * 1000:.1f} ms / {bare * 1000:.2f} ms"
    yield Row("a fork, `true` and its removal, to `sh -c true`", figures, ours / bare)
    figures = f"{theirs * 1000:.0f} ms / {again * 1000:.1f} ms"
    yield Row("the same from a Docker commit, to the fork", figures, theirs / again)


def docker(work: Path) -> Iterator[Row]:
    with Engine() as engine:
        engine.api.import_image_from_file(str(_image(work)), repository=_IMAGE)
    for name, case in {
        "12 quick steps, all writes": late_fault(12, 1, 0),
        "24 steps of 50 ms, a write in six": late_fault(24, 6, 0.05),
    }.items():
        (folder := work / name).mkdir()
        (ours, _), (baseline, _) = both_ways(case, folder, sandbox="docker", image=_IMAGE)
        yield Row(f"Docker, {name}: time", f"{baseline:.0f} s / {ours:.0f} s", baseline / ours)
