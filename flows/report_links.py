"""Our Prefect server's addresses for reports, so that a link in the UI can open one.

A link carries no password, and the UI keeps its own in the browser's storage. So a report's address
first gives a small page, which trades that password for a ticket and asks again. The report then
comes in a sandbox, from which it cannot reach the password or the API, whoever wrote it.
"""

import re
import secrets
import time
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from starlette.routing import Route

TICKETS = "/spanmend/ticket"
_PAGES = "/reports"
_SECONDS_VALID = 60
_SERVED = re.compile(r"(.*)/(?:report\.html|cases/[^/]+/trail/\d+\.json)", re.DOTALL)
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}


def address_of(report: Path) -> str:
    """It names no host, so that it works through a forwarded port too."""
    return _PAGES + quote(bytes(report.resolve()))


def add_report_routes(app: FastAPI, api: FastAPI) -> None:
    """`api` is behind the server's password, and `app` is not."""
    tickets: dict[str, tuple[Path, float]] = {}

    @api.get(TICKETS, include_in_schema=False)
    async def issue(path: str) -> str:
        if not _is_served(file := Path(path)):
            raise HTTPException(404, "There is no report at this address.")
        for old in [each for each, (_, until) in tickets.items() if until < time.monotonic()]:
            del tickets[old]
        tickets[ticket := secrets.token_urlsafe()] = file, time.monotonic() + _SECONDS_VALID
        return ticket

    async def show(request: Request) -> Response:
        file, until = tickets.pop(request.query_params.get("ticket", ""), (None, 0))
        if not file or until < time.monotonic():
            page = files("spanmend.flows").joinpath("templates/opening.html").read_text("utf-8")
            return HTMLResponse(page, headers=_HEADERS)
        sandbox = {"Content-Security-Policy": "sandbox allow-scripts"}
        return FileResponse(file, headers=_HEADERS | sandbox)

    app.router.routes.insert(0, Route(_PAGES + "/{path:path}", show))  # the UI takes all the rest


def _is_served(file: Path) -> bool:
    """Only a run's report is, and the files of its trails, to which the report links."""
    found = _SERVED.fullmatch(str(file.resolve())) if file.is_file() else None
    return bool(found and Path(found[1], "run.json").is_file())
