"""From a run's settings to a model that proposes."""

from collections.abc import Callable
from contextlib import ExitStack

from pydantic import SecretStr

from spanmend.errors import InputError
from spanmend.fixing.fixers import ModelFixer
from spanmend.fixing.prompts import Prompter
from spanmend.models.asking import Asker
from spanmend.models.endpoint import Endpoint, key_from_environment
from spanmend.models.exchange import Request
from spanmend.models.prices import Prices
from spanmend.records.folder import CaseFolder
from spanmend.repeat import Repeat
from spanmend.runs.budget import Budget
from spanmend.runs.settings import AttemptSettings

KeySource = Callable[[AttemptSettings], SecretStr]


def key_from_variable(settings: AttemptSettings) -> SecretStr:
    return key_from_environment(settings.api_key_env, settings.base_url)


def require_prices(settings: AttemptSettings) -> None:
    if (settings.max_cost or settings.max_run_cost) and _prices(settings).cost(1, 1) is None:
        raise InputError(
            f"the price of {settings.model!r} is not known, so a cap on cost cannot be kept; "
            "give --input-price and --output-price"
        )


def open_model(
    settings: AttemptSettings,
    prompter: Prompter,
    *,
    key: SecretStr,
    folder: CaseFolder,
    budget: Budget,
    repeat: Repeat,
    resources: ExitStack,
) -> ModelFixer:
    from spanmend.models.client import Client  # the SDK takes a second to import

    endpoint = Endpoint(base_url=settings.base_url, key=key)
    client = Client(endpoint, _prices(settings))
    resources.callback(client.close)
    asker = Asker(
        send=client.send,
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
    return ModelFixer(prompter, blank, asker.ask)


def _prices(settings: AttemptSettings) -> Prices:
    return Prices(settings.model, settings.input_price, settings.output_price)
