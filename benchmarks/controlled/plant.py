"""Write failing DependentTools runs, of which some cannot be mended from any prefix.

    python benchmarks/controlled/plant.py --count 500 --seed 1 > planted.jsonl

Four in five are the generator's `extended` failures. Every fifth is a task's solution after a first
step that makes a write which the task does not ask for, and writes cannot be undone.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice

from spanmend.cases.actions import ToolCall
from spanmend.cases.case import Case, Step
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.studies.generation.failures import generate_failure

UNASKED = ToolCall(name="create")


def spoiled_at_once(case: Case) -> Case:
    with closing(case.environment.open(case, SandboxOptions()).start()) as live:
        steps = tuple(Step.of(each, live.step(each)) for each in (UNASKED, *case.reference))
    return case.model_copy(update={"id": f"spoiled-{case.id}", "steps": steps})


def planted_cases(seed: int) -> Iterator[Case]:
    failures = (generate_failure("tools", "extended", seed, "eval", n)[0] for n in count())
    while True:
        yield from islice(failures, 4)
        yield spoiled_at_once(next(each for each in failures if UNASKED not in each.reference))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for case in islice(planted_cases(arguments.seed), arguments.count):
        print(case.model_dump_json(exclude={name for name, value in case if not value}))


if __name__ == "__main__":
    main()
