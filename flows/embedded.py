"""The embedded Prefect server's process. It serves on an inherited socket, prints one line when it
is ready, and ends when its input closes."""

import os
import socket
import sys
import threading

import uvicorn


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, ready: int) -> None:
        super().__init__(config)
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            os.write(self._ready, b"ready\n")


def _exit_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(listener: socket.socket) -> None:
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    ready = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ["PREFECT_UI_ENABLED"] = "0"
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    _Server(uvicorn.Config(app, log_level="error", lifespan="on"), ready).run([listener])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
