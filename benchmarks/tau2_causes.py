"""Compare the explanations of tau2's simulations with those of a separate exhaustive search.

python benchmarks/tau2_causes.py RUN causes.jsonl
"""

import json
import re
import sys
from pathlib import Path

import spanmend


def as_listed(explanation) -> set[tuple]:
    return {
        (cause.kind, cause.tool, next(iter(cause.steps), None), argument)
        for cause in explanation.causes
        for argument in [re.split(r"[.\[]", path)[0] for path in cause.arguments] or [None]
    }


if __name__ == "__main__":
    results = spanmend.open_run(sys.argv[1]).results()
    rows = [*map(json.loads, Path(sys.argv[2]).read_text().splitlines())]
    complete = equal = with_a_step = 0
    for row in rows:
        found = results[row["id"]].explanation
        ours, theirs = as_listed(found), [{(*e.values(),) for e in s} for s in row["smallest_sets"]]
        complete += found.complete
        with_a_step += any(cause.steps for cause in found.causes)
        equal += ours in theirs
        if ours not in theirs:
            print(row["id"], "\n  ours:  ", sorted(ours, key=str), "\n  theirs:", theirs)
    print(f"of {len(rows)}: {complete} complete, {equal} equal, {with_a_step} name a recorded step")
