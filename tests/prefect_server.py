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


def post_when_free(api, path, body):
    """A server whose SQLite database is busy answers 503. Prefect's own client tries again too."""
    return eventually(lambda: (answer := api.post(path, json=body)).status_code != 503 and answer)


class Server:
    def __init__(self, home, port):
        self.url = f"http://127.0.0.1:{port}/api"
        self.env = {**os.environ, "PREFECT_HOME": str(home), "PREFECT_API_URL": self.url}

    def is_up(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health").is_success

    def post(self, path, **values):
        with httpx.Client(base_url=self.url, timeout=60) as api:
            return post_when_free(api, path, values)

    def listed(self, kind, **query):
        return self.post(f"/{kind}/filter", **query).raise_for_status().json()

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
