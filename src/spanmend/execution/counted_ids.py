"""Ids that a tool counts up, such as a row's number.

One call less shifts all later ones. And a small number is found anywhere, so an id is known by the
thing that it counts: the 2 in `note_id` is not the 2 in `order_id`.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple, Self

from pydantic import JsonValue
from pydantic.alias_generators import to_snake

from spanmend.cases.actions import Action, ToolCall
from spanmend.execution.twins import LONGEST_OUTPUT, WORD, Example

_COUNTED = re.compile(r"([A-Za-z]{1,16}[_-]?0*|0*)([1-9][0-9]{0,17})")
_NAMES_AN_ID = re.compile(r"(?:(.*)_)?ids?")


class Id(NamedTuple):
    thing: str
    """Empty for one that says itself what it counts, as `T-12` does."""
    word: str


class Notation:
    """How one agent's calls and their outputs write ids."""

    def __init__(self, actions: Sequence[Action]) -> None:
        named = [(e.name, *pair) for e in actions if isinstance(e, ToolCall) for pair in _leaves(e)]
        named = [each for each in named if _names_an_id(each[1])]
        self._things = {found[1] for _, name, _ in named if (found := _names_an_id(name))}
        self.passed = {id for each in named if (id := self._id(*each))}
        """The ids among the calls' arguments."""
        self._kinds = {*map(_kind, self.passed)}

    def in_output(self, tool: str, output: str) -> Iterator[tuple[slice, Id]]:
        """Find a number that follows a label such as `note_id`, or that counts what calls take."""
        label = ""
        for found in WORD.finditer(output if len(output) <= LONGEST_OUTPUT else ""):
            id = self._id(tool, label or "id", found[0])
            if id and (_names_an_id(label) or _kind(id) in self._kinds):
                yield slice(*found.span()), id
            label = found[0]

    def with_ids(self, action: Action, word_for: Callable[[Id, bool], str]) -> Action:
        """Replace each argument that may be an id. `word_for` is told whether it is named so."""
        if not isinstance(call := action, ToolCall):
            return action

        def replaced(name: str, value: JsonValue) -> JsonValue:
            if isinstance(value, dict):
                return {key: replaced(key, each) for key, each in value.items()}
            if isinstance(value, list):
                return [replaced(name, each) for each in value]
            if type(value) in (str, int) and (id := self._id(call.name, name, str(value))):
                word = word_for(id, bool(_names_an_id(name)))
                return word if isinstance(value, str) else int(word)
            return value

        arguments = {name: replaced(name, value) for name, value in call.arguments.items()}
        return ToolCall(name=call.name, arguments=arguments, caller=call.caller)

    def pairs(self, tool: str, one: str, other: str) -> dict[Id, Id]:
        """Pair two outputs' ids. Those of a list may have moved as it changed, and get no pair."""
        ids = [[id for _, id in self.in_output(tool, text)] for text in (one, other)]
        kinds = [[*map(_kind, each)] for each in ids]
        if kinds[0] != kinds[1]:
            return {}
        return {was: now for was, now in zip(*ids, strict=True) if kinds[0].count(_kind(was)) == 1}

    def _id(self, tool: str, name: str, word: str) -> Id | None:
        """A bare `id` counts the thing that the tool's name holds."""
        if not (parts := _COUNTED.fullmatch(word)):
            return None
        if parts[1].strip("0"):
            return Id("", word)
        if not (named := _names_an_id(name)):
            return Id(to_snake(name), word)
        nouns = [each.removesuffix("s") for each in to_snake(tool).split("_")]
        return Id(named[1] or next((e for e in nouns if e in self._things), nouns[-1]), word)


@dataclass
class CountedIds:
    """Those of one run. Each is shown as the recorded call gave it, and no two are shown alike."""

    notation: Notation
    of_no_output: frozenset[str]
    """The recorded calls took these, and it is not known from where. So they are left alone."""
    varying: set[Id] = field(default_factory=set)
    """Those that came out otherwise when the recording was replayed. All runs share this."""
    real: dict[Id, str] = field(default_factory=dict)
    shown: dict[Id, str] = field(default_factory=dict)
    """These two lead from an id as it is shown to the tool's own, and back."""

    @classmethod
    def of(cls, own: Sequence[Action], examples: Sequence[Example], more: Sequence[Action]) -> Self:
        """`more` are the calls of donors, which may take kinds of id that the run's own do not."""
        notation = Notation([*own, *more])
        given = {id for call, text in examples for _, id in notation.in_output(call.name, text)}
        return cls(notation, frozenset(id.word for id in Notation(own).passed - given))

    def copy(self) -> Self:
        return replace(self, real={**self.real}, shown={**self.shown})

    def as_sent(self, action: Action) -> Action:
        """An id that no tool has given, such as one from the user, stands for itself."""

        def real(id: Id, is_named: bool) -> str:
            if is_named and id not in self.real and id not in self.shown:
                self.real[id] = self.shown[id] = id.word
            return self.real.get(id, id.word)

        return self.notation.with_ids(action, real)

    def learn(self, call: ToolCall, output: str, like: Example, *, on_the_record: bool) -> None:
        """`like` is the recorded call that this one stands for. If the output says anything else
        that is new, the id is another thing's."""
        pairs = self.notation.pairs(call.name, like.output, output)
        ids = (now.word for now in pairs.values())
        if not {*WORD.findall(output)} <= {*WORD.findall(f"{like.output} {call}"), *ids}:
            return
        for was, now in pairs.items():
            if was in self.real or now in self.shown or was.word in self.of_no_output:
                continue
            if on_the_record and was != now:
                self.varying.add(was)
            if was in self.varying or (like.call.key == call.key and was in self.notation.passed):
                self.real[was], self.shown[now] = now.word, was.word

    def as_shown(self, call: ToolCall, output: str) -> str:
        parts, end = [], 0
        for place, id in self.notation.in_output(call.name, output):
            parts += [output[end : place.start], self._shown(id)]
            end = place.stop
        return "".join([*parts, output[end:]])

    def is_as_recorded(self, recorded: str, shown: str) -> bool:
        """Say whether they differ only by ids whose labels do not tell what they count."""
        shifted = {(was.word, self.real[was]) for was in self.varying if was in self.real}
        words = [WORD.findall(text) if shifted else [] for text in (recorded, shown)]
        return 0 < len(words[0]) == len(words[1]) and all(
            was == now or (was, now) in shifted for was, now in zip(*words, strict=True)
        )

    def _shown(self, id: Id) -> str:
        """A new id is shown as it is, or as the next free one if that stands for another."""
        if id not in self.shown:
            start = id.word.rstrip("0123456789")
            digits = id.word.removeprefix(start)
            words = (f"{start}{number:0{len(digits)}}" for number in count(int(digits)))
            self.shown[id] = word = next(e for e in words if Id(id.thing, e) not in self.real)
            self.real[Id(id.thing, word)] = id.word
        return self.shown[id]


def in_ids(notation: Notation, action: Action, ids: Mapping[Id, Id]) -> Action:
    return notation.with_ids(action, lambda id, _: ids.get(id, id).word)


def _names_an_id(name: str) -> re.Match[str] | None:
    return _NAMES_AN_ID.fullmatch(to_snake(name)) if name.lower().endswith(("id", "ids")) else None


def _kind(id: Id) -> tuple[str, str]:
    return id.thing, id.word.rstrip("0123456789")


def _leaves(call: ToolCall) -> Iterator[tuple[str, str]]:
    """Give each text and whole number among the arguments, with the name that it stands under."""
    left: list[tuple[str, JsonValue]] = [*call.arguments.items()]
    while left:
        name, value = left.pop()
        if isinstance(value, dict):
            left += value.items()
        elif isinstance(value, list):
            left += [(name, each) for each in value]
        elif type(value) in (str, int):
            yield name, str(value)
