"""The Prefect server for the command line: the configured one, or our own.

Prefect's own temporary server has no password, prints to the terminal and outlives `kill -9`.
"""

import fcntl
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_config_path
from prefect import context
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from spanmend.errors import InputError, SpanmendError

_SECONDS_TO_FLUSH = 10


@dataclass(frozen=True)
class Address:
    api: str
    ui: str
    is_ours: bool = False
    auth_file: Path | None = None


@contextmanager
def prefect_server() -> Iterator[None]:
    """For one run."""
    with ExitStack() as stack:
        if url := get_current_settings().api.url:
            _require_answer(url, "Start it, unset PREFECT_API_URL, or pass --no-prefect")
        else:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.enter_context(_embedded_server(listener, _new_auth_string(), lasting=False))
        stack.callback(_flush)
        yield


@contextmanager
def lasting_server(port: int) -> Iterator[Address]:
    """For `serve`. Our own has the UI and the scheduler, and the same auth string every time."""
    settings = get_current_settings()
    with ExitStack() as stack:
        if url := settings.api.url:
            _require_answer(url, "Start it, or unset PREFECT_API_URL to have one started")
            address = Address(url, settings.ui_url or url)
        else:
            listener = stack.enter_context(_listening_on(port))
            given = settings.server.api.auth_string
            auth, file = (given.get_secret_value(), None) if given else _kept_auth_string()
            url = stack.enter_context(_embedded_server(listener, auth, lasting=True))
            os.environ.update(PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=auth)  # for flow runs
            address = Address(url, url.removesuffix("/api"), is_ours=True, auth_file=file)
        stack.callback(_flush)
        yield address


def _flush() -> None:
    EventsWorker.drain_all(timeout=_SECONDS_TO_FLUSH)
    APILogWorker.drain_all(timeout=_SECONDS_TO_FLUSH)


def _require_answer(url: str, advice: str) -> None:
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except Exception as error:
        if isinstance(error, PrefectHTTPStatusError) and error.response.status_code == 401:
            raise SpanmendError(
                f"the Prefect server at {url} refused us; set PREFECT_API_AUTH_STRING to its "
                "auth string"
            ) from None
        raise SpanmendError(
            f"the Prefect server at {url} cannot be used: {error}\n{advice}"
        ) from None


def _listening_on(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. Give another --port, "
            "or set PREFECT_API_URL to use a Prefect server that is running"
        ) from None


def _new_auth_string() -> str:
    return f"spanmend:{secrets.token_urlsafe()}"


def _kept_auth_string() -> tuple[str, Path]:
    """Made on first use."""
    path = user_config_path("spanmend", ensure_exists=True) / "prefect-auth"
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:  # noqa: PTH123
        fcntl.flock(file, fcntl.LOCK_EX)
        os.fchmod(file.fileno(), 0o600)
        if not (auth := file.read().strip()):
            print(auth := _new_auth_string(), file=file)
    return auth, path


@contextmanager
def _embedded_server(listener: socket.socket, auth: str, *, lasting: bool) -> Iterator[str]:
    """It keeps its data in Prefect's home, so saved blocks are found and history stays."""
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-Pm", "spanmend.flows.embedded", str(listener.fileno())]
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        with (home / "spanmend-start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # two servers must not migrate one database at once
            server = subprocess.Popen(
                [*command, "--lasting"] if lasting else command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[listener.fileno()],
                env={
                    **os.environ,
                    **(_for_the_ui(home) if lasting else {}),
                    "PREFECT_SERVER_API_AUTH_STRING": auth,
                },
                start_new_session=True,
            )
            stack.enter_context(server)
            stack.callback(server.kill)
            listener.close()  # or else requests would wait for ever on a server that has died
            assert server.stdout
            if not server.stdout.readline():
                log.seek(0)
                said = log.read().decode(errors="replace").strip().rpartition("\n\n")[2][-1000:]
                advice = "" if lasting else "; try --no-prefect"
                raise SpanmendError(
                    f"the embedded Prefect server did not start{advice}. It said:\n{said}"
                )
        with temporary_settings({"api.url": url, "api.auth_string": auth}), _in_all_threads():
            yield url


def _for_the_ui(home: Path) -> dict[str, str]:
    # Prefect would copy the UI's files into its own installation, which may be read-only.
    (static := home / "spanmend-ui").mkdir(exist_ok=True)
    return {
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(static),
        "PREFECT_SERVER_UI_API_URL": "/api",  # so that it works through a forwarded port too
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }


@contextmanager
def _in_all_threads() -> Iterator[None]:
    """The thread that forwards workers' events has no context. Finding no address, it would start
    Prefect's own temporary server."""
    before = context.GLOBAL_SETTINGS_CONTEXT
    context.GLOBAL_SETTINGS_CONTEXT = context.get_settings_context()
    try:
        yield
    finally:
        context.GLOBAL_SETTINGS_CONTEXT = before
