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
_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(\d\d)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


@dataclass(frozen=True)
class Log:
    steps: Sequence[Step]
    turns: Sequence[Turn]
    instructions: str
    task: str = ""

    def seen_at(self, values: Sequence[JsonValue]) -> int | None:
        """Find the first step whose output holds all these values."""
        outputs = enumerate((step.output or "" for step in self.steps), 1)
        return next(
            (n for n, text in outputs if values and all(holds(text, v) for v in values)), None
        )

    def came_from(self, argument: str, values: Sequence[JsonValue], step: int) -> Origin | None:
        """Find the user's turn, or the step's output, in which one of them first appears.

        A value that the task holds, or that the agent itself brought up, has no such origin.
        """
        left = [*values]
        for turn, number, text in self._texts(before=step):
            found = [each for each in left if holds(text, each)]
            if found and (turn or number):
                return Origin(argument=argument, value=found[0], turn=turn, step=number)
            left = [each for each in left if each not in found]
        return None

    def never_shown(self, values: Iterable[JsonValue]) -> tuple[JsonValue, ...]:
        """List those that appear nowhere in what the agent was told or shown, or said itself."""
        if any(step.output is None for step in self.steps):
            return ()
        texts = [self.instructions, *(text for *_, text in self._texts(len(self.steps) + 1))]
        return tuple(dict.fromkeys(v for v in values if not any(holds(text, v) for text in texts)))

    def _texts(self, before: int) -> Iterator[tuple[int | None, int | None, str]]:
        """Give the log's texts in their order. A user's turn and an output come with a number."""
        yield None, None, self.task
        for done in range(before):
            if done:
                step = self.steps[done - 1]
                yield None, None, f"{step.said or ''}\n{step.action}"
                yield None, done, step.output or ""
            for number, turn in enumerate(self.turns, 1):
                if turn.after == done:
                    yield number if turn.speaker == "user" else None, None, turn.text


def telling_values(value: Value, besides: Value = None) -> list[JsonValue]:
    """List the parts of a value that can be looked for in text. A small number or a word such as
    `no` is found anywhere, and a sentence nowhere."""
    others = [*leaves(besides)]
    return [each for each in leaves(value) if _is_telling(each) and each not in others]


def _is_telling(value: JsonValue) -> bool:
    if isinstance(value, str):
        return len(value) >= _SHORTEST and len(value.split()) <= _MOST_WORDS and value != "yes"
    return isinstance(value, int | float) and abs(value) >= _SMALLEST


def holds(text: str, value: JsonValue) -> bool:
    """Say whether a text has a value in it. A date may be written as people say it."""
    if isinstance(value, int | float):
        number = re.escape(f"{value:.10g}")
        return bool(
            re.search(
                rf"(?<![\w.:-]){number}(?:\.0+)?(?![\w:-]|\.\d)",
                re.sub(r"(?<=\d),(?=\d{3}\b)", "", text),
            )
        )
    words = "[ _]".join(map(re.escape, re.split("[ _]", str(value))))
    if date := _DATE.fullmatch(str(value)):
        month, day = int(date[1]), rf"0?{int(date[2])}(?:st|nd|rd|th)?"
        name = rf"{_MONTHS[month - 1]}[a-z]*\.?"
        words += rf"|{name} (?:the )?{day}|{day} (?:of )?{name}|0?{month}/{day}"
    return bool(re.search(rf"(?<!\w)(?:{words})(?!\w)", text, re.IGNORECASE))
