"""Secrets that are known by where they stand: in an address, a header or a command's flag."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spanmend.redaction.scanned import Scanned
from spanmend.redaction.words import Secrecy, as_quoted, fits, secrecy_of
from spanmend.text import looks_generated

_QUOTED = r"""'(?P<single>[^'\n]{1,500})'|\\?"(?P<double>[^"\n\\]{1,500})\\?\""""
_WORD = rf"""(?:{_QUOTED}|(?P<bare>[^\s'"`;|&()<>\\-][^\s'"`;|<>\\]{{0,500}}))"""
_TOKEN = r"(?P<bare>[\w+/.~=:$-]{1,4000})"
_SAME_COMMAND = r"""\b(?:[^\n;|&'"\\]|\\[\s\S]|'[^']{0,2000}'|"[^"]{0,2000}"){0,500}?\s"""
_AFTER_A_USER = r"""['"]?[^\s:%'"]{0,200}[:%](?P<bare>[^\s'"]{1,500})"""
_SPACE = r"(?:[ \t]|\\\n)+"


class _Place(NamedTuple):
    openings: tuple[str, ...]
    pattern: re.Pattern[str]
    secrecy: Secrecy | None
    """None if the group `name` decides."""


def _place(openings: str, pattern: str, secrecy: Secrecy | None = "password") -> _Place:
    return _Place(tuple(openings.split("|")), re.compile(pattern), secrecy)


def _flag(programs: str, flag: str, value: str = _WORD) -> _Place:
    return _place(programs, rf"\b(?:{programs})[\w-]*{_SAME_COMMAND}(?:{flag}){value}")


_PLACES = (
    _place(
        "://",
        r"""://(?!scott:tiger@)(?P<user>[^\s:/@'"]{0,200}):(?P<bare>[^\s/'"]{1,300})@[\w\[$<{/]""",
    ),
    _place("://", r"://(?P<bare>[\w-]{20,300}):?@", "maybe"),
    _place(":", r""":(?P<bare>[^\s:'"@]{3,200})@(?:tcp|unix)\("""),  # as Go names a database
    _place(":5432:", r":5432:[\w*-]+:[\w*-]+:(?P<bare>[^\s'\"]{3,200})"),  # as in .pgpass
    _place("sig|key=", r"(?<=[?&-])(?:sig|Signature|key)=(?P<bare>[\w%+/=-]{16,})", "maybe"),
    _place(
        "authorization",
        r"""(?i)authorization[\\"'\]]{0,3}[ \t]*[:=,][ \t\\"']*[a-z-]{3,12} +(?!realm=)"""
        + _TOKEN
        + r"(?![\w({%]| [a-z]+ [a-z]+)",
        "key",
    ),
    _place("/bot", r"/bot(?P<bare>\d{8,10}:[\w-]{30,})"),
    _place("bearer", rf"\b[Bb]earer +{_TOKEN}", "maybe"),
    _place("cookie", r"""(?i)cookie(?:: |(?<=--cookie) ['"]?)(?P<bare>[\w-]+=[^\n'"\\]{8,})"""),
    _flag("curl", r"-[a-zA-Z]{0,6}[uU] ?|--(?:proxy-)?user[ =]", _AFTER_A_USER),
    _place("http ", rf"\bhttp (?:\S+ ){{0,4}}?(?:-a |--auth[ =]){_AFTER_A_USER}"),
    _flag("smbclient|rpcclient", "-U ?", _AFTER_A_USER),
    _flag("mysql|mariadb|7z|unrar", "-p"),
    _flag("docker login|podman login|registry login|az login|oc login|mongo|twine", "-p ?"),
    _place("sshpass", rf"\bsshpass -p ?{_WORD}"),
    _flag("redis-cli|valkey-cli", "-a |--pass |AUTH "),
    _flag("zip|unzip|sqlcmd|bcp|mosquitto", "-P "),
    _flag("ldapsearch|ldapadd|ldapmodify|ldapdelete|ldapwhoami", "-w ?"),
    _flag("openssl", r"-k |-pass\w* pass:"),
    _flag("htpasswd", r"-[a-zA-Z]*b[a-zA-Z]* (?:\S+ ){1,2}(?=\S+[ \t]*(?:$|[\n;|&>]))"),
    _place(
        "echo |printf ",
        rf"\b(?:echo|printf) (?:-n |'?%s'? )?{_WORD} *\|"
        r"(?=[^\n|]{0,300}(?:--password-stdin|sudo -S|--with-token|passwd --stdin))",
    ),
    _place("echo ", rf"""\becho {_AFTER_A_USER}['"]? *\| *(?:sudo )?chpasswd"""),
    _place(
        "identified |user |role |set password",
        r"(?i)(?:identified (?:with \w+ by|(?-i:BY)|by(?= '[^'\n]+' *[;\"]))"
        r"|(?:user|role) [^\n;]{1,80}? password"
        r"|set password[^\n;=]{0,80}=) *'(?P<single>[^'\n]{1,200})'",
    ),
    _place(
        "machine |default",
        rf"\b(?:machine\s+\S+|default(?=\s+login))(?:(?:\s|\\n)+(?:login|account)\s+[^\s\\]+)*"
        rf"(?:\s|\\n)+password[ \t]+{_WORD}",
    ),
    _place("auth", r"""(?:auth ?= ?|Auth)\( ?['"][^'"\n]*['"], ?""" + f"(?:{_QUOTED})"),
    _place(
        "--|-storepass|-keypass",
        rf"(?<![\w-])(?P<name>--(?!no-|ask-)[\w-]{{3,60}}|-\w+pass){_SPACE}{_WORD}",
        None,
    ),
    _place(
        "env |config|requirepass |masterauth ",
        r"(?:(?:ENV|config(?:ure)? set|(?<=git )config(?: --\w+)?) |(?=requirepass|masterauth))"
        rf"(?P<name>[^\s=]{{3,200}}) +{_WORD}",
        None,
    ),
    _place("login(", r"""(?<=\.)login\([^(),\n=]{1,100}, ?""" + rf"(?:{_QUOTED})\)"),
    _place("convertto-securestring", rf"(?i)ConvertTo-SecureString (?:-String )?(?:{_QUOTED})"),
    _place("define(", r"""define\( ?['"](?P<name>\w+)['"], ?""" + f"(?:{_QUOTED})", None),
    _place(
        "password is",
        r"(?i)password is (?:generated for \S+: )?(?P<bare>[^\s'\"`]*[^\s'\"`.,])",
        "maybe",
    ),
    _place("<", r"<(?P<name>[\w-]{3,60})>(?P<bare>[^<>\s]{1,500})</", None),
    _place(
        "name|key",
        rf"""\b(?:name|key)"?[:=] ?"?(?P<name>[\w.-]{{3,80}})"?,?\s+"?value"?[:=] ?{_WORD}""",
        None,
    ),
)
_PROSE = re.compile(r"(?:and|are|argument|can|flag|for|from|option|was|when|will|with)\W*|\w+[.,]")


def find_in_places(scanned: Scanned) -> Iterator[tuple[int, int]]:
    """Gives the start and the end of each."""
    for openings, pattern, secrecy in _PLACES:
        for match in scanned.matches(pattern, openings):
            groups = match.groupdict()
            group = next(name for name in ("single", "double", "bare") if groups.get(name))
            value = match[group]
            if not fits(secrecy or secrecy_of(match["name"]), as_quoted(value, group == "single")):
                continue
            # `postgres:postgres` is a default, and `--password PASSWORD` is a line of help.
            is_help = value.isupper() and value.replace("_", "").isalpha()
            if value == groups.get("user") or is_help or _PROSE.fullmatch(value):
                continue
            if looks_generated(value) or not scanned.is_documentation(match.start()):
                yield match.span(group)
