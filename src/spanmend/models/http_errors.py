"""What an endpoint's HTTP error means. It is read from the answer, never from the address, so it
means the same behind a proxy."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import time

from spanmend.models.exchange import Request
from spanmend.models.failures import (
    BadRequest,
    ModelFailure,
    Refused,
    TooLong,
    Unavailable,
    Unsupported,
)

_WORTH_ANOTHER_TRY = (408, 409, 429)
_TOO_LONG = (
    r"context.(length|size|window)|too (long|large|many tokens)"
    r"|maximum (number of tokens|model len)"
)
_NO_SUCH_MODEL = (
    r"model_not_found|(invalid|unknown|no such) model|not a valid model"
    r"|model\b[^.]{0,100}(does not exist|not found)"
)
_MODERATED = r"moderation|flagged|content.(policy|filter)|request blocked"
_BUDGET_SPENT = r"limit_source|(key|budget) limit exceeded"


@dataclass(frozen=True)
class HttpError:
    address: str
    status: int
    headers: Mapping[str, str]
    body: str
    """Whole, and without the key."""

    def __str__(self) -> str:
        return f"{self.address} answered {self.status}: {self.body[:500]}"

    def failure(self, request: Request, *, has_key: bool) -> ModelFailure:
        status = self.status
        # This comes first, since the answer quotes the prompt, which may hold any of these words.
        if status == 403 and self._says(_MODERATED):
            return BadRequest(f"the endpoint's moderation blocked this request. {self}")
        if request.logprobs and status != 429 and self._says("log.?prob"):
            return Unsupported(str(self), ("logprobs", "top_logprobs"))
        if status == 413 or (status in (400, 422, 500) and self._says(_TOO_LONG)):
            return TooLong(str(self))
        if request.seed is not None and status in (400, 422) and self._says(r"\bseed\b"):
            return Unsupported(str(self), ("seed",))
        if status == 402 or (status == 403 and self._says(_BUDGET_SPENT)):
            return self._about_credit()
        if status in (401, 403) or (status == 400 and self._says("api.key")):
            if not has_key:
                return Refused(f"no API key was sent; name its variable with --api-key-env. {self}")
            return Refused(f"the API key was refused; check the variable or the block. {self}")
        if status in (404, 405) or (status < 500 and self._says(_NO_SUCH_MODEL)):
            return Refused(f"no model {request.model!r}; check --model and --base-url. {self}")
        if self._says("insufficient_quota"):
            return Refused(f"the account has no credit left. {self}")
        if status >= 500 or status in _WORTH_ANOTHER_TRY:
            return Unavailable(str(self), self._retry_after())
        return BadRequest(str(self))

    def _about_credit(self) -> ModelFailure:
        """OpenRouter holds credit back for the requests under way, and frees it as they end."""
        pause = self._retry_after() if self.status == 402 else None
        if pause is not None or "in_flight_budget_exhausted" in self.body:
            return Unavailable(str(self), pause)
        if "weight_exceeds_budget" in self.body:
            return BadRequest(f"this request may cost more than the account allows. {self}")
        return Refused(f"the account has no credit left. {self}")

    def _says(self, pattern: str) -> bool:
        """Only the opening counts: some servers go on to quote the whole request."""
        return bool(re.search(pattern, self.body[:500], re.IGNORECASE))

    def _retry_after(self) -> float | None:
        value = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return max(0.0, float(value))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(value).timestamp() - time())
        return None
