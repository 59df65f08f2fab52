"""The embedded Prefect server's process. Once a line comes on its input, it serves on an inherited
socket and prints a line. It ends when its input closes. `--lasting` adds the UI and scheduler."""

import gc
import os
import socket
import sys
import threading

import uvicorn

from spanmend.collector import collect_rarely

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


def _follow_the_input(may_serve: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        may_serve.set()
    os._exit(0)


def _serve(listener: socket.socket, *, lasting: bool) -> None:
    may_serve = threading.Event()
    threading.Thread(target=_follow_the_input, args=[may_serve], daemon=True).start()
    ready = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ["PREFECT_SERVER_UI_ENABLED"] = str(lasting)
    gc.disable()  # importing Prefect makes many objects, and next to no garbage
    from prefect.server.api.collections import KNOWN_VIEWS
    from prefect.server.api.server import create_app

    from spanmend.flows.busy_database import RetryWhenBusy
    from spanmend.flows.report_links import add_report_routes

    # It would ask GitHub for the kinds of work pool. With no address it reads its own copy.
    KNOWN_VIEWS.update(dict.fromkeys(KNOWN_VIEWS, ""))
    app = create_app(ephemeral=not lasting)
    add_report_routes(app, app.api_app)  # type: ignore[attr-defined]
    gc.freeze()
    gc.enable()
    collect_rarely()
    headers = [("Content-Security-Policy", _OWN_ORIGIN_ONLY)]
    config = uvicorn.Config(RetryWhenBusy(app), log_level="error", lifespan="on", headers=headers)
    may_serve.wait()
    _Server(config, ready).run([listener])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), lasting="--lasting" in sys.argv)
