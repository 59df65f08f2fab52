"""Compare a tau2 repair run with the answers of a separate exhaustive search.

    python benchmarks/tau2_expected.py RUN EXPECTED.jsonl

The run must have used `--proposer delete,reference`. Exits 1 if any case disagrees.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spanmend.records.folder import RunFolder

REASONS = {"communicate_failed": "did not communicate", "premature_stop": "stopped prematurely"}


def disagreements(run: RunFolder, rows: list[dict[str, Any]]) -> Iterator[str]:
    settings: dict[str, Any] = run.manifest().definition.settings
    for row in rows:
        result = run.case_folder(row["id"]).result()
        found: tuple[Any, ...] = (result.ended,)
        if row["kind"] == "success":
            wanted: tuple[Any, ...] = ("already_passing",)
        elif row["kind"] in REASONS:
            wanted = ("excluded", True)
            found += (REASONS[row["kind"]] in (result.reason or ""),)
        elif (span := row[settings["suffix"]])["length"] > settings["max_span_length"]:
            wanted = ("not_repaired", True)
            found += (result.search and result.search.exhaustive,)
        else:
            wanted = ("repaired", span["length"], span["start"], span["tied_starts"], "exact")
            if repair := result.repair:
                found += (repair.length, repair.start, [*repair.tied_starts], repair.certificate)
        if found != wanted:
            yield f"{row['id']}: wanted {wanted}, found {found}: {result.finding}"


if __name__ == "__main__":
    expected = [json.loads(line) for line in Path(sys.argv[2]).read_text().splitlines()]
    wrong = list(disagreements(RunFolder.existing(Path(sys.argv[1])), expected))
    print(*wrong, f"{len(expected) - len(wrong)} of {len(expected)} agree", sep="\n")
    sys.exit(bool(wrong))
