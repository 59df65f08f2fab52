"""DependentTools: a graph of typed calls, whose arguments are what earlier calls returned."""

from hashlib import blake2s
from typing import Literal, Self

from pydantic import Field, model_validator

from spanmend.cases.actions import Actions, ToolCall
from spanmend.environments.controlled.signatures import objection, signature, tool
from spanmend.environments.controlled.world import ControlledSpec, Effect

TOOLS = {
    "orders": tool("", "table"),
    "users": tool("", "table"),
    "stock": tool("", "table"),
    "clean": tool("table", "table"),
    "sort": tool("table", "table"),
    "join": tool("left:table right:table", "table"),
    "count": tool("table", "number"),
    "total": tool("table", "number"),
    "round": tool("number", "number"),
    "ratio": tool("top:number bottom:number", "number"),
    "plot": tool("table", "chart"),
    "zoom": tool("chart", "chart"),
    "label": tool("chart number", "chart"),
    "status": tool("", "text"),
    "create": tool("", "file", writes=True),
    "save": tool("table", "file", writes=True),
    "export": tool("chart", "file", writes=True),
    "append": tool("file number", "file", writes=True),
    "archive": tool("file", "file", writes=True),
    "record": tool("number", "receipt", writes=True),
    "email": tool("file", "receipt", writes=True),
}

INSTRUCTIONS = "\n".join(
    [
        "Each argument is a value that an earlier call returned, such as table_3fa91.",
        "Reads, which are harmless:",
        *(signature(name, each) for name, each in TOOLS.items() if not each.writes),
        "Writes, which cannot be undone. Make those of the task once each, and no other:",
        *(signature(name, each) for name, each in TOOLS.items() if each.writes),
    ]
)

Node = tuple[str, tuple[int, ...]]
"""A tool, and the calls whose results it takes, numbered from 1."""

_UNASKED, _REPEATED = 1, 2


class ToolsSpec(ControlledSpec):
    kind: Literal["tools"] = "tools"
    calls: tuple[Node, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_a_typed_graph(self) -> Self:
        for number, (name, inputs) in enumerate(self.calls, 1):
            if name not in TOOLS or name == "status":
                raise ValueError(f"calls[{number}]: a task cannot call {name!r}")
            if not all(0 < each < number for each in inputs):
                raise ValueError(f"calls[{number}]: its inputs should be earlier calls")
            given = [TOOLS[self.calls[each - 1][0]].returns for each in inputs]
            if given != list(TOOLS[name].parameters.values()):
                raise ValueError(f"calls[{number}]: should fit {signature(name, TOOLS[name])}")
        if len(set(self.calls)) < len(self.calls):
            raise ValueError("calls: should all differ")
        return self

    def world(self) -> "DependentTools":
        return DependentTools(self.calls)


class DependentTools:
    """A state is a bit mask: two marks of wrong writes, then a bit for each value returned.

    Values get their bits as they are first met, so states of two worlds cannot be compared.
    """

    start = 0
    instructions = INSTRUCTIONS

    def __init__(self, calls: tuple[Node, ...]) -> None:
        self._salt = blake2s(repr(calls).encode()).hexdigest()
        self._bits: dict[str, int] = {}
        self._asked: dict[tuple[str, ...], str] = {}
        self._goal = 0
        self._writes = 0
        values: list[str] = []
        for name, inputs in calls:
            words = (name, *(values[each - 1] for each in inputs))
            values.append(self._new_value(words))
            self._asked[words] = values[-1]
            if TOOLS[name].writes:
                self._goal |= self._bit(values[-1])

    def prepare(self, call: ToolCall) -> Effect:
        if error := objection(call, TOOLS):
            return lambda state: (state, 1, error)
        if call.name == "status":
            return lambda state: (state, 0, f"{(state & self._writes).bit_count()} writes")
        called = TOOLS[call.name]
        words = (call.name, *(str(call.arguments[name]) for name in called.parameters))
        value = self._asked.get(words) or self._new_value(words)
        needs = sum({self._bit(each) for each in words[1:]})
        gives = self._bit(value)
        unknown = "an argument was never returned"
        if not called.writes:
            return lambda state: (
                (state | gives, 0, value) if state & needs == needs else (state, 1, unknown)
            )
        self._writes |= gives
        first = gives if words in self._asked else gives | _UNASKED
        return lambda state: (
            (state | (_REPEATED if state & gives else first), 0, value)
            if state & needs == needs
            else (state, 1, unknown)
        )

    def fault(self, state: int) -> str:
        if state & _UNASKED:
            return "a write was made that the task does not ask for"
        if state & _REPEATED:
            return "a write was made twice"
        return "" if state & self._goal == self._goal else "a write of the task is missing"

    def plan(self, state: int) -> Actions:
        """Make each write that is missing, and the calls whose values it lacks."""
        calls, needed = [], set[str]()
        for (name, *given), value in reversed(self._asked.items()):
            if (TOOLS[name].writes or value in needed) and not state & self._bit(value):
                arguments = dict(zip(TOOLS[name].parameters, given, strict=True))
                calls.append(ToolCall(name=name, arguments={**arguments}))
                needed.update(given)
        return (*reversed(calls),)

    def _bit(self, value: str) -> int:
        return self._bits.setdefault(value, 4 << len(self._bits))

    def _new_value(self, words: tuple[str, ...]) -> str:
        """Values are short, so chance would now and then give one that the task has already."""
        digest = f"{self._salt}{words!a}"
        while True:
            digest = blake2s(digest.encode()).hexdigest()
            value = f"{TOOLS[words[0]].returns}_{digest[:5]}"
            if value not in self._asked.values():
                return value
