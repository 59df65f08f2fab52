"""The embedded Prefect server's process. It serves on an inherited socket, prints one line when it
is ready, and ends when its input closes. With `--lasting` it has the UI and the scheduler."""

import gc
import os
import socket
import sys
import threading

import uvicorn

# The UI would fetch logos from elsewhere. This way the browser lets no request of its leave.
_OWN_ORIGIN_ONLY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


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


def _serve(listener: socket.socket, *, lasting: bool) -> None:
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    ready = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ["PREFECT_SERVER_UI_ENABLED"] = str(lasting)
    gc.disable()  # importing Prefect makes many objects, and next to no garbage
    from prefect.server.api.collections import KNOWN_VIEWS
    from prefect.server.api.server import create_app

    # It would ask GitHub for the kinds of work pool. With no address it reads its own copy.
    KNOWN_VIEWS.update(dict.fromkeys(KNOWN_VIEWS, ""))
    app = create_app(ephemeral=not lasting, final=True)
    gc.freeze()
    gc.enable()
    headers = [("Content-Security-Policy", _OWN_ORIGIN_ONLY)]
    config = uvicorn.Config(app, log_level="error", lifespan="on", headers=headers)
    _Server(config, ready).run([listener])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), lasting="--lasting" in sys.argv)
