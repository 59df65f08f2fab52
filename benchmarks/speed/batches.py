"""Whole commands: their start, their jobs, Prefect's share, and how they grow."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from explanations import long_run
from measuring import (
    SPANMEND,
    Row,
    Usage,
    command,
    medians,
    named_folder,
    seconds,
    shell_case,
    write_cases,
)
from searches import many_files, wrong_line


def start(work: Path) -> Iterator[Row]:
    bare, ours = medians(
        30,
        lambda: subprocess.run([sys.executable, "-c", "pass"]),
        lambda: subprocess.run([SPANMEND, "--help"], stdout=subprocess.DEVNULL, check=True),
    )
    figures = f"{ours * 1000:.0f} ms / {bare * 1000:.1f} ms"
    yield Row("`--help` to `python -c pass`", figures, ours / bare)


def jobs(work: Path) -> Iterator[Row]:
    busy = "awk 'BEGIN { for (n = 0; n < 3e6; n++); }'"
    steps = [f"{busy}; echo {word} > f" for word in ("right", "wrong")]
    cases = (shell_case(f"busy-{number}", steps, "grep right f") for number in range(48))
    inputs = write_cases(work / "cases.jsonl", cases)
    one, two = (
        command("repair", inputs, "--no-prefect", "--jobs", count, "--out", work / count).seconds
        for count in "12"
    )
    yield Row("one job to two, 48 busy cases", f"{one:.0f} s / {two:.0f} s", one / two)


def prefect(work: Path) -> Iterator[Row]:
    batch = "repair", named_folder("TAU2", "tau2's results files"), "--jobs", 2, "--out"
    with _server(work) as env:
        plain = command(*batch, work / "plain", "--no-prefect").seconds
        served = command(*batch, work / "served", env=env).seconds
    figures = f"{served:.1f} s / {plain:.1f} s"
    yield Row("the tau2 batch, Prefect to `--no-prefect`", figures, served / plain)


def tiny(work: Path) -> Iterator[Row]:
    """With the embedded server, whose database the first run has made."""
    steps = [f"echo {word} > f" for word in ("right", "wrong")]
    inputs = write_cases(work / "case.jsonl", [shell_case("tiny", steps, "grep right f")])
    env = os.environ | {"PREFECT_HOME": str(work / "prefect")}

    def repair(*flags: str) -> None:
        command("repair", inputs, *flags, "--out", tempfile.mkdtemp(dir=work), env=env)

    first = seconds(repair)
    served, plain = medians(5, repair, lambda: repair("--no-prefect"))
    figures = f"{served:.1f} s / {plain:.1f} s; the first run {first:.1f} s"
    yield Row("a tiny repair, Prefect to `--no-prefect`", figures, served / plain)


def memory(work: Path) -> Iterator[Row]:
    def explain(steps: int) -> Usage:
        inputs = write_cases(work / "case.jsonl", [long_run(steps)])
        return command("explain", inputs, "--no-prefect", "--out", work / f"steps-{steps}")

    def repair(files: int) -> Usage:
        inputs = write_cases(work / "case.jsonl", [wrong_line()])
        given = "--files", many_files(work / f"files-{files}", files)
        return command("repair", inputs, *given, "--no-prefect", "--out", work / str(files))

    for name, small, large in (
        ("1,000 steps to 100", explain(100).megabytes, explain(1000).megabytes),
        ("20,000 start files to 2,000", repair(2000).megabytes, repair(20_000).megabytes),
    ):
        yield Row(f"{name}: memory", f"{large:.0f} MB / {small:.0f} MB", large / small)


def cases(work: Path) -> Iterator[Row]:
    def batch(count: int) -> Usage:
        steps = [f"echo {word} > f" for word in ("right", "wrong")]
        made = (shell_case(f"case-{number}", steps, "grep right f") for number in range(count))
        inputs, out = write_cases(work / "cases.jsonl", made), work / str(count)
        return command("replay", inputs, "--no-prefect", "--check-runs", 1, "--out", out)

    (short, _, small), (long, _, large) = batch(1000), batch(10_000)
    name = "10,000 cases to 1,000"
    yield Row(f"{name}: time", f"{long:.0f} s / {short:.1f} s", long / short)
    yield Row(f"{name}: memory", f"{large:.0f} MB / {small:.0f} MB", large / small)


def steps(work: Path) -> Iterator[Row]:
    def replay(count: int) -> float:
        writes = (f"echo {number} > {number}" for number in range(count))
        inputs = write_cases(work / "case.jsonl", [shell_case("long", writes, "false")])
        return command("replay", inputs, "--no-prefect", "--out", work / str(count)).seconds

    short, long = replay(100), replay(1000)
    yield Row("1,000 steps to 100: time", f"{long:.1f} s / {short:.1f} s", long / short)


@contextmanager
def _server(work: Path) -> Iterator[dict[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    password = f"bench:{secrets.token_hex()}"
    env = os.environ | {
        "PREFECT_HOME": str(work / "prefect"),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }
    argv = [Path(SPANMEND).with_name("prefect"), "server", "start", "--no-ui", "--port", str(port)]
    with subprocess.Popen(
        [*argv, "--host=127.0.0.1"], env=env, stdout=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            command("demo", "--out", work / "warm", env=env)  # its first requests are slow
            yield env
        finally:
            server.kill()
