"""A real Prefect server for the tests that look inside one."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.helpers import eventually

PREFECT = str(Path(sys.executable).with_name("prefect"))


class Server:
    def __init__(self, home, port):
        self.url = f"http://127.0.0.1:{port}/api"
        self.env = {**os.environ, "PREFECT_HOME": str(home), "PREFECT_API_URL": self.url}

    def is_up(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health").is_success

    def listed(self, kind, **query):
        return httpx.post(f"{self.url}/{kind}/filter", json=query, timeout=60).json()

    def python(self, source, *arguments):
        subprocess.run([sys.executable, "-c", source, *arguments], env=self.env, check=True)


@contextmanager
def running(home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = Server(home, port)
    command = [PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(server.is_up)
            yield server
        finally:
            process.kill()
