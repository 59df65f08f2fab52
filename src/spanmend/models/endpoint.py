"""Where a model is, and the key to it."""

import os
import re
from urllib.parse import urlsplit

from pydantic import SecretStr

from spanmend.base import Model
from spanmend.errors import InputError

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI = "api.openai.com"


class Endpoint(Model):
    """Made in the worker that uses it, and never stored or passed as a parameter."""

    base_url: str
    key: SecretStr


def provider_of(base_url: str) -> str:
    return urlsplit(base_url or os.environ.get("OPENAI_BASE_URL", "")).hostname or "openai"


def is_openai(base_url: str) -> bool:
    """Whether the OPENAI_ variables are meant for this address."""
    own = urlsplit(base_url)[:2] in (("https", _OPENAI), ("https", f"{_OPENAI}:443"))
    return own or base_url.rstrip("/") in ("", os.environ.get("OPENAI_BASE_URL", "").rstrip("/"))


def key_from_environment(variable: str, base_url: str) -> SecretStr:
    """Another address than OpenAI's gets a key only from a variable that the user names."""
    if not variable and not is_openai(base_url):
        return SecretStr("")
    key = os.environ.get(variable or DEFAULT_KEY_VARIABLE, "").strip()
    if not key and (variable or not base_url):
        # A name is in capitals. Anything else may be the key itself, typed in the wrong place.
        name = variable or DEFAULT_KEY_VARIABLE
        named = name if re.fullmatch("[A-Z_][A-Z0-9_]*", name) else "that --api-key-env names"
        raise InputError(f"the variable {named} is not set; put the model's API key in it")
    if not (key.isascii() and key.isprintable()):
        raise InputError("the API key holds a character that no key has; copy it again")
    return SecretStr(key)
