"""Measure each ratio of docs/research/speed.md, side by side, and print the table.

make bench TAU2=DIR CASES=DIR MOUNTS=DIR ONLY="shell fork"
"""

import os
import sys
import tempfile
from pathlib import Path

import batches
import explanations
import forks
import searches
from measuring import Unavailable

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(searches.shell, searches.sympy, searches.tau2, forks.fork, forks.docker),
        *(explanations.explain, explanations.long, searches.start_files),
        *(batches.tiny, batches.memory),
        *(batches.jobs, batches.prefect, batches.start, batches.cases, batches.steps),
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| work | measured | ratio |\n| --- | --- | ---: |")
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                for row in BENCHMARKS[name](Path(folder)):
                    print(row, flush=True)
            except Unavailable as lacking:
                print(f"| {name} | not measured: {lacking} | |", flush=True)
