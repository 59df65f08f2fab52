"""Swap secrets for placeholders, and back again for running them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from itertools import count
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from spanmend.cases.actions import Action, Actions
from spanmend.cases.case import Case, Check, EnvironmentSpec
from spanmend.errors import InputError, describe_invalid
from spanmend.redaction.assignments import is_named_secret
from spanmend.redaction.finding import find_secrets, is_secret_variable
from spanmend.redaction.words import secrecy_of
from spanmend.sandboxes.abandoning import give_up_if_ahead
from spanmend.text import looks_generated

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

PLACEHOLDER = re.compile(r"\[secret:([^\[\]\s]+)\]")
# A shorter value is replaced where it was found, but would be found all over ordinary text.
_SHORTEST_SOUGHT, _SHORTEST_WORD = 6, 5
_OF_A_FILE = re.compile(r"\[secret:file-\d+-\d+\]")
_SHORTEST_FRAGMENT = 4
_SHORTEST_KEY_OF_LETTERS = 16
_NUMBER = "number"
_GAP = re.compile(r"\n\[\d+ bytes left out\]\n")
_NAMES = {
    Case: ("id", "withheld_files", "end_state"),
    EnvironmentSpec: ("kind", "workdir", "image", "project", "tools"),
}
"""These fields name things. A secret that is spelt like one of them is so only by chance."""


class Redactor:
    def __init__(
        self, secrets: Mapping[str, str] | None = None, files: Mapping[str, bytes] | None = None
    ) -> None:
        self.secrets = dict(secrets or {})
        """Each value, by the name in its placeholder. It grows as secrets are found."""
        self.files = dict(files or {})
        """The content of a case's withheld files, by digest."""
        self._hidden: dict[str, str] = {}
        self.hide_key(os.environ.get("OPENAI_API_KEY", "").strip(), "openai-key")

    def hide_key(self, key: str, name: str = "api-key") -> None:
        """A model's key is never restored, or a case could ask for it by its placeholder.
        A dummy such as `anything` is no key."""
        if looks_generated(key) or len(key) >= _SHORTEST_KEY_OF_LETTERS:
            self._hidden[name] = key

    @property
    def sought(self) -> dict[str, str]:
        """The values that are replaced wherever they occur, each with its placeholder."""
        known = (*self._hidden.items(), *reversed(self.secrets.copy().items()))
        return {
            value: f"[secret:{name}]"
            for name, value in known
            if len(value) >= _SHORTEST_SOUGHT or _is_a_word(value)
        }

    def learn(self, value: str, kind: str = "token") -> str:
        """Returns its placeholder."""
        if not (name := next((n for n, v in self.secrets.copy().items() if v == value), None)):
            give_up_if_ahead()  # or its number would depend on the cores
            name = next(n for i in count(1) if (n := f"{kind}-{i}") not in self.secrets)
            self.secrets[name] = value
        return f"[secret:{name}]"

    def learn_from_file(self, file: int, values: Iterable[str]) -> None:
        """Their names follow from their places alone, so the file can supply them again."""
        for number, value in enumerate(dict.fromkeys(values), 1):
            self.secrets[f"file-{file}-{number}"] = value

    def redact(self, text: str) -> str:
        found = [text[start:end] for start, end in find_secrets(text)]
        for value in found:
            if value not in self._hidden.values():
                self.learn(value)
        sought, before = self.sought, None
        while sought and text != before:  # a word may stand by itself once its neighbour is gone
            before, text = text, _any_of(*sought).sub(lambda m: sought.get(m[0], m[0]), text)
        if not any(value in text for value in found):
            return text
        pieces, done = [], 0
        for start, end in find_secrets(text):
            pieces += [text[done:start], self.learn(text[start:end])]
            done = end
        return "".join([*pieces, text[done:]])

    def redact_output(self, text: str) -> str:
        """Also drops the part of a secret that clipping cut in two."""
        head, *tail = _GAP.split(text := self.redact(text), maxsplit=1)
        if not tail:
            return text
        gap = text[len(head) : len(text) - len(tail[0])]
        for value in self.sought:
            for size in range(len(value) - 1, _SHORTEST_FRAGMENT - 1, -1):
                head, tail[0] = head.removesuffix(value[:size]), tail[0].removeprefix(value[-size:])
        return head + gap + tail[0]

    def redact_values(self, values: dict[str, Any]) -> dict[str, Any]:
        """For settings, whose own names, such as `key`, say nothing of their values."""
        return {name: _changed(value, self._redact_field) for name, value in values.items()}

    def redact_actions(self, actions: Actions) -> Actions:
        return _changed(actions, self._redact_field)

    def redact_model(self, model: M) -> M:
        """For spanmend's own records, whose fields' names say nothing of their values."""
        return _changed(
            model, lambda value, name: self.redact(value) if isinstance(value, str) else value
        )

    def learn_from(self, case: Case) -> None:
        """Finds every secret in the case, so that each is also known where nothing marks it."""
        for name, value in getattr(case.environment, "env", {}).items():
            if not holds_secret(value) and is_secret_variable(name, value):
                self.secrets[_label(name)] = value

        def look(value: str | int, name: str) -> str | int:
            self.secrets |= {n: key for n, key in self._hidden.items() if key in str(value)}
            self._redact_field(value, name)
            return value

        _changed(case, look)

    def redact_case(self, case: Case) -> Case:
        """Call `learn_from` first. A secret variable keeps only its name. If a secret that no
        withheld file has was taken from anything else that runs, the case is not re-executable."""
        if not self.secrets:
            return case
        if variables := getattr(case.environment, "env", None):
            named = (n for n, value in variables.items() if self.secrets.get(_label(n)) == value)
            case = case.with_environment(
                env=variables | {n: f"[secret:{_label(n)}]" for n in named}
            )
        try:
            stored = Case.model_validate(_changed(case, self._redact_field).model_dump(mode="json"))
        except ValidationError as error:
            raise InputError(f"without its secrets, {describe_invalid(error)}") from None
        intact = _what_runs(_changed(stored, self._restore_from_files)) == _what_runs(
            _changed(case, self._restore_from_files)
        )
        return stored.model_copy(update={"re_executable": case.re_executable and intact})

    def can_restore(self, text: str) -> bool:
        return all(name in self.secrets | self._hidden for name in PLACEHOLDER.findall(text))

    def restore(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda match: self.secrets.get(match[1], match[0]), text)

    def restore_action(self, action: Action) -> Action:
        return _changed(action, self._restore_field) if holds_secret(action.key) else action

    def restore_case(self, case: Case) -> Case:
        return _changed(case, self._restore_field) if self.secrets else case

    def _restore_from_files(self, value: str | int, name: str) -> str | int:
        is_text = isinstance(value, str)
        return (
            _OF_A_FILE.sub(lambda match: self.restore(match[0]), str(value)) if is_text else value
        )

    def _redact_field(self, value: str | int, name: str) -> str | int:
        if isinstance(value, int):
            is_password = secrecy_of(name) == "password" and is_named_secret(name, str(value))
            return self.learn(str(value), _NUMBER) if is_password else value
        text = self.redact(value)
        return self.learn(value) if is_named_secret(name, text) else text

    def _restore_field(self, value: str | int, name: str) -> str | int:
        if isinstance(value, int):
            return value
        text = self.restore(value)
        was_a_number = value.startswith(f"[secret:{_NUMBER}-") and secrecy_of(name) == "password"
        return int(text) if was_a_number and text.isdecimal() else text


def holds_secret(text: str) -> bool:
    return "[secret:" in text


def holds_lost_secret(text: str) -> bool:
    """Whether it has a placeholder that no withheld file can fill."""
    return holds_secret(_OF_A_FILE.sub("", text))


def needs_a_file(case: Case) -> bool:
    """Whether something that runs still has the placeholder of a secret from a withheld file."""
    return bool(_OF_A_FILE.search(str(_what_runs(case))))


def secret_variables(case: Case) -> list[str]:
    """The names of the placeholders in the case's variables."""
    values = getattr(case.environment, "env", {}).values()
    return list(dict.fromkeys(name for value in values for name in PLACEHOLDER.findall(value)))


def _label(variable: str) -> str:
    return re.sub(r"[\[\]\s]", "_", variable)


def _is_a_word(value: str) -> bool:
    """Such a secret is not looked for inside longer words."""
    return (
        _SHORTEST_WORD <= len(value) < _SHORTEST_KEY_OF_LETTERS
        and value.isalpha()
        and value.lower() != "false"
    )


@lru_cache(maxsize=16)
def _any_of(*values: str) -> re.Pattern[str]:
    """Longest first. Placeholders match too, so that one pass leaves them alone."""
    longest_first = (
        rf"(?<![A-Za-z]){value}(?![A-Za-z])" if _is_a_word(value) else re.escape(value)
        for value in sorted(values, key=len, reverse=True)
    )
    return re.compile("|".join([PLACEHOLDER.pattern, *longest_first]))


def _what_runs(case: Case) -> Any:
    parts = case.model_dump(
        mode="json", include={"environment", "check", "reference", "reference_patch"}
    )
    parts["environment"].pop("env", None)
    return parts, [action.key for action in case.actions]


def _changed(value: T, change: Callable[[str | int, str], str | int], name: str = "") -> T:
    """A copy in which each text and whole number is `change(it, the name of its field)`."""
    changed: Any = value
    if type(value) in (str, int):
        changed = change(changed, name)
    elif isinstance(value, list | tuple):
        changed = (list if isinstance(value, list) else tuple)(
            _changed(each, change, name) for each in value
        )
    elif isinstance(value, dict):
        changed = {_changed(k, change): _changed(v, change, str(k)) for k, v in value.items()}
    elif isinstance(value, BaseModel):
        kept = _words_of_the_format(type(value))
        named = not isinstance(value, Check)  # `must_pass` is no password's name
        fields = {n: v if n in kept else _changed(v, change, n if named else "") for n, v in value}
        # Not `model_copy`, which would carry an action's cached key along.
        changed = value.model_construct(**{n: fields[n] for n in type(value).model_fields})
    return changed  # type: ignore[no-any-return]


@cache
def _words_of_the_format(kind: type[BaseModel]) -> set[str]:
    """The fields that are left as they are. A secret may happen to be a word such as `failed`."""
    return {
        *(name for base, names in _NAMES.items() if issubclass(kind, base) for name in names),
        *(
            name
            for name, field in kind.model_fields.items()
            if Literal in map(get_origin, (field.annotation, *get_args(field.annotation)))
        ),
    }
