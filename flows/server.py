"""The Prefect server for the command line: the configured one, or our own.

Prefect's own temporary server has no password, prints to the terminal and outlives `kill -9`.
"""

import fcntl
import os
import socket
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
from spanmend.flows.launching import Launched, launched, launched_for_one_run, new_auth_string

_SECONDS_TO_FLUSH = 10


@dataclass(frozen=True)
class Address:
    api: str
    ui: str
    is_ours: bool = False
    auth_file: Path | None = None


@contextmanager
def prefect_server(early: Launched | None = None) -> Iterator[None]:
    """For one run. `early` was launched before it was known whether a profile names a server."""
    with ExitStack() as stack:
        if url := get_current_settings().api.url:
            if early:
                early.process.kill()
            _require_answer(url, "Start it, unset PREFECT_API_URL, or pass --no-prefect")
        else:
            server = early or stack.enter_context(launched_for_one_run())
            stack.enter_context(_using(server, "; try --no-prefect"))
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
            variables = _for_the_ui(settings.home)
            server = stack.enter_context(launched(listener, auth, variables, "--lasting"))
            stack.enter_context(_using(server))
            url = server.url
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


def _kept_auth_string() -> tuple[str, Path]:
    """Made on first use."""
    path = user_config_path("spanmend", ensure_exists=True) / "prefect-auth"
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:  # noqa: PTH123
        fcntl.flock(file, fcntl.LOCK_EX)
        os.fchmod(file.fileno(), 0o600)
        if not (auth := file.read().strip()):
            print(auth := new_auth_string(), file=file)
    return auth, path


@contextmanager
def _using(server: Launched, advice: str = "") -> Iterator[None]:
    """It keeps its data in Prefect's home, so saved blocks are found and history stays."""
    server.serve(get_current_settings().home, advice)
    with (
        temporary_settings({"api.url": server.url, "api.auth_string": server.auth}),
        _in_all_threads(),
    ):
        yield


def _for_the_ui(home: Path) -> dict[str, str]:
    # Prefect would copy the UI's files into its own installation, which may be read-only.
    (static := home / "spanmend-ui").mkdir(parents=True, exist_ok=True)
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
