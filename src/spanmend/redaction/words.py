"""What a name says of its value, and what a value says of itself."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from spanmend.text import looks_generated

Secrecy = Literal["password", "key", "maybe"]
"""A password can be any word, and a key is longer. Under a name that is only `maybe` a secret's,
such as `token` or `SORT_KEY`, the value itself must look like one."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD = re.compile(
    r"(password|passwd|passphrase|passcode|sshpass|requirepass|masterauth"
    r"|\b(db|database|sql|mysql|pg|postgres|redis|mongo|smtp|e?mail|ftp|ssh|admin|root|user|auth"
    r"|login|proxy|store|rabbitmq|ldap|vpn) ?(pass|pwd|pw))$"
)
_KEY = re.compile(
    r"(secret|\b(api|access|private|secret|signing|encryption|auth|license|master|account) ?key"
    r"|\b(access|refresh|auth|api|bearer|session|private|bot|deploy|admin|github|gh|gitlab|npm"
    r"|slack|hf|vault) ?token)$"
)
_MAYBE = re.compile(
    r"passw|secret|token(?![si])|credential|api ?key|\b(key|pass|pwd|auth|authorization)$"
)
_ABOUT_A_SECRET = re.compile(
    r"\b(file|path|dir|url|uri|endpoint|name|id|field|length|size|type|env|var|header|prefix|regex"
    r"|re|pattern|timeout|count|class|label|text|arn|ref|version|format|algorithm|method|sha|hint)$"
    r"|\b(page|next|continuation|pagination|sync|client request|[be]os|pad|unk|sep) ?token$"
    r"|\bexisting ?secret$"
    r"|\b(public|pub|publishable|primary|foreign|cache|idempotency|partition) ?key$"
)
_REFERENCE = re.compile(
    r"\$[A-Za-z_]\w*(?![^/:.-])|\$\d$|.*(\$[{(]|\{\{|\{([A-Za-z_][\w.\[\]!:]*)?\}|%\()"
    r"|.*\[secret:"
    r"|\{|<.*>|%\w+%$|%[sr]$|`|(~|\.{1,2})?/[a-z_.-]+(/|$)|\w+://"
    r"|(?P<one>.)(?P=one)*$|.*([*•]{3}|(\.\.\.|…)$)|\D*[xX]{4}\D*$",
    re.DOTALL,
)
_WELL_KNOWN = re.compile(
    r"(?i)postgres(ql)?|mysql|mariadb|redis|mongo|root|admin|guest|change[_-]?(me|it)|minioadmin"
    r"|testing|(test|dummy|fake|wrong)[_-]?(pass|password|secret|token|key)(1|123)?"
)
_EXAMPLE = re.compile(r"(?i)(my|super|top)?[ _-]?(s[e3]cr[e3]t|password|token)(1|123)?")
_EMPTY_WORDS = frozenset(
    """a access an api app auth bar bearer client credential credentials db default dummy empty
    example fake false foo goes here hidden in insert is key masked my new nil no none not null of
    old optional pass passphrase passwd password placeholder private put pw pwd redacted refresh
    required sample secret some string test the to todo token true undefined unset unused user
    username value xxx yes your""".split()  # noqa: SIM905
)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=4096)
def secrecy_of(name: str) -> Secrecy | None:
    """None for a name such as `password_file`, which only speaks of a secret."""
    words = " ".join(words_of(name))
    if _ABOUT_A_SECRET.search(words):
        return None
    if _PASSWORD.search(words):
        return "password"
    if _KEY.search(words):
        return "key"
    return "maybe" if _MAYBE.search(words) else None


def stands_in(value: str) -> bool:
    """Whether it only marks a secret's place, as `$TOKEN`, `***` and `your-api-key` do, or is a
    default that everyone knows, such as `postgres`."""
    if not any(map(str.isalnum, value)) or _REFERENCE.match(value) or _WELL_KNOWN.fullmatch(value):
        return True
    if not re.fullmatch(r"\[?[A-Za-z _-]+[]?]?", value):
        return False
    words = words_of(value)
    return words[0] in ("your", "my") if len(words) > 3 else _EMPTY_WORDS.issuperset(words)


def as_quoted(value: str, in_single_quotes: bool) -> str:
    """The value to judge. In single quotes `$uperman99` is a password, though `$DB_PASS` is more
    likely a variable that outer quotes expand."""
    is_literal = in_single_quotes and re.fullmatch(r"\$[a-z][A-Za-z\d]{6,}", value)
    return value[1:] if is_literal else value


def is_an_example(value: str) -> bool:
    """Whether it is what manuals show, such as `s3cr3t`. In a command that may be the real one."""
    return bool(_EXAMPLE.fullmatch(value))


def looks_random(value: str) -> bool:
    """Letters and digits take turns more often than in a name such as `oauth2_token`."""
    turns = sum(a.isdigit() != b.isdigit() for a, b in pairwise(filter(str.isalnum, value)))
    return turns >= 4 and len(value) >= 12


def fits(secrecy: Secrecy | None, value: str) -> bool:
    """Whether a literal value is a secret, given what its name or its place says."""
    if secrecy is None or stands_in(value):
        return False
    if secrecy == "password":
        return len(value) >= 3
    if secrecy == "key":
        return len(value) >= 6 and " " not in value
    return looks_generated(value) and " " not in value
