"""Find what in a Dockerfile the engine would download, or would not build as written.

A build without the network cuts off its RUN steps only. The engine still fetches the URL of an ADD,
also of one that a base image holds as an ONBUILD trigger. What cannot be told counts as a download.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from string import Template

_SPACE = r"[^\S\x1c-\x1f]"
"""White space as the engine knows it."""
_SAYS_NOTHING = re.compile(rf"{_SPACE}*(#.*)?")
_CONTINUED = re.compile(r"\\[ \t]*$")
_UNSURE_END = re.compile(r"^\s*#\s*escape\s*=\s*`|\r|\\\\[ \t]*$|^\s*\\[ \t]+$", re.IGNORECASE)
"""After such a line, not every engine ends an instruction where we do."""
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*["']?([^\s"'<>|;&]+)""")
_ADD = re.compile(
    r"(?:ONBUILD\s+(?:--.*?\s)?)?ADD\s+(?:--\w+=[\w:.${}-]+[ \t]+)*(.*)", re.IGNORECASE
)
_DESTINATION = re.compile(r"[ \t][!-~]+$")
_MAY_MAKE_A_URL = re.compile(r"[:$]|\\u")
_ARG = re.compile(r"""ARG\s+(\w+)(?:=(["']?)([\w./:@${}-]*)\2)?""", re.IGNORECASE | re.ASCII)
_FROM = re.compile(
    r"FROM\s+(?:--platform=(\S+)\s+)?(\w[\w./:@-]*)(?:\s+AS\s+(\S+))?", re.IGNORECASE | re.ASCII
)


class Download(Exception):
    """The message is an instruction that may make the engine download something."""


@dataclass(frozen=True)
class BaseImage:
    name: str
    platform: str | None
    instruction: str


def here_document_in(dockerfile: str) -> str | None:
    """Give the first instruction that has one. Only BuildKit hands a command its text."""
    lines = {line.strip() for line in _lines(dockerfile)}
    found = (e for e in _instructions(dockerfile) if lines & {*_HERE_DOCUMENT.findall(e)})
    return next(found, None)


def refuse_urls(dockerfile: str) -> None:
    """Raise Download for an ADD whose source is a URL, or might become one."""
    for line in filter(_UNSURE_END.search, _lines(dockerfile)):
        raise Download(line)
    for added in filter(None, map(_ADD.fullmatch, _instructions(dockerfile))):
        # The list form may have no space before its destination, so all of it is looked at.
        sources = added[1] if "[" in added[1] else _DESTINATION.sub("", added[1])
        if _MAY_MAKE_A_URL.search(sources):
            raise Download(added[0])


def base_images(dockerfile: str) -> Iterator[BaseImage]:
    """Yield the images that stages start from. Raise Download where the name is not plain."""
    instructions = _instructions(dockerfile)
    arguments, stages = _leading_arguments(instructions), {"scratch"}
    for instruction in filter(_is_a_from, instructions):
        if not (found := _FROM.fullmatch(Template(instruction).safe_substitute(arguments))):
            raise Download(instruction)
        platform, name, stage = found.groups()
        if name.lower() not in stages:
            yield BaseImage(name, platform, instruction)
        stages |= {stage.lower()} if stage else set()


def _lines(dockerfile: str) -> list[str]:
    return [line.removesuffix("\r") for line in dockerfile.removeprefix("\ufeff").split("\n")]


def _instructions(dockerfile: str) -> list[str]:
    """Join continued lines, and drop comments."""
    joined = [""]
    for line in _lines(dockerfile):
        if not _SAYS_NOTHING.fullmatch(line):
            text, goes_on = _CONTINUED.subn("", line)
            joined[-1] += text
            joined += [] if goes_on else [""]
    return [each.strip() for each in joined if each.strip()]


def _leading_arguments(instructions: list[str]) -> dict[str, str]:
    """Give the defaults of the ARGs before the first FROM, or none if one of them is not plain."""
    arguments: dict[str, str] = {}
    for instruction in instructions:
        if _is_a_from(instruction):
            break
        if not (found := _ARG.fullmatch(instruction)):
            return {}
        arguments[found[1]] = Template(found[3] or "$").safe_substitute(arguments)
    return arguments


def _is_a_from(instruction: str) -> bool:
    return instruction.split()[0].upper() == "FROM"
