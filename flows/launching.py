"""Start the embedded Prefect server's process.

Nothing here imports Prefect, so the server can load while the command does.
"""

import fcntl
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from spanmend.errors import SpanmendError


@dataclass(frozen=True)
class Launched:
    """It touches no database until `serve` is called."""

    url: str
    auth: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def serve(self, home: Path, advice: str = "") -> None:
        """Wait until it answers."""
        assert self.process.stdin and self.process.stdout
        home.mkdir(parents=True, exist_ok=True)
        with (home / "spanmend-start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # two servers must not migrate one database at once
            with suppress(BrokenPipeError):
                os.write(self.process.stdin.fileno(), b"\n")
            if self.process.stdout.readline():
                return
        self.log.seek(0)
        said = self.log.read().decode(errors="replace").strip().rpartition("\n\n")[2][-1000:]
        raise SpanmendError(f"the embedded Prefect server did not start{advice}. It said:\n{said}")


def new_auth_string() -> str:
    return f"spanmend:{secrets.token_urlsafe()}"


@contextmanager
def launched_for_one_run() -> Iterator[Launched]:
    """It records what the run does, and leaves automations to a lasting server."""
    variables = {"PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false"}
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        launched(listener, new_auth_string(), variables) as server,
    ):
        yield server


@contextmanager
def launched(
    listener: socket.socket, auth: str, variables: Mapping[str, str], *arguments: str
) -> Iterator[Launched]:
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-Pm", "spanmend.flows.embedded", str(listener.fileno()), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[listener.fileno()],
            env={**os.environ, **variables, "PREFECT_SERVER_API_AUTH_STRING": auth},
            start_new_session=True,
        ) as process,
    ):
        listener.close()  # or else requests would wait for ever on a server that has died
        try:
            yield Launched(url, auth, process, log)
        finally:
            process.kill()
