"""Run the 15-seed study again, and compare its tables with summary.json.

Usage: reproduce.py [--write] [RUN]. With --write, the summary is replaced instead.
"""

import difflib
import json
import sys
import tempfile
from pathlib import Path

from spanmend.flows.plain import study_plainly
from spanmend.records.folder import RunFolder
from spanmend.sql.database import open_database
from spanmend.studies.settings import ControlledSettings

SUMMARY = Path(__file__).with_name("summary.json")
SEEDS = [3, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59]
QUERIES = {
    **{
        view: f"FROM {view}"
        for view in (
            *("span_shares", "unit_rates", "cause_unit_rates", "neighbour_rates"),
            *("shrink_quality", "contiguity", "localisation"),
        )
    },
    "by_seed": """
        SELECT seed, count(*) AS failures, count(length) AS repaired, sum(length)::INT AS replaced
        FROM cases JOIN failures ON case_id = id GROUP BY seed ORDER BY seed""",
}


def summary(run):
    """A row on each line, so that a difference reads well."""
    with open_database(run) as database:
        tables = (
            f'"{name}": [\n ' + ",\n ".join(map(json.dumps, database.rows(query))) + "\n]"
            for name, query in QUERIES.items()
        )
        return "{\n" + ",\n".join(tables) + "\n}\n"


def main(arguments):
    with tempfile.TemporaryDirectory() as scratch:
        out = next((each for each in arguments if each != "--write"), scratch)
        settings = ControlledSettings(seeds=SEEDS, train_count=0, eval_count=64, out=out)
        found = summary(RunFolder(Path(study_plainly(settings))))
    if "--write" in arguments:
        SUMMARY.write_text(found)
    texts = (text.splitlines(keepends=True) for text in (SUMMARY.read_text(), found))
    differences = "".join(difflib.unified_diff(*texts, "committed", "found"))
    print(differences or f"The study gives {SUMMARY.name} again, byte for byte.")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
