"""Secrets that are known by their own shape, such as a vendor's API token or a private key."""

import os
import re
import string
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from spanmend.redaction.scanned import Scanned

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# Kingfisher passes over a token that is cut short, has little entropy or lacks its other half.
# One that begins like the commonest kinds is taken for a secret all the same.
_BY_PREFIX = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?=gh|gl|xox))"
    r"(?:gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{20}|glpat-[\w-]{16}|hf_[A-Za-z0-9]{30}"
    r"|npm_[A-Za-z0-9]{30}|pypi-AgE[\w-]{20}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30}|SG\.[\w-]{20}"
    r"|sk-(?=[\w-]{0,80}\d)[\w-]{20}|[rs]k_(?:live|test)_[A-Za-z0-9]{10}|xox[a-z]-\d+-[\w-]{6}"
    r"|hvs\.[\w-]{24}|eyJ[\w-]{8,2000}\.eyJ[\w-])(?:[\w-]|\.(?=\w))*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\r|\\n)+(?=[\w+/=-]{4})"
    r"(?:(?:[\w+/=\s:,]|-(?!-)|\\[rn])*-----END [A-Z ]+-----|(?:[\w+/=]{16,}(?:\s|\\[rn])*)+)",
    re.ASCII,
)
_PREFIXES = (
    *("gh", "github_pat_", "glpat-", "hf_", "npm_", "pypi-", "akia", "asia", "aiza", "sg."),
    *("sk-", "sk_", "rk_", "xox", "hvs.", "eyj", "-----begin"),
)
_CLASSES = bytes.maketrans((string.ascii_letters + string.digits).encode(), b"a" * 52 + b"0" * 10)
_LIKE_A_TOKEN = re.compile(rb"0(?:[a0]{15}|(?<=[a0]{16})|[a0]{0,7}(?:-[a0]{4}){3}-)")
# These take `user:token@host` in a docstring for a secret. places.py has rules for the same.
_RULES_LEFT_OUT = ("credential-uri", "mongodb-connection-string", "curl-auth-user")


def find_tokens(scanned: Scanned) -> Iterator[tuple[int, int]]:
    """Gives the start and the end of each."""
    for match in scanned.matches(_BY_PREFIX, _PREFIXES):
        yield match.start(), match.start() + len(match[0].rstrip())
    # Loading the rules takes most of a second, which text with nothing like a token is spared.
    if not _LIKE_A_TOKEN.search(scanned.ascii.translate(_CLASSES)):
        return
    for found in _scanner().scan(scanned.ascii.replace(b"\0", b" ")):  # or it may guess UTF-16
        if found.visible and not found.rule_id.endswith(_RULES_LEFT_OUT):
            yield found.location["start_offset"], found.location["end_offset"]


@cache
def _scanner() -> "Scanner":
    """It only matches patterns. Nothing is ever sent to a vendor to see whether a token is live."""
    from kingfisher_sdk import Rules, Scanner

    # Compiling them takes a quarter of a minute, so like bytecode they are kept where installed.
    is_ours = sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK)
    folder = Path(sys.prefix, "var/cache/spanmend") if is_ours else user_cache_path("spanmend")
    return Scanner(Rules(cache_dir=folder / "rules"))


if __name__ == "__main__":  # for the set-up script
    _scanner()
