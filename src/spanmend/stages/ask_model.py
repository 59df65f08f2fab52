"""The stage `ask_model`: one try of a request. Its retries use up no attempt."""

from spanmend.models.asking import Asker, Backoff
from spanmend.models.exchange import Asking, Exchange
from spanmend.models.failures import Unavailable
from spanmend.retries import Retryable, TryAgain

AskModel = Retryable[[Asker, Asking, Backoff], Exchange]


def ask_model(asker: Asker, asking: Asking, backoff: Backoff) -> Exchange:
    """Send the request after its pause. Raises TryAgain if the service is busy or silent."""
    asker.allowance.wait(backoff.pause)
    try:
        return asker.ask(asking)
    except Unavailable as failure:
        backoff.add_failure(failure.retry_after)
        raise TryAgain(str(failure)) from None
