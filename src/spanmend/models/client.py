"""One chat completion, and what its failure means."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Annotated, Any

import openai
from pydantic import BaseModel, Field, ValidationError

from spanmend.models.endpoint import Endpoint, is_openai
from spanmend.models.exchange import Reply, Request, Token
from spanmend.models.failures import BadRequest, NoLogprobs, Refused, TooLong, Unavailable
from spanmend.models.prices import Prices
from spanmend.text import looks_generated

_WORTH_ANOTHER_TRY = (408, 409, 429)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|too (long|large|many tokens)"
    r"|maximum (number of tokens|model len)",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model"
    r"|model\b[^.]{0,100}(does not exist|not found)",
    re.IGNORECASE,
)


# The SDK does not validate replies, and compatible servers leave much out. This is what is needed.
class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None

    def text(self) -> str:
        parts = self.content or ""
        return parts if isinstance(parts, str) else "".join(part.text for part in parts)


class _Logprobs(BaseModel):
    content: list[Token] | None = None


class _Choice(BaseModel):
    logprobs: Annotated[_Logprobs | Any, Field(union_mode="left_to_right")] = None
    """In a form that is not understood, they are done without."""
    message: _Message
    finish_reason: str | None = None


class _Details(BaseModel):
    cached_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class Client:
    def __init__(self, endpoint: Endpoint, prices: Prices) -> None:
        self._key = endpoint.key.get_secret_value()
        self._prices = prices
        self._sdk = openai.OpenAI(
            base_url=endpoint.base_url or None,
            api_key=self._key or "none",
            max_retries=0,
            default_headers=None if is_openai(endpoint.base_url) else _only_our_key(self._key),
        )

    def send(self, request: Request, timeout: float) -> Reply:
        """Raises Unavailable, Refused or BadRequest. No text that it gives out holds the key."""
        try:
            response = self._sdk.chat.completions.with_raw_response.create(
                **request.model_dump(mode="json", exclude_none=True), timeout=timeout
            )
        except openai.APIStatusError as error:
            raise self._failure(request, error) from None
        except openai.APIConnectionError as error:
            cause = self._without_key(f"{error} {error.__cause__ or ''}".strip())
            raise Unavailable(f"no answer from {self._sdk.base_url}: {cause}") from None
        try:
            return self._reply(_Completion.model_validate_json(response.text))
        except ValidationError:
            body = self._without_key(response.text)[:300]
            raise Unavailable(f"the answer is no chat completion: {body}") from None

    def close(self) -> None:
        self._sdk.close()

    def _reply(self, completion: _Completion) -> Reply:
        choice, usage = completion.choices[0], completion.usage or _Usage()
        cost = None
        if usage.prompt_tokens is not None and usage.completion_tokens is not None:
            cached = (usage.prompt_tokens_details or _Details()).cached_tokens or 0
            cost = self._prices.cost(usage.prompt_tokens, usage.completion_tokens, cached)
        return Reply(
            text=self._without_key(choice.message.text()),
            finish_reason=choice.finish_reason,
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cost=cost,
            tokens=(*(odds.content or ()),)
            if isinstance(odds := choice.logprobs, _Logprobs)
            else (),
        )

    def _failure(self, request: Request, error: openai.APIStatusError) -> Exception:
        status, body = error.status_code, self._without_key(error.response.text)[:500]
        said = f"{self._sdk.base_url} answered {status}: {body}"
        if request.logprobs and status != 429 and re.search("log.?prob", body, re.IGNORECASE):
            return NoLogprobs(said)
        if status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(body)):
            return TooLong(said)
        if status in (401, 403) or (status == 400 and re.search("api.key", body, re.IGNORECASE)):
            if not self._key:
                return Refused(f"no API key was sent; name its variable with --api-key-env. {said}")
            return Refused(f"the API key was refused; check the variable or the block. {said}")
        if status in (404, 405) or (status < 500 and _NO_SUCH_MODEL.search(body)):
            return Refused(f"no model {request.model!r}; check --model and --base-url. {said}")
        if status == 402 or "insufficient_quota" in body:
            return Refused(f"the account has no credit left. {said}")
        if status >= 500 or status in _WORTH_ANOTHER_TRY:
            return Unavailable(said, _retry_after(error.response.headers))
        return BadRequest(said)

    def _without_key(self, text: str) -> str:
        """Hiding a dummy key would only mangle replies."""
        return text.replace(self._key, "[key]") if looks_generated(self._key) else text


def _only_our_key(key: str) -> dict[str, Any]:
    """Headers that undo those which the SDK takes from the other OPENAI_ variables."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = ["OpenAI-Organization", "OpenAI-Project", *(e.partition(":")[0].strip() for e in lines)]
    omitted = {name: openai.Omit() for name in names if name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key or 'none'}"}


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time())
    return None
