"""Random tasks for DependentTools."""

from hashlib import blake2s
from random import Random

from spanmend.base import digest_of
from spanmend.environments.controlled.tools import TOOLS, Node, ToolsSpec
from spanmend.studies.generation.plans import Intent, ResultOf, Task

_NAMES = [name for name in TOOLS if name != "status"]


def draw_tools_task(random: Random, length: int) -> Task:
    calls = _draw_graph(random, length)
    lines = (
        f"v{number} = {name}({', '.join(f'v{each}' for each in inputs)})"
        for number, (name, inputs) in enumerate(calls, 1)
    )
    plan = (
        Intent(place, name, tuple(ResultOf(each - 1) for each in inputs))
        for place, (name, inputs) in enumerate(calls)
    )
    text = f"Carry out: {'; '.join(lines)}"
    return Task(_digest(calls), text, ToolsSpec(calls=calls), tuple(plan), TOOLS, {})


def _draw_graph(random: Random, length: int) -> tuple[Node, ...]:
    """Every read feeds a write in the end, so that no call can be spared."""
    calls: list[Node] = []
    by_type: dict[str, list[int]] = {}
    unused: set[int] = set()
    while len(calls) < length:
        name = random.choice(_NAMES)
        called = TOOLS[name]
        inputs: list[int] = []
        for kind in called.parameters.values():
            if fitting := [each for each in by_type.get(kind, ()) if each not in inputs]:
                inputs.append(random.choice([e for e in fitting if e in unused] or fitting))
        node = (name, tuple(inputs))
        if len(inputs) < len(called.parameters) or node in calls:
            continue
        number = len(calls) + 1
        left = unused.difference(inputs) | (set() if called.writes else {number})
        # One write can use up any read, so this much room is enough.
        if len(left) <= length - number:
            calls.append(node)
            by_type.setdefault(called.returns, []).append(number)
            unused = left
    return tuple(calls)


def _digest(calls: tuple[Node, ...]) -> str:
    """The same graph in another order is the same task."""
    nodes: list[str] = []
    for name, inputs in calls:
        words = " ".join([name, *(nodes[each - 1] for each in inputs)])
        nodes.append(blake2s(words.encode()).hexdigest())
    return digest_of(" ".join(sorted(nodes)))
