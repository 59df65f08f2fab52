"""Where a value came from, and whether the agent could know the right one. This is only read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from spanmend.cases.actions import Turn
from spanmend.cases.case import Step
from spanmend.explaining.calls.values import Value, leaves
from spanmend.records.explanation import Origin

_SHORTEST, _SMALLEST, _MOST_WORDS = 3, 10, 5


@dataclass(frozen=True)
class Log:
    steps: Sequence[Step]
    turns: Sequence[Turn]
    instructions: str

    def seen_at(self, values: Sequence[JsonValue]) -> int | None:
        """Find the first step whose output holds all these values."""
        outputs = enumerate((step.output or "" for step in self.steps), 1)
        return next(
            (n for n, text in outputs if values and all(_holds(text, v) for v in values)), None
        )

    def came_from(self, argument: str, values: Sequence[JsonValue], step: int) -> Origin | None:
        """Find the user's turn, or the step's output, in which one of them first appears."""
        for turn, number, text in self._heard(before=step):
            for value in (each for each in values if _holds(text, each)):
                return Origin(argument=argument, value=value, turn=turn, step=number)
        return None

    def never_shown(self, values: Iterable[JsonValue]) -> tuple[JsonValue, ...]:
        """List those that appear nowhere in what the agent was told or shown."""
        if any(step.output is None for step in self.steps):
            return ()
        texts = [self.instructions, *(text for *_, text in self._heard(len(self.steps) + 1))]
        return tuple(dict.fromkeys(v for v in values if not any(_holds(text, v) for text in texts)))

    def _heard(self, before: int) -> Iterator[tuple[int | None, int | None, str]]:
        """Give the user's turns and the steps' outputs in their order, each with its number."""
        for done in range(before):
            if done:
                yield None, done, self.steps[done - 1].output or ""
            for number, turn in enumerate(self.turns, 1):
                if (turn.speaker, turn.after) == ("user", done):
                    yield number, None, turn.text


def telling_values(value: Value, besides: Value = None) -> list[JsonValue]:
    """List the parts of a value that can be looked for in text. A small number or a word such as
    `no` is found anywhere, and a sentence nowhere."""
    others = [*leaves(besides)]
    return [each for each in leaves(value) if _is_telling(each) and each not in others]


def _is_telling(value: JsonValue) -> bool:
    if isinstance(value, str):
        return len(value) >= _SHORTEST and len(value.split()) <= _MOST_WORDS and value != "yes"
    return isinstance(value, int | float) and abs(value) >= _SMALLEST


def _holds(text: str, value: JsonValue) -> bool:
    if isinstance(value, int | float):
        number = re.escape(f"{value:.10g}")
        return bool(
            re.search(
                rf"(?<![\w.:-]){number}(?:\.0+)?(?![\w:-]|\.\d)",
                re.sub(r"(?<=\d),(?=\d{3}\b)", "", text),
            )
        )
    words = "[ _]".join(map(re.escape, re.split("[ _]", str(value))))
    return bool(re.search(rf"(?<!\w){words}(?!\w)", text, re.IGNORECASE))
