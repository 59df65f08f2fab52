"""Whether the configured Prefect server works."""

from prefect.settings import get_current_settings

from spanmend.flows.server import prefect_server
from spanmend.runs.health import Health, tried


def check_server() -> Health:
    if not (url := get_current_settings().api.url):
        detail = "none is configured, so each run starts its own; `spanmend serve` keeps one up"
        return Health(part="Prefect server", state="absent", detail=detail)

    def reach() -> str:
        with prefect_server():
            return url

    return tried("Prefect server", reach, "broken")
