"""Decision requests: all that a model is asked besides commands."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from spanmend.base import Model, digest_of

PICK = "pick"
"""The id of spanmend's own question: at which step did the run go wrong?"""

QuestionId = Annotated[str, StringConstraints(pattern=r"^[\w-]{1,64}$")]
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Question(Model):
    criteria: _Text
    """What is asked, and how to decide it."""

    @property
    def digest(self) -> str:
        return digest_of(self.model_dump(mode="json", exclude_defaults=True))[:16]


class BoolQuestion(_Question):
    type: Literal["bool"]


class ChoiceQuestion(_Question):
    type: Literal["choice"]
    options: tuple[_Text, ...] = Field(min_length=2)

    @field_validator("options")
    @classmethod
    def _all_differ(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        for option, times in Counter(map(plain, options)).items():
            if times > 1:
                raise ValueError(f"two options have the text {option!r}")
        return options


class ScoreQuestion(_Question):
    type: Literal["score"]
    min: float = 1
    max: float = 5

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min should be less than max")
        return self


Question = Annotated[BoolQuestion | ChoiceQuestion | ScoreQuestion, Field(discriminator="type")]
Questions = dict[QuestionId, Question]


def plain(option: str) -> str:
    return " ".join(option.split()).casefold()


class RunView(Model):
    """What the model is shown. A view builds it, and it is sent as it is."""

    text: str
    images: tuple[Annotated[str, StringConstraints(pattern="^data:image/")], ...] = ()


class DecisionRequest(Model):
    state: RunView
    questions: Questions = Field(min_length=1)


class Answer(Model):
    """A model's label. It has either a value or an error."""

    value: bool | float | str | None = None
    confidence: float | None = None
    """Of a choice: its probability if that is known, or else what the model said."""
    probabilities: dict[str, float] | None = None
    """Of the options that the endpoint's log-probabilities tell apart. They need not sum to 1."""
    error: str | None = None
    ask_again: bool = False
    """The service failed, so a resumed run asks again."""
