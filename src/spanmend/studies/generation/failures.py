"""Seeded failures. Nothing here asks whether or how a failure can be repaired."""

from collections.abc import Sequence
from random import Random
from typing import Literal, get_args

from spanmend.cases.case import Case, Step
from spanmend.records.measures import FaultKind, Planted, Provenance, Split
from spanmend.studies.generation.booking_tasks import draw_booking_task
from spanmend.studies.generation.faults import (
    InjectedFault,
    apply,
    dependants,
    draw_extra,
    draw_fault,
    step_of,
)
from spanmend.studies.generation.plans import Follower, PlannedRun, Task
from spanmend.studies.generation.tools_tasks import draw_tools_task

MIN_STEPS, MAX_STEPS = 6, 64
LONG_CASCADE = 3
"""The later calls that depend on the faulty one, at least."""
APART = 3
"""Places between two faults, at least. Even after a swap, a correct call then lies between."""

_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
_SHAPES = {"basic": ("one",), "extended": ("one", "cascade", "two", "decoy")}
_TASKS = {"tools": draw_tools_task, "booking": draw_booking_task}


def generate_failure(
    environment: Literal["tools", "booking"],
    failure_set: Literal["basic", "extended"],
    seed: int,
    split: Split,
    index: int,
    min_steps: int = 6,
    max_steps: int = 16,
) -> tuple[Case, Provenance]:
    """A pure function. The bounds are on the reference's calls, in either environment."""
    if not MIN_STEPS <= min_steps <= max_steps <= MAX_STEPS:
        raise ValueError(
            f"a task cannot have {min_steps} to {max_steps} steps; "
            f"give a range within {MIN_STEPS} to {MAX_STEPS}"
        )
    name = f"{environment}-{seed}-{split}-{index:05d}"
    random = Random(name)
    length = random.randint(min_steps, max_steps)
    task = _TASKS[environment](random, length)
    while _split_of(task) != split:
        task = _TASKS[environment](random, length)
    agent = _Agent(random, task)
    faults, run = agent.fail(random.choice(_SHAPES[failure_set]))
    case = Case(
        id=name,
        task=task.text,
        task_id=task.id,
        environment=task.spec,
        outcome="failed",
        steps=tuple(Step(action=a, exit_code=code, output=out) for a, code, out in run.calls),
        reference=tuple(call for call, _, _ in agent.run().calls),
    )
    planted = tuple(
        Planted(kind=fault.kind, step=step_of(fault, faults), decoy=agent.run(fault).passed)
        for fault in sorted(faults, key=lambda fault: fault.place)
    )
    return case, Provenance(seed=seed, split=split, planted=planted)


def _split_of(task: Task) -> Split:
    """By content alone, so that no seed can put a task on the other side."""
    return "eval" if int(task.id, 16) % 2 else "train"


class _Agent:
    def __init__(self, random: Random, task: Task) -> None:
        self._random = random
        self._task = task
        self._follower = Follower(task)
        self._runs: dict[object, PlannedRun] = {}

    def run(self, *faults: InjectedFault) -> PlannedRun:
        intents = tuple(apply(self._task.plan, faults))
        if intents not in self._runs:
            self._runs[intents] = self._follower.follow(intents)
        return self._runs[intents]

    def fail(self, shape: str) -> tuple[list[InjectedFault], PlannedRun]:
        while True:
            faults = self._draw(shape)
            if not (run := self.run(*faults)).passed:
                return faults, run

    def _draw(self, shape: str) -> list[InjectedFault]:
        places: Sequence[int] = range(len(self._task.plan))
        if shape == "cascade":
            counts = dependants(self._task.plan)
            least = min(LONG_CASCADE, max(counts))
            places = [place for place in places if counts[place] >= least]
        first = self._harmful(places)
        elsewhere = [place for place in places if abs(place - first.place) >= APART]
        if shape == "two":
            return [first, self._harmful(elsewhere)]
        if shape == "decoy":
            reads = [name for name, tool in self._task.tools.items() if not tool.writes]
            place = self._random.choice(elsewhere)
            return [first, draw_extra(self._random, self._task, place, reads)]
        return [first]

    def _harmful(self, places: Sequence[int]) -> InjectedFault:
        """It ends, since no call of a plan can be omitted."""
        while True:
            fault = draw_fault(self._random, self._task, self._random.choice(_KINDS), places)
            if fault and not self.run(fault).passed:
                return fault
