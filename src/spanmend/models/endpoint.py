"""Where a model is, and the key to it."""

import os
import re
from urllib.parse import parse_qsl, urlsplit

from pydantic import SecretStr

from spanmend.base import Model
from spanmend.errors import InputError

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
OPENAI_HOST = "api.openai.com"
API_VERSION = "api-version"
"""Azure's parameter, and the only one that a stored address may have."""


class Endpoint(Model):
    """Made in the worker that uses it, and never stored or passed as a parameter."""

    base_url: str
    key: SecretStr

    def address_and_query(self) -> tuple[str, dict[str, str]]:
        """Split the URL into the part that may be printed and the query of every request.

        Azure's portal gives the whole URL of a request, so its ending is taken off.
        """
        url = self.base_url or os.environ.get("OPENAI_BASE_URL") or f"https://{OPENAI_HOST}/v1"
        address, _, query = url.partition("?")
        return address.rstrip("/").removesuffix("/chat/completions"), dict(parse_qsl(query))


def check_base_url(value: str) -> str:
    """Refuse an address that is malformed or that may hold a secret. No message repeats it."""
    parts = urlsplit(value)
    if value and (parts.scheme not in ("http", "https") or not parts.hostname):
        raise ValueError("should be an address such as http://127.0.0.1:8080/v1")
    is_plain = re.fullmatch(rf"({API_VERSION}=[\w.-]+)?", parts.query) and not parts.fragment
    if parts.username or parts.password or not is_plain:
        raise ValueError(
            f"it is stored with the run, so it may hold no password, and no query but {API_VERSION}"
            ". Put a key in a variable, and name that with --api-key-env"
        )
    return value


def provider_of(base_url: str) -> str:
    return urlsplit(base_url or os.environ.get("OPENAI_BASE_URL", "")).hostname or "openai"


def is_openai(base_url: str) -> bool:
    """Whether the OPENAI_ variables are meant for this address."""
    own = urlsplit(base_url)[:2] in (("https", OPENAI_HOST), ("https", f"{OPENAI_HOST}:443"))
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
