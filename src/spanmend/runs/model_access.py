"""From a run's settings to a model that can be asked."""

from contextlib import ExitStack

from pydantic import SecretStr

from spanmend.errors import InputError
from spanmend.models.asking import Asker
from spanmend.models.endpoint import Endpoint
from spanmend.models.exchange import Ask, Reply, Request
from spanmend.models.prices import Prices
from spanmend.records.folder import CaseFolder
from spanmend.redaction.redactor import Redactor
from spanmend.repeat import Repeat
from spanmend.runs.budget import Budget
from spanmend.runs.settings import ModelSettings


def require_prices(settings: ModelSettings) -> None:
    if (settings.max_cost or getattr(settings, "max_run_cost", 0)) and _prices(settings).cost(
        1, 1
    ) is None:
        raise InputError(
            f"the price of {settings.model!r} is not known, so a cap on cost cannot be kept; "
            "give --input-price and --output-price"
        )


def open_model(
    settings: ModelSettings,
    *,
    redactor: Redactor,
    key: SecretStr,
    folder: CaseFolder,
    budget: Budget,
    repeat: Repeat,
    resources: ExitStack,
) -> tuple[Request, Ask]:
    """A request with no messages yet, and the function that asks."""
    from spanmend.models.client import Client  # the SDK takes a second to import

    endpoint = Endpoint(base_url=settings.base_url, key=key)
    client = Client(endpoint, _prices(settings))
    resources.callback(client.close)

    def send(request: Request, timeout: float) -> Reply:
        reply = client.send(request, timeout)
        return reply.model_copy(update={"text": redactor.redact(reply.text)})

    asker = Asker(
        send=send,
        log=folder.requests_file,
        allowance=budget,
        repeat=repeat,
        timeout=settings.request_timeout,
        retries=settings.request_retries,
    )
    blank = Request(
        model=settings.model,
        messages=(),
        temperature=settings.temperature,
        seed=settings.seed,
        max_completion_tokens=settings.max_reply_tokens or None,
    )
    return blank, asker.ask


def _prices(settings: ModelSettings) -> Prices:
    return Prices(settings.model, settings.input_price, settings.output_price)
