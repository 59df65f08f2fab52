"""Run a flow from the command line, on a server that loads while the flow's module does."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from spanmend.flows.launching import launched_for_one_run


@contextmanager
def starting_prefect() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Give the function that waits for the server, and makes it the one that flows use."""
    # Read when Prefect is imported, here and in the workers. Its logs still reach the server.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with nullcontext() if os.environ.get("PREFECT_API_URL") else launched_for_one_run() as early:

        def server() -> AbstractContextManager[None]:
            from spanmend.flows.server import prefect_server

            return prefect_server(early)

        yield server
