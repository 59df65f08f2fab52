"""From a run's settings to a model that can be asked."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache

from pydantic import SecretStr

from spanmend.errors import InputError
from spanmend.models.asking import Asker, Backoff
from spanmend.models.endpoint import Endpoint, provider_of
from spanmend.models.exchange import Ask, Asking, Exchange, Reply, Request
from spanmend.models.failures import ModelFailure
from spanmend.models.prices import Prices
from spanmend.records.case_folder import CaseFolder
from spanmend.redaction.redactor import Redactor
from spanmend.retries import TryAgain
from spanmend.settings.flows import Settings
from spanmend.settings.model import ModelSettings
from spanmend.stages.ask_model import AskModel
from spanmend.stages.budget import Budget


def require_prices(settings: Settings) -> None:
    has_cap = settings.max_cost or getattr(settings, "max_run_cost", 0)
    if has_cap and _prices(settings).cost(1, 1) is None:
        raise InputError(
            f"the price of {settings.model!r} is not known, so a cap on cost cannot be kept; "
            "give --input-price and --output-price"
        )


def blank_request(settings: ModelSettings) -> Request:
    """Make a request with the model and its sampling settings, and no messages yet."""
    return Request(
        model=settings.model,
        messages=(),
        temperature=settings.temperature,
        seed=settings.seed,
        max_completion_tokens=settings.max_reply_tokens or None,
    )


def open_model(
    settings: ModelSettings,
    *,
    redactor: Redactor,
    key: Callable[[], SecretStr],
    folder: CaseFolder,
    budget: Budget,
    ask_model: AskModel,
    resources: ExitStack,
) -> Ask:
    """Neither the key nor the SDK, which takes a second to import, is loaded before a request."""

    @cache
    def connected() -> Callable[[Request, float], Reply]:
        from spanmend.models.client import Client

        client = Client(Endpoint(base_url=settings.base_url, key=key()), _prices(settings))
        resources.callback(client.close)
        return client.send

    def send(request: Request, timeout: float) -> Reply:
        reply = connected()(request, timeout)
        return reply.model_copy(update={"text": redactor.redact(reply.text)})

    asker = Asker(
        send=send,
        provider=provider_of(settings.base_url),
        log=folder.requests_file,
        allowance=budget,
        timeout=settings.request_timeout,
    )
    retrying = ask_model.with_options(retries=settings.request_retries)

    def ask(asking: Asking) -> Exchange:
        try:
            return retrying(asker, asking, backoff := Backoff())
        except TryAgain as last:
            budget.wait(0)  # a time cap, and not the service, may have cut the request off
            problem = f"the model service failed {backoff.failures} times: {last}"
            raise ModelFailure(problem) from None

    return ask


def _prices(settings: ModelSettings) -> Prices:
    return Prices(settings.model, settings.input_price, settings.output_price)
