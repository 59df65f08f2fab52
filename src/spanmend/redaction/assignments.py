"""Secrets that are known by their names, as in `DB_PASSWORD=...` and `"api_key": "..."`.

The same words are everywhere in source code, where `token = self.oauth2_token` holds no secret.
So the value must be a literal: quoted, or written as only a shell or a config file would have it.
"""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from spanmend.redaction.scanned import Scanned
from spanmend.redaction.words import as_quoted, fits, looks_random, secrecy_of, words_of
from spanmend.text import looks_generated

_IN_A_NAME = ("pass", "pw", "secret", "token", "key", "auth", "credential")
_END_OF_NAME = re.compile(
    r"""[\w-]{2,50}+(?=(?P<closing>(?:\\?["']\]?)?(?::\ str(?=\ =))?)
    (?P<sign>[ \t]{0,40}(?:=>|[:?]?=(?!=)|:(?!:))[ \t]{0,40}))""",
    re.VERBOSE,
)
_VALUE = re.compile(
    r"""b?(?P<quote>\\?["'])(?P<quoted>[^\n]{1,4000}?)(?<!\\)(?P=quote)(?!\w)
    |[^\s"'`;&|\\](?:[^\s"'`;&|\\]++|&(?![&\s]|[\w.-]{1,80}=))*+""",
    re.VERBOSE,
)
_LONGEST_LOOKED_INTO = 300
_IN_NAMES = string.ascii_letters + string.digits + "_.-"
_LOOKED_BACK = 80
_EXPRESSION = re.compile(r"[\[({<].*|[\w.]*[(\[<].*|[&*!$]?[\w.?]*[,.:)\]}]+|.*,|[\d.]{1,5}")
_IS_A_FORMAT_OR_TYPE = re.compile(
    r"[a-z_\d]*%[sd][a-z_]*|[A-Za-z.]+\[[\w., \[\]]+\]|[a-z]+(\.[a-z]\w+){2,}"
)
_IDENTIFIER = re.compile(r"[&*!?:@%-]?[A-Za-z_]\w*(\.[A-Za-z_]\w*)*")
_TYPE = re.compile(r"boolean|number|[A-Z]\w*(?:Str|String|Type|Field|Input|Bytes|Value)")
_SPEAKS_OF_A_SECRET = re.compile(r"(?i)pass|(\b|_)pw|secret|token|key|cred|auth|hash")
_END_OF_VALUE = re.compile(r"""[ \t]*(?:$|[\r\n"'`#]|\\n)""")
_SENTENCE = re.compile(r"(?i).*\b(?:the|a|an|to|is|of|for|not|your|or|be|invalid|pass\w*)\b.*")


class _Assignment(NamedTuple):
    before: str
    name: str
    sign: str
    """With the spaces around it, and the quote that closes the name."""
    value: str

    @property
    def is_for_a_shell(self) -> bool:
        return self.sign == "=" and (self.name.isupper() or self.name[0] == "-")


def find_assigned(scanned: Scanned) -> Iterator[tuple[int, int]]:
    """Gives the start and the end of each."""
    text, done = scanned.text, 0
    for match in sorted(scanned.matches(_END_OF_NAME, _IN_A_NAME), key=re.Match.start):
        earlier = text[max(0, match.start() - _LOOKED_BACK) : match.start()]
        before = earlier.rstrip(_IN_NAMES)
        name = earlier[len(before) :] + match[0]
        if match.start() < done or not secrecy_of(name):
            continue
        if not (value := _VALUE.match(text, match.end("sign"))):
            continue
        start, end = value.span("quoted" if value["quoted"] else 0)
        done = end if end - start > _LONGEST_LOOKED_INTO and not value["quoted"] else done
        found = _Assignment(before, name, match["closing"] + match["sign"], text[start:end])
        if is_named_secret(name, as_quoted(found.value, value["quote"] == "'")) and (
            _is_no_label(found) if value["quoted"] else _is_literal(found, scanned, end)
        ):
            yield start, end


def is_named_secret(name: str, value: str) -> bool:
    """For a field of data, such as an argument of a tool call."""
    secrecy = secrecy_of(name)
    return fits(secrecy, value) and (secrecy != "maybe" or _is_enough_alone(name, value))


def _is_enough_alone(name: str, value: str) -> bool:
    """A bare `key` is mostly a dictionary's, and a `token` often a parser's."""
    if (last := words_of(name)[-1]) == "key":
        return name.isupper() and len(value) >= 16 and looks_random(value)
    return (
        name.isupper()
        or last in ("pass", "pwd")
        or not re.fullmatch(r"[a-z_.-]+\d{0,3}[a-z_.-]*", value)
    )


def _is_no_label(found: _Assignment) -> bool:
    """Whether a quoted value is a secret, and not a sentence or a name that speaks of one."""
    name, value = found.name, found.value
    if _IS_A_FORMAT_OR_TYPE.fullmatch(value):
        return False
    if found.is_for_a_shell or (looks_generated(value) and " " not in value):
        return True
    if " " in value:
        return not _SENTENCE.fullmatch(value) and bool(re.fullmatch(r"\w[\w ]+\w", value))
    # The name of a field, a header or a variable, as in `{"password": "new_password"}`.
    is_a_name = re.fullmatch(r"[A-Za-z_.:-]+", value) and len(words_of(value)) > 1
    is_translated = value.istitle() and (value.startswith("Pass") or not value.isascii())
    is_a_label = is_translated or (is_a_name and (value.isupper() or secrecy_of(value) is not None))
    return not is_a_label and len(value) >= 6 and words_of(value) != words_of(name)


def _is_literal(found: _Assignment, scanned: Scanned, end: int) -> bool:
    """Whether a value without quotes is text, and not a variable, a type or a word of prose."""
    before, name, sign, value = found
    is_a_pattern = before.endswith(("/", "^")) and "/" in value  # as in sed's s/password=a/b/
    if _EXPRESSION.fullmatch(value) or is_a_pattern or (name == "PASS" and ":" in sign):
        return False
    is_identifier, is_generated = _IDENTIFIER.fullmatch(value), looks_generated(value)
    if looks_random(value) and not (is_identifier and "." in value and scanned.is_code):
        return True
    is_indented = before.endswith((" ", "\t")) and not before.rpartition("\n")[2].strip("+- \t")
    may_be_a_variable = is_identifier and not is_generated
    if found.is_for_a_shell or before.endswith(("export ", "?", "&")):
        return not (scanned.is_code and may_be_a_variable and (is_indented or "_" in value))
    if scanned.is_code or name.startswith(("self.", "this.")) or _is_named_like_code(name, value):
        return False
    if may_be_a_variable and (len(value) < 6 or (is_indented and "=" in sign)):
        return False
    return sign == "=" or is_generated or bool(_END_OF_VALUE.match(scanned.text, end))


def _is_named_like_code(name: str, value: str) -> bool:
    """As are `self.oauth2_token`, `hashedPassword`, `SecretStr` and `my-tls-secret`."""
    speaks_of_one = bool(_SPEAKS_OF_A_SECRET.search(value)) and not re.search(r"\d\d", value)
    if not _IDENTIFIER.fullmatch(value):
        return speaks_of_one and secrecy_of(name) != "password" and not looks_generated(value)
    if "_" in value or "." in value:
        return speaks_of_one or not looks_generated(value)
    is_camel_case = value[0].islower() and not value.islower()
    return bool(_TYPE.fullmatch(value)) or (speaks_of_one and is_camel_case)
