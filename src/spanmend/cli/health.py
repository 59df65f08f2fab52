"""What works on this machine. Each finding comes from trying the thing as a run would."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Literal

from prefect.settings import get_current_settings

from spanmend import plugins
from spanmend.base import Model
from spanmend.environments.bridge.environment import require_bridge
from spanmend.errors import SpanmendError, require_extra
from spanmend.flows.server import prefect_server
from spanmend.models.endpoint import Endpoint
from spanmend.models.exchange import Message
from spanmend.models.prices import Prices
from spanmend.sandboxes import skopeo
from spanmend.sandboxes.choose import require_sandbox
from spanmend.sandboxes.protocol import Backend, SandboxOptions
from spanmend.seal.keys import public_hex
from spanmend.settings.flows import Settings
from spanmend.settings.vault import api_key_from_variable, signing_key_from_file
from spanmend.stages.model_access import blank_request
from spanmend.tuned.weights import require_libraries

State = Literal["works", "absent", "broken"]
"""What is `absent` is optional. What is `broken` is needed, or was asked for."""

_EXTRA_KINDS = ("tau2", "alfworld", "appworld", "toolsandbox")
_SECONDS_TO_REPLY = 60


class Health(Model):
    part: str
    state: State
    detail: str


def tried(part: str, attempt: Callable[[], str | None], otherwise: State) -> Health:
    try:
        return Health(part=part, state="works", detail=attempt() or "")
    except SpanmendError as failure:
        return Health(part=part, state=otherwise, detail=str(failure))


def check_sandboxes() -> list[Health]:
    """One is enough."""
    found = [
        tried(name, partial(_try_sandbox, name), "absent") for name in ("bubblewrap", "docker")
    ]
    if any(each.state == "works" for each in found):
        return found
    return [each.model_copy(update={"state": "broken"}) for each in found]


def _try_sandbox(name: Backend) -> str:
    """Returns what there is to say of its caps."""
    require_sandbox(SandboxOptions(backend=name))
    if name == "bubblewrap":
        return "its caps are watched, and may be overshot for a twentieth of a second"
    from spanmend.sandboxes.docker.caps import unenforced
    from spanmend.sandboxes.docker.engine import Engine

    with Engine() as engine:
        flags = " or ".join(unenforced(engine))
    return f"this engine cannot enforce {flags}" if flags else ""


def check_skopeo() -> Health:
    return tried("skopeo", _try_skopeo, "absent")


def _try_skopeo() -> str:
    return f"{skopeo.version()} pulls images for bubblewrap when no Docker engine answers"


def check_key(settings: Settings) -> Health:
    return tried(
        "signing key", lambda: public_hex(signing_key_from_file(settings).public_key()), "broken"
    )


def check_extras(settings: Settings) -> Iterator[Health]:
    if settings.python:
        yield tried("--python", partial(require_bridge, settings.sandbox_options()), "broken")
    for kind in _EXTRA_KINDS:
        require = plugins.load("environment", kind).require
        yield tried(kind, partial(require, settings.sandbox_options()), "absent")
    yield tried("train", require_libraries, "absent")
    yield tried("dask", partial(require_extra, "dask", "--dask needs", "prefect_dask"), "absent")


def check_endpoint(settings: Settings) -> Health:
    if not settings.model:
        detail = "to try one, add --model NAME, and --base-url unless it is OpenAI's"
        return Health(part="model", state="absent", detail=detail)
    return tried("model", partial(_ask_once, settings), "broken")


def _ask_once(settings: Settings) -> str:
    from spanmend.models.client import Client

    endpoint = Endpoint(base_url=settings.base_url, key=api_key_from_variable(settings))
    prices = Prices(settings.model, 0, 0)
    messages = (Message(role="system", content="Be brief."), Message(role="user", content="Hello"))
    request = blank_request(settings).model_copy(update={"messages": messages})
    with closing(Client(endpoint, prices)) as client:
        client.send(request, _SECONDS_TO_REPLY)
    unpriced = "; a cap on cost needs --input-price and --output-price"
    return f"{settings.model} answered{unpriced * (prices.cost(1, 1) is None)}"


def check_server() -> Health:
    if not (url := get_current_settings().api.url):
        detail = "none is configured, so each run starts its own; `spanmend serve` keeps one up"
        return Health(part="Prefect server", state="absent", detail=detail)

    def reach() -> str:
        with prefect_server():
            return url

    return tried("Prefect server", reach, "broken")
