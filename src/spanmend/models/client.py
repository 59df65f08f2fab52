"""One chat completion, sent in a form that OpenAI-compatible servers take."""

import json
import os
import re
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote_plus

import openai
from pydantic import BaseModel, Field, ValidationError

from spanmend.models.endpoint import API_VERSION, OPENAI_HOST, Endpoint, is_openai
from spanmend.models.exchange import Reply, Request, Token
from spanmend.models.failures import Unavailable
from spanmend.models.http_errors import HttpError
from spanmend.models.prices import Prices
from spanmend.text import looks_generated

_OLD_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_WANTS_NEW_LIMIT = re.compile(rf"use\W+{_NEW_LIMIT}", re.IGNORECASE)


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
    message: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Details(BaseModel):
    cached_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Details | None = None

    def output_tokens(self) -> int | None:
        """Gemini bills its thinking as output, but counts it only in the total."""
        if self.prompt_tokens is None or not self.total_tokens:
            return self.completion_tokens
        return max(self.completion_tokens or 0, self.total_tokens - self.prompt_tokens)


class _Completion(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None

    def failure(self) -> Any:
        """A router sends its 200 before the model has answered, so a failure comes in the body."""
        choice = (self.choices or [_Choice()])[0]
        stopped = choice.finish_reason == "error" and {"finish_reason": "error"}
        return self.error or choice.error or stopped

    def answer(self) -> _Choice | None:
        """A model that was cut off while it thought may have no message."""
        choice = (self.choices or [_Choice()])[0]
        is_cut_off = choice.finish_reason in ("length", "content_filter")
        return choice if choice.message or is_cut_off else None


class Client:
    def __init__(self, endpoint: Endpoint, prices: Prices) -> None:
        self._key = key = endpoint.key.get_secret_value()
        self._prices = prices
        address, query = endpoint.address_and_query()
        self._secrets = [key, *(value for name, value in query.items() if name != API_VERSION)]
        headers = {} if is_openai(endpoint.base_url) else _only_our_key(key)
        # Azure takes a key in a header of its own, and an Entra token (a JWT) only as a bearer.
        if API_VERSION in query and key and not key.startswith("eyJ"):
            headers["api-key"] = key
        self._sdk = openai.OpenAI(
            base_url=address,
            api_key=key or "none",
            max_retries=0,
            default_headers=headers,
            default_query=query,
            # A redirect to another host drops the bearer, but would carry Azure's header along.
            http_client=openai.DefaultHttpxClient(follow_redirects="api-key" not in headers),
        )
        # Ollama ignores the new name in silence, while a server that needs it says so.
        self._limit_name = _NEW_LIMIT if self._sdk.base_url.host == OPENAI_HOST else _OLD_LIMIT

    def send(self, request: Request, timeout: float) -> Reply:
        """Raises Unavailable, Refused or BadRequest. No text that it gives out holds the key."""
        try:
            return self._reply(self._post(request, timeout))
        except openai.APIStatusError as error:
            body = self._without_key(error.response.text).strip()
            said = HttpError(
                str(self._sdk.base_url), error.status_code, error.response.headers, body
            )
            raise said.failure(request, has_key=bool(self._key)) from None
        except openai.APIConnectionError as error:
            cause = self._without_key(f"{error} {error.__cause__ or ''}".strip())
            raise Unavailable(f"no answer from {self._sdk.base_url}: {cause}") from None

    def close(self) -> None:
        self._sdk.close()

    def _post(self, request: Request, timeout: float) -> str:
        """Send the limit on the reply under the name that this endpoint takes."""
        body = request.model_dump(mode="json", exclude_none=True)
        if _NEW_LIMIT in body:
            body[self._limit_name] = body.pop(_NEW_LIMIT)
        try:
            response = self._sdk.chat.completions.with_raw_response.create(**body, timeout=timeout)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if _OLD_LIMIT not in body or not _WANTS_NEW_LIMIT.search(error.response.text):
                raise
            self._limit_name = _NEW_LIMIT
            return self._post(request, timeout)
        return response.text

    def _reply(self, body: str) -> Reply:
        completion = _Completion()
        with suppress(ValidationError):
            completion = _Completion.model_validate_json(body)
        if failure := completion.failure():
            said = self._without_key(json.dumps(failure, ensure_ascii=False))[:500]
            raise Unavailable(f"{self._sdk.base_url} answered 200 with an error: {said}")
        if not (choice := completion.answer()):
            said = self._without_key(body).strip()[:300]
            raise Unavailable(f"the answer is no chat completion: {said}")
        usage, cost = completion.usage or _Usage(), None
        output_tokens = usage.output_tokens()
        if usage.prompt_tokens is not None and output_tokens is not None:
            cached = (usage.prompt_tokens_details or _Details()).cached_tokens or 0
            cost = self._prices.cost(usage.prompt_tokens, output_tokens, cached)
        return Reply(
            text=self._without_key((choice.message or _Message()).text()),
            finish_reason=choice.finish_reason,
            input_tokens=usage.prompt_tokens,
            output_tokens=output_tokens,
            cost=cost,
            tokens=(*(odds.content or ()),)
            if isinstance(odds := choice.logprobs, _Logprobs)
            else (),
        )

    def _without_key(self, text: str) -> str:
        """Hiding a dummy key would only mangle replies. An echoed URL holds a key encoded."""
        for secret in filter(looks_generated, self._secrets):
            text = text.replace(secret, "[key]").replace(quote_plus(secret), "[key]")
        return text


def _only_our_key(key: str) -> dict[str, Any]:
    """Headers that undo those which the SDK takes from the other OPENAI_ variables."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = ["OpenAI-Organization", "OpenAI-Project", *(e.partition(":")[0].strip() for e in lines)]
    omitted = {name: openai.Omit() for name in names if name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key or 'none'}"}
