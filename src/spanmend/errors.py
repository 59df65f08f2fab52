"""The failures that are reported in words, without a traceback."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` must not wait for it
    from pydantic import ValidationError

_PROBLEMS_SHOWN = 5


class SpanmendError(Exception):
    """A failure whose message is written for the user."""


class InputError(SpanmendError):
    """A file or an option is wrong, and the user can mend it."""


class EnvironmentFailure(SpanmendError):
    """A sandbox or an environment could not do what was asked. Never a verdict on a case."""


class TooMuchWritten(EnvironmentFailure):
    """A run's files are past the stated limit of what is kept of them."""


class FlakyCheck(SpanmendError):
    """The same actions passed the check once, and failed it another time."""


class EveryCaseErred(SpanmendError):
    """A flow run's failure. Its run folder is whole and sealed, and says what each error was."""

    def __init__(self, message: str, run: Path) -> None:
        super().__init__(message, run)
        self.run = run

    def __str__(self) -> str:
        return f"{self.args[0]} See {self.run}"


class OutOfBudget(Exception):
    """A cap does not allow the next attempt or request. The message names the cap."""


def how_to_install(extra: str) -> str:
    return (
        f"In a clone of spanmend, run `uv tool install '.[{extra}]'` or `pip install '.[{extra}]'`,"
        f" as you installed it, with your other extras too. `make {extra}` serves the clone's .venv"
    )


def require_extra(extra: str, who_needs: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise EnvironmentFailure(f"{who_needs} the {extra} extra. {how_to_install(extra)}")


def describe_invalid(error: "ValidationError") -> str:
    """Name each wrong field. Positions in lists count from 1, as steps do."""
    problems = []
    for problem in error.errors()[:_PROBLEMS_SHOWN]:
        field = "".join(
            f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]
        ).lstrip(".")
        message = _WORDING.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        problems.append(f"{field}: {message}" if field else message)
    if error.error_count() > _PROBLEMS_SHOWN:
        problems.append(f"and {error.error_count() - _PROBLEMS_SHOWN} more")
    return "; ".join(problems)


# pydantic speaks of Python's types; users wrote JSON or YAML.
_WORDING = {
    "missing": "this field is required",
    "extra_forbidden": "unknown field",
    "tuple_type": "should be a list",
    "list_type": "should be a list",
    "dict_type": "should be an object with named fields",
    "model_type": "should be an object with named fields",
    "path_type": "should be a path, as text",
    "string_type": "should be text",
    "string_unicode": "holds half of a character (a lone surrogate)",
}
