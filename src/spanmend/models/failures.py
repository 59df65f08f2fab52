"""How a request can fail. None of these is a verdict on a case, and none uses up an attempt."""

from spanmend.errors import SpanmendError


class ModelFailure(SpanmendError):
    """The case ends in `error`."""


class Unavailable(ModelFailure):
    """An outage, such as a 429, a 5xx, an error inside a 200 or a timeout: worth another try."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class BadRequest(ModelFailure):
    """This request will never work. Other cases' may."""


class TooLong(BadRequest):
    """It does not fit the model's context."""


class Unsupported(BadRequest):
    """It may work without these optional fields."""

    def __init__(self, message: str, fields: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.fields = fields


class Refused(ModelFailure):
    """A wrong key or model name. No request of this run can work, so the run stops."""
