"""Ids that a tool makes. A change to a run can shift them, and later calls must then follow."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from spanmend.cases.actions import Action, Actions, ToolCall
from spanmend.cases.case import Case
from spanmend.environments.protocol import only_reads
from spanmend.environments.tool_calls import is_named_as_an_id
from spanmend.errors import EnvironmentFailure
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.explaining.calls.values import Path, leaves, paths_and_leaves, with_argument

_WORD = re.compile(r"\w(?:[\w.@/-]*\w)?")
_SHORTEST = 3


@dataclass(frozen=True)
class MadeId:
    """An argument that the agent took from the output of an earlier call."""

    maker: Hashable
    """Names that call within its run."""
    value: str | int
    words: Sequence[str]
    """Those of the maker's output."""
    index: int

    def twin(self, outputs: Mapping[Hashable, str]) -> str | int:
        """Give what stands in its place in the maker's new output, or else the id as it was."""
        words = _WORD.findall(outputs.get(self.maker, ""))
        if isinstance(self.value, str) and self.value in words:
            return self.value
        label = self.words[self.index - 1 : self.index]
        old, new = (_places_after(label, each) for each in (self.words, words))
        if len(old) != len(new) and len(words) != len(self.words):
            return self.value
        twin: str = words[new[old.index(self.index)] if len(old) == len(new) else self.index]
        if isinstance(self.value, str):
            return twin
        return int(twin) if twin.isdecimal() else self.value


Ids = Mapping[Path, MadeId]
"""Those among one call's arguments."""


class Planned(NamedTuple):
    """A call of a changed run, whose ids are known only once the calls before it have run."""

    name: Hashable
    action: Action
    ids: Ids


class RecordedIds:
    """The ids in a recorded run's calls."""

    def __init__(self, case: Case, runs: ChangedRuns) -> None:
        environment = runs.replayer.environment
        steps = enumerate(zip(case.actions, runs.recorded.observations, strict=True), 1)
        self.outputs = {
            step: seen.output
            for step, (action, seen) in steps
            if not seen.exit_code and not only_reads(environment, action)
        }
        self.told = f"{environment.instructions()}\n{case.task or ''}"
        self.by_step = made_ids(dict(enumerate(case.actions, 1)), self.outputs, self.told)


def made_ids(
    actions: Mapping[int, Action], outputs: Mapping[int, str], told: str
) -> dict[int, Ids]:
    """Find each call's arguments that first appear in one of these outputs.

    `outputs` are those of the calls that may make ids. `told` is all else that the agent read.
    """
    known = {*_WORD.findall(told)}
    made: dict[str, MadeId] = {}
    numbers: list[tuple[ToolCall, MadeId]] = []
    found: dict[int, Ids] = {}
    for number, call in actions.items():
        if not isinstance(call, ToolCall):
            continue
        found[number] = dict(_ids_of(call, made, numbers))
        known.update(map(str, leaves(call.arguments)))
        words = _WORD.findall(outputs.get(number, ""))
        for index, word in enumerate(words):
            if word.isdecimal() and word.isascii() and len(word) < 20:
                numbers.append((call, MadeId(number, int(word), words, index)))
            if word not in known and len(word) >= _SHORTEST:
                made.setdefault(word, MadeId(number, word, words, index))
    return found


def with_twins(action: Action, ids: Ids, outputs: Mapping[Hashable, str]) -> Action:
    for path, made in ids.items():
        action = with_argument(action, path, made.twin(outputs))
    return action


def carry_ids(plan: Sequence[Planned], runs: ChangedRuns) -> Actions:
    """Give a changed run's actions. It is run as far as its last call that holds an id."""
    actions = [each.action for each in plan]
    outputs: dict[Hashable, str] = {}
    if last := max((number for number, each in enumerate(plan, 1) if each.ids), default=0):
        with suppress(EnvironmentFailure), closing(runs.start()) as position:
            for index, (name, action, ids) in enumerate(plan[:last]):
                actions[index] = with_twins(action, ids, outputs)
                if not (seen := position.step(actions[index])).exit_code:
                    outputs[name] = seen.output
    return (*actions,)


def _ids_of(
    call: ToolCall, made: Mapping[str, MadeId], numbers: Collection[tuple[ToolCall, MadeId]]
) -> Iterator[tuple[Path, MadeId]]:
    for path, value in paths_and_leaves(call.arguments):
        name = next(key for key in reversed(path) if isinstance(key, str))
        if isinstance(value, str) and value in made:
            yield path, made[value]
        elif type(value) is int and is_named_as_an_id(name):
            alike = (e for maker, e in numbers if e.value == value and _is_its_id(name, maker, e))
            if first := next(alike, None):
                yield path, first


def _is_its_id(name: str, maker: ToolCall, number: MadeId) -> bool:
    """A number is found anywhere, so the output or the tool must name the thing that it counts."""
    thing = name.lower().removesuffix("id").removesuffix("_")
    label = "".join(number.words[number.index - 1 : number.index]).lower()
    is_labelled = label in (name.lower(), thing) or (
        label in ("id", "") and thing in maker.name.lower()
    )
    return is_labelled and maker.arguments.get(name) != number.value


def _places_after(label: Sequence[str], words: Sequence[str]) -> list[int]:
    return [index for index in range(len(words)) if words[index - 1 : index] == label]
