"""Ids and times that a tool makes anew in each run.

A recorded id stands for its twin, which the same call gives in a replay. Calls are sent with the
twins, and outputs come back with the recorded ids. So the rest sees a run that never varies.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from pydantic import JsonValue

from spanmend.cases.actions import Action, ToolCall
from spanmend.redaction.redactor import holds_secret

WORD = re.compile(
    r"\[secret:[^\[\]\s]+\]"  # a token that a tool makes is redacted, and is an id all the same
    r"|\d{4}-\d\d-\d\d(?:[T ][\d:.]*\d(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|(?:\w|-(?=[\w-]{10}))(?:[\w-]|\.(?=\d))*"
)
_UUID = re.compile(r"(?:\w+[_-])?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_EPOCH = re.compile(r"\d{10}(?:\.\d+)?|\d{13}")
_NAMES_AN_ID = re.compile(r"(?:^|_)(?:id|uuid|number|ref|reference|code|key)$|[a-z]I[dD]$|^ID$")
_SHORTEST_NAMED, _SHORTEST = 4, 6
_A_DAY_OR_SO, _TEN_YEARS = 36 * 3600, 3653 * 24 * 3600
LONGEST_OUTPUT = 100_000


class Example(NamedTuple):
    """A recorded call that succeeded, with its output."""

    call: ToolCall
    output: str


def twins_in(recorded: str, replayed: str, *, both_recorded: bool = False) -> dict[str, str]:
    """Pair the words that stand in the same place of two outputs, and differ only by chance."""
    if recorded == replayed or max(len(recorded), len(replayed)) > LONGEST_OUTPUT:
        return {}
    theirs = dict(_by_place(replayed))
    pairs = ((label, was, theirs.get((label, nth))) for (label, nth), was in _by_place(recorded))
    return {
        was: now
        for label, was, now in pairs
        if now and was != now and _are_twins(label, was, now, both_recorded)
    }


def with_words(value: JsonValue, words: Mapping[str, str]) -> JsonValue:
    """Replace whole words in each text of a value, and numbers that are such a word."""
    if isinstance(value, dict):
        return {
            str(with_words(name, words)): with_words(each, words) for name, each in value.items()
        }
    if isinstance(value, list):
        return [with_words(each, words) for each in value]
    if isinstance(value, str):
        return WORD.sub(lambda found: words.get(found[0], found[0]), value)
    if type(value) in (int, float) and (word := words.get(str(value))):
        with suppress(ValueError):
            return float(word) if "." in word else int(word)
    return value


def call_with(action: Action, words: Mapping[str, str]) -> Action:
    if not (words and isinstance(action, ToolCall)):
        return action
    return ToolCall.model_validate(
        {**action.model_dump(), "arguments": with_words(action.arguments, words)}
    )


def partner(call: ToolCall, examples: Sequence[Example], taken: set[int]) -> int | None:
    """Find the example that a call stands for: an equal one, or else the first of its tool."""
    free = [n for n, each in enumerate(examples) if each.call.name == call.name and n not in taken]
    return next((n for n in free if examples[n].call.key == call.key), free[0] if free else None)


def is_surely_made_anew(was: str, now: str) -> bool:
    """Any other pair may only show that a tool, or its data, has changed since the recording."""
    if seconds := _seconds(now):
        return (_seconds(was) or 0) < seconds and abs(seconds - time.time()) < _A_DAY_OR_SO
    return holds_secret(was + now) or bool(_UUID.fullmatch(now))


def may_be_counted_or_dated(call: ToolCall, was: str, now: str) -> bool:
    """Say whether a value that every replay gives alike may still come from a counter or from
    today's date. Time goes forward, and a call that is given a date probably works from that."""
    if seconds := _seconds(now):
        is_given_one = any(map(_seconds, WORD.findall(call.key)))
        return (_seconds(was) or 0) < seconds and not is_given_one
    return re.sub(r"\d", "", was) == re.sub(r"\d", "", now)


@dataclass
class Twins:
    """Those of one run."""

    own: Sequence[Example]
    of_donors: Sequence[Example]
    varying: set[str]
    """The recorded words that had twins when the recording was replayed. All runs share this."""
    recorded: Sequence[Action]
    is_by_chance: Callable[[ToolCall, str, str], bool] = lambda call, was, now: True
    """Is asked before a recorded word is taken to vary."""
    real: dict[str, str] = field(default_factory=dict)
    shown: dict[str, str] = field(default_factory=dict)
    """These two lead from a recorded word to its twin, and back."""
    taken: set[int] = field(default_factory=set)
    on_the_record: int | None = 0
    """How many steps it has taken, while all have been the recorded ones."""

    def copy(self) -> "Twins":
        return replace(self, real={**self.real}, shown={**self.shown}, taken={*self.taken})

    def follow(self, action: Action) -> None:
        done = self.on_the_record
        is_next = done is not None and [e.key for e in self.recorded[done : done + 1]] == [
            action.key
        ]
        self.on_the_record = done + 1 if done is not None and is_next else None

    def learn(self, call: ToolCall, output: str) -> Example | None:
        """Take the twins from the output of a call that succeeded, and give the recorded call that
        it stands for. Off the record, a word may differ because the state does, so only one that
        is known to vary has a twin."""
        found: dict[str, str] = {}
        for example in (each for each in self.of_donors if each.call.key == call.key):
            pairs = twins_in(example.output, output).items()
            found |= {was: now for was, now in pairs if not any(was in e.output for e in self.own)}
        if (index := partner(call, self.own, self.taken)) is not None:
            self.taken.add(index)
            own = twins_in(self.own[index].output, output)
            for was, now in own.items() if self.on_the_record else ():
                if was not in self.varying and self.is_by_chance(call, was, now):
                    self.varying.add(was)
            found |= {was: now for was, now in own.items() if was in self.varying}
        new = {was: now for was, now in found.items() if now not in self.shown or _seconds(now)}
        self.real |= {was: now for was, now in new.items() if was not in self.real}
        self.shown |= {now: was for was, now in new.items()}
        return None if index is None else self.own[index]

    def as_recorded(self, call: Action, output: str) -> str:
        """Two recorded times may have one twin, so an equal call's own output decides first."""
        if self.on_the_record and isinstance(call, ToolCall):
            for example in (self.own[n] for n in self.taken if self.own[n].call.key == call.key):
                if with_words(example.output, self.real) == output:
                    return example.output
        return str(with_words(output, self.shown)) if self.shown else output


def _by_place(text: str) -> Iterator[tuple[tuple[str, int], str]]:
    """A word's place is its label, which is the word before it, and how often that came. A value
    that may vary is no label."""
    label, seen = "", Counter[str]()
    for word in WORD.findall(text):
        seen[label] += 1
        yield (label, seen[label]), word
        is_a_value = _NAMES_AN_ID.search(label) and not _NAMES_AN_ID.search(word)
        label = "" if is_a_value or any(map(str.isdigit, word)) else word


def _are_twins(label: str, was: str, now: str, both_recorded: bool) -> bool:
    if holds_secret(was + now):  # one of two random tokens may look like no secret
        return all(len(word) >= _SHORTEST and not word.isalpha() for word in (was, now))
    if _UUID.fullmatch(was) or _UUID.fullmatch(now):
        return bool(_UUID.fullmatch(was) and _UUID.fullmatch(now))
    if _seconds(was) and (seconds := _seconds(now)):  # a time from the clock is not long ago
        return both_recorded or -_A_DAY_OR_SO < seconds - time.time() < _TEN_YEARS
    has_digits = any(map(str.isdigit, was + now))
    if len(was) != len(now) or "." in was:
        return False
    if _NAMES_AN_ID.search(label):
        return len(was) >= _SHORTEST_NAMED and (has_digits or label.lower().endswith("id"))
    return len(was) >= _SHORTEST and has_digits and any(map(str.isalpha, was + now))


def _seconds(word: str) -> float | None:
    if _EPOCH.fullmatch(word):
        return float(word) / (1000 if word.isdecimal() and len(word) == 13 else 1)
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(word).timestamp() if word[4:5] == "-" else None
    return None
