"""Pair a run's writing calls with a target's, and give the changes that make the one the other."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Literal

from spanmend.cases.actions import Action, Actions, ToolCall
from spanmend.explaining.calls.changes import (
    Add,
    CallChange,
    CallChanges,
    Drop,
    SetArgument,
    Swap,
    name_of_added,
)
from spanmend.explaining.calls.ids import Ids, with_twins
from spanmend.explaining.calls.values import are_equal, differing_parts, value_at

_Pairs = dict[int, int]
"""From an index in the target to a recorded step."""
_Place = Literal["at the end", "late", "early"]
_SIMILAR = 0.5
_LONGEST_COMPARED = 300


@dataclass(frozen=True)
class Alignment:
    steps: int
    calls: Mapping[int, Action]
    """The run's writing calls, by step."""
    refused: frozenset[int]
    target: Actions
    record_of: Callable[[ToolCall], str | None]
    target_ids: Mapping[int, Ids] = field(default_factory=dict)
    """Those in the target's calls, by index."""
    own_ids: Mapping[int, Ids] = field(default_factory=dict)
    """Those in the run's calls, by step."""
    outputs: Mapping[int, str] = field(default_factory=dict)
    """Those of the run's calls that made ids, by step."""

    def candidates(self) -> Iterator[CallChanges]:
        """Give sets of changes, of which the first that passes is reduced.

        Calls on different records seldom depend on each other, so order is ignored at first. The
        last set keeps it, and so gives the target's very calls.
        """
        if all(isinstance(each, ToolCall) for each in self.target):
            pairs = self._settled(Alignment._in_any_order)
            yield from (self._changes(pairs, place) for place in ("at the end", "late", "early"))
        yield self._changes(self._settled(Alignment._in_order), "late")

    def short_cuts(self) -> Iterator[CallChanges]:
        """Give sets that leave the run as it was, for whole actions that a text cannot pair well.

        A run that wandered did no harm by that, and the target's actions may simply follow it. A
        target of one action is an answer, which the run's last action tried to be.
        """
        if not any(isinstance(each, ToolCall) for each in self.target):
            if len(self.target) == 1 and self.steps in self.calls:
                yield (Swap(self.steps, self.target[0]),)
            yield tuple(Add(self.steps + 1, each, at) for at, each in enumerate(self.target))

    def _settled(self, pair: Callable[["Alignment"], _Pairs]) -> _Pairs:
        """Pairs depend on ids, and an id on its maker's pair, so pair until neither changes."""
        pairs = pair(self)
        for _ in filter(None, self.target_ids.values()):
            before, pairs = pairs, pair(replace(self, target=self._with_our_ids(pairs)))
            if pairs == before:
                break
        return pairs

    def _ids_of(self, index: int, pairs: _Pairs) -> Ids:
        """Name each id's maker as it is named in the changed run."""
        names: dict[Hashable, Hashable] = {
            at: pairs.get(at, name_of_added(at)) for at in range(len(self.target))
        }
        ids = self.target_ids.get(index, {})
        return {path: replace(each, maker=names[each.maker]) for path, each in ids.items()}

    def _with_our_ids(self, pairs: _Pairs) -> Actions:
        """Give the target's calls with the ids that the run's own calls made."""
        outputs: dict[Hashable, str] = dict([*self.outputs.items()])
        return tuple(
            with_twins(action, self._ids_of(index, pairs), outputs)
            for index, action in enumerate(self.target)
        )

    def _likeness(self, step: int, index: int) -> float:
        """0 means that the two cannot be a pair. A refused call was an attempt, and can."""
        ours, theirs = self.calls[step], self.target[index]
        took_effect = 0.01 * (step not in self.refused) + 0.001 * step / self.steps
        if not (isinstance(ours, ToolCall) and isinstance(theirs, ToolCall)):
            one, other = (str(each)[:_LONGEST_COMPARED] for each in (ours, theirs))
            ratio = SequenceMatcher(None, one, other).ratio()
            is_last = (step, index) == (max(self.calls), len(self.target) - 1)
            return 4 * (ours == theirs) + ratio + took_effect if ratio > _SIMILAR or is_last else 0
        if (ours.name, ours.caller) != (theirs.name, theirs.caller):
            return 0
        names = {*ours.arguments, *theirs.arguments}
        equal = 1 - len([*differing_parts(ours.arguments, theirs.arguments)]) / (len(names) or 1)
        same_record = are_equal(self.record_of(ours), self.record_of(theirs))
        return 1 + 2 * same_record + equal + took_effect

    def _in_any_order(self) -> _Pairs:
        pairs: _Pairs = {}
        every = ((step, index) for step in self.calls for index in range(len(self.target)))
        for step, index in sorted(every, key=lambda pair: -self._likeness(*pair)):
            if self._likeness(step, index) and index not in pairs and step not in pairs.values():
                pairs[index] = step
        return pairs

    def _in_order(self) -> _Pairs:
        """Find the pairs of the greatest likeness that do not cross."""
        row: list[tuple[float, _Pairs]] = [(0, {})] * (len(self.target) + 1)
        for step in self.calls:
            above, row = row, row[:1]
            for index in range(len(self.target)):
                options = [above[index + 1], row[index]]
                if likeness := self._likeness(step, index):
                    options.append((above[index][0] + likeness, {**above[index][1], index: step}))
                row.append(max(options, key=lambda each: each[0]))
        return row[-1][1]

    def _changes(self, pairs: _Pairs, place: _Place) -> CallChanges:
        """Those that blame the agent least come first, and so are the first to be left out."""
        target = self._with_our_ids(pairs)
        changes: list[CallChange] = [
            Add(self._place(index, pairs, place), action, index, self._ids_of(index, pairs))
            for index, action in enumerate(target)
            if index not in pairs
        ]
        extra = (step for step in self.calls if step not in pairs.values())
        changes += map(Drop, sorted(extra, key=lambda step: not _is_the_users(self.calls[step])))
        for index, step in sorted(pairs.items()):
            ours, theirs = self.calls[step], target[index]
            if isinstance(ours, ToolCall) and isinstance(theirs, ToolCall):
                changes += self._arguments(step, ours, theirs, self._ids_of(index, pairs))
            elif ours != theirs:
                changes.append(Swap(step, theirs))
        return (*changes,)

    def _arguments(self, step: int, ours: ToolCall, theirs: ToolCall, ids: Ids) -> CallChanges:
        """Equal ids from different makers count too, since another change may part them."""
        makers = [
            {(p, e.maker) for p, e in each.items()} for each in (self.own_ids.get(step, {}), ids)
        ]
        differing = [path for path, *_ in differing_parts(ours.arguments, theirs.arguments)]
        alike = sorted({path[:1] for path, _ in makers[0] ^ makers[1]} - {*differing})
        return tuple(
            SetArgument(
                step, path, value_at(ours.arguments, path), value_at(theirs.arguments, path), ids
            )
            for path in (*alike, *differing)
        )

    def _place(self, index: int, pairs: _Pairs, place: _Place) -> int:
        if place == "early":
            return max((step for at, step in pairs.items() if at < index), default=0) + 1
        later = (step for at, step in pairs.items() if at > index and place == "late")
        return min(later, default=self.steps + 1)


def _is_the_users(action: Action) -> bool:
    return isinstance(action, ToolCall) and action.caller == "user"
