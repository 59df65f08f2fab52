"""What secrets look like."""

import re
from functools import cache, lru_cache
from typing import Any

# detect-secrets' detectors for tokens with a shape of their own. Its keyword and entropy ones would
# take every hash and every variable called `key` for a secret.
_DETECTORS = (
    *("AWSKeyDetector", "AzureStorageKeyDetector", "DiscordBotTokenDetector"),
    *("GitHubTokenDetector", "GitLabTokenDetector", "JwtTokenDetector", "PypiTokenDetector"),
    *("SendGridDetector", "SlackDetector", "SquareOAuthDetector", "StripeDetector"),
    "TelegramBotTokenDetector",
)
# Shapes that it lacks, or of which it matches only the beginning.
_MORE_SHAPES = (
    r"(?<![\w-])(?:sk-[\w-]{32,}|github_pat_\w{40,}|hf_[A-Za-z0-9]{34}|AIza[\w-]{35})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\w+/=\s:,]|\\n)*(?:-----END [A-Z ]+-----)?",
)
_PASSWORD_IN_URL = re.compile(r"://[^\s:/@$\[]+:([^\s:/@$\[]+)@")
_REST_OF_TOKEN = re.compile(r"(?:[\w-]|\.(?=\w))*", re.ASCII)
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASS|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)_?KEY)($|_)"
    r"|PASSWORD|PASSWD|_PWD$",
    re.IGNORECASE,
)
_SHORTEST_OTHER_KEY = 16


def is_secret_variable(name: str, value: str) -> bool:
    """`SORT_KEY=price` is none, and a long `..._KEY` is."""
    long_key = name.upper().endswith("KEY") and len(value) >= _SHORTEST_OTHER_KEY
    return bool(value) and bool(long_key or _SECRET_NAME.search(name) or find_tokens(value))


@lru_cache(maxsize=1024)
def find_tokens(text: str) -> tuple[str, ...]:
    found = [match[1] for match in _PASSWORD_IN_URL.finditer(text)]
    for shape in _shapes():
        for match in shape.finditer(text):
            rest = _REST_OF_TOKEN.match(text, match.end())
            found.append(match[0].rstrip() + (rest[0] if rest else ""))
    return tuple(dict.fromkeys(found))


@cache
def _shapes() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    by_type: dict[str, Any] = get_mapping_from_secret_type_to_class()
    classes = {each.__name__: each for each in by_type.values()}
    theirs = [shape for name in _DETECTORS for shape in classes[name]().denylist]
    return [*theirs, *map(re.compile, _MORE_SHAPES)]
