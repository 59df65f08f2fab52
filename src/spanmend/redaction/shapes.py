"""What secrets look like."""

import re
from functools import cache, lru_cache
from typing import Any

from spanmend.text import looks_generated

# detect-secrets' detectors for tokens with a shape of their own. Its keyword and entropy ones would
# take every hash and every variable called `key` for a secret.
_DETECTORS = (
    *("AWSKeyDetector", "AzureStorageKeyDetector", "DiscordBotTokenDetector"),
    *("GitHubTokenDetector", "GitLabTokenDetector", "PypiTokenDetector"),
    *("SendGridDetector", "SlackDetector", "SquareOAuthDetector", "StripeDetector"),
    "TelegramBotTokenDetector",
)
# Shapes that it lacks, or of which it matches only the beginning, or in quadratic time.
_MORE_SHAPES = (
    r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]+",
    r"(?<![\w-])(?:sk-[\w-]{32,}|github_pat_\w{40,}|hf_[A-Za-z0-9]{34}|AIza[\w-]{35})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\w+/=\s:,]|\\n)*(?:-----END [A-Z ]+-----)?",
)
PASSWORD_IN_URL = re.compile(r"(://[^\s:/@\[]{0,200}:)([^\s:/@$\[{<][^\s:/@\[]{0,200})(?=@)")
_ASSIGNMENT = re.compile(r"""\b(\w{1,80})["']? ?[=:] ?["']?([\w+/!#%@.~-]{8,}=*)(?=[\s"';&,]|$)""")
_REST_OF_TOKEN = re.compile(r"(?:[\w-]|\.(?=\w))*", re.ASCII)
_SECRET_NAME = re.compile(
    r"TOKEN(?!S|IZ)|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY"
    r"|(^|_)PASS($|_)|_PWD$",
    re.IGNORECASE,
)
_SHORTEST_OTHER_KEY = 16


def is_secret_variable(name: str, value: str) -> bool:
    holds_one = find_tokens(value) or PASSWORD_IN_URL.search(value)
    return bool(value) and (_has_a_secrets_name(name, value) or bool(holds_one))


def _has_a_secrets_name(name: str, value: str) -> bool:
    """`SORT_KEY=price` has not, and a long `..._KEY` has."""
    long_key = name.upper().endswith("_KEY") and len(value) >= _SHORTEST_OTHER_KEY
    return long_key or bool(_SECRET_NAME.search(name))


@lru_cache(maxsize=1024)
def find_tokens(text: str) -> tuple[str, ...]:
    """Values odd enough to be replaced wherever they occur, which `postgres` is not."""
    named = [value for name, value in _ASSIGNMENT.findall(text) if _has_a_secrets_name(name, value)]
    passwords = [password for _, password in PASSWORD_IN_URL.findall(text)]
    found = [value for value in (*named, *passwords) if looks_generated(value)]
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
