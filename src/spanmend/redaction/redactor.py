"""Swap secrets for placeholders, and back again for running them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from spanmend.cases.actions import Action, Actions
from spanmend.cases.case import Case
from spanmend.redaction.shapes import PASSWORD_IN_URL, find_tokens, is_secret_variable

PLACEHOLDER = re.compile(r"\[secret:([^\[\]\s]+)\]")
# A shorter value is stored by name too, but would be found all over ordinary text.
_SHORTEST_SOUGHT = 6
_SHORTEST_FRAGMENT = 4
_IN_PLACE = "url-password"
"""Names a password that is an ordinary word, and so is replaced only within addresses."""
_ADDED_LINES = re.compile(r"^(?:\+[^\n]*\n)+", re.MULTILINE)
_GAP = re.compile(r"\n\[\d+ bytes left out\]\n")
_KEYWORDS = (
    "kind",
    "outcome",
    "shell",
    "caller",
    "speaker",
    "workdir",
    "files",
    "image",
    "runner",
    "why",
)
_FREE_FORM = ("arguments", "config", "env", "task")
"""Within these the names are the user's, and none is a keyword."""
_ACTIONS: TypeAdapter[Actions] = TypeAdapter(Actions)


class Redactor:
    def __init__(self, secrets: Mapping[str, str] | None = None) -> None:
        self.secrets = dict(secrets or {})
        """Each value, by the name in its placeholder. It grows as tokens are found."""

    def redact(self, text: str) -> str:
        for token in find_tokens(text):
            self._placeholder(token)
        sought = {
            value: f"[secret:{name}]"
            for name, value in reversed(self.secrets.items())
            if len(value) >= _SHORTEST_SOUGHT and not name.startswith(_IN_PLACE)
        }
        if sought:
            # One pass, longest first, which leaves the placeholders already there alone.
            values = map(re.escape, sorted(sought, key=len, reverse=True))
            pattern = "|".join([PLACEHOLDER.pattern, *values])
            text = re.sub(pattern, lambda match: sought.get(match[0], match[0]), text)
        return PASSWORD_IN_URL.sub(lambda url: url[1] + self._placeholder(url[2], _IN_PLACE), text)

    def redact_patch(self, patch: bytes) -> bytes:
        """Only added lines: the others are in the start files anyway, and must match them."""

        def redact_lines(added: re.Match[str]) -> str:
            lines = self.redact(added[0])
            return lines + "+\n" * (added[0].count("\n") - lines.count("\n"))

        # Latin-1 maps each byte to itself, and a patch need not be UTF-8.
        return _ADDED_LINES.sub(redact_lines, patch.decode("latin-1")).encode("latin-1")

    def redact_output(self, text: str) -> str:
        """Also drops the part of a secret that clipping cut in two."""
        head, *tail = _GAP.split(text := self.redact(text), maxsplit=1)
        if not tail:
            return text
        gap = text[len(head) : len(text) - len(tail[0])]
        for value in self.secrets.values():
            for size in range(len(value) - 1, _SHORTEST_FRAGMENT - 1, -1):
                head, tail[0] = head.removesuffix(value[:size]), tail[0].removeprefix(value[-size:])
        return head + gap + tail[0]

    def restore(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda match: self.secrets.get(match[1], match[0]), text)

    def redact_values(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: _change_text(value, self.redact) for name, value in values.items()}

    def redact_actions(self, actions: Actions) -> Actions:
        return _change_actions(actions, self.redact)

    def restore_action(self, action: Action) -> Action:
        return _change_actions((action,), self.restore)[0] if holds_secret(action.key) else action

    def redact_case(self, case: Case) -> Case:
        """A secret variable keeps only its name. If a secret had to be taken from anything else
        that runs, the case is marked as not re-executable."""
        document = case.model_dump(mode="json")
        variables = document["environment"].get("env", {})
        for name, value in variables.items():
            if not holds_secret(value) and is_secret_variable(name, value):
                label = re.sub(r"[\[\]\s]", "_", name)
                self.secrets[label], variables[name] = value, f"[secret:{label}]"
        _change_text(document, self.redact)  # finds every token, before any text is settled
        if not self.secrets:
            return case
        stored = Case.model_validate({**_change_text(document, self.redact), "id": case.id})
        intact = _what_runs(stored) == _what_runs(case)
        return stored.model_copy(update={"re_executable": case.re_executable and intact})

    def restore_case(self, case: Case) -> Case:
        if not self.secrets:
            return case
        return Case.model_validate(_change_text(case.model_dump(mode="json"), self.restore))

    def _placeholder(self, value: str, kind: str = "token") -> str:
        name = next((name for name, each in self.secrets.items() if each == value), None)
        name = name or f"{kind}-{len(self.secrets) + 1}"
        self.secrets[name] = value
        return f"[secret:{name}]"


def holds_secret(text: str) -> bool:
    return "[secret:" in text


def secret_variables(case: Case) -> list[str]:
    """The names of the placeholders in the case's variables."""
    values = getattr(case.environment, "env", {}).values()
    return list(dict.fromkeys(name for value in values for name in PLACEHOLDER.findall(value)))


def _what_runs(case: Case) -> Any:
    parts = case.model_dump(
        mode="json", include={"environment", "check", "reference", "reference_patch"}
    )
    parts["environment"].pop("env", None)
    return parts, [action.key for action in case.actions]


def _change_actions(actions: Actions, change: Callable[[str], str]) -> Actions:
    return _ACTIONS.validate_python(
        _change_text(_ACTIONS.dump_python(actions, mode="json"), change)
    )


def _change_text(value: Any, change: Callable[[str], str], kept: Sequence[str] = _KEYWORDS) -> Any:
    """A secret may happen to be a word of the format, such as `failed`, so keywords are `kept`."""
    if isinstance(value, dict):
        return {
            name: each
            if name in kept
            else _change_text(each, change, () if name in _FREE_FORM else kept)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_change_text(item, change, kept) for item in value]
    return change(value) if isinstance(value, str) else value
