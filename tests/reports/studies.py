"""A database filled as a study would fill it."""

import json
import random
from importlib.resources import files

import duckdb

from spanmend.sql.database import SCRIPTS, Database


def failure(seed, number):
    chance = random.Random(f"{seed}/{number}")
    length = chance.choice([1, 2, 2, 3, 4])

    def unit(recovered, replaced):
        cost = {"start": 2, "replaced": replaced, "inserted": 1, "steps_executed": 9}
        return {"recovered": recovered, **(cost if recovered else {})}

    measures = {
        "units": {
            "mrs": unit(True, length),
            "single_step": unit(length == 1, 1),
            "widened": unit(True, length + 2),
            "last_step": unit(None, 0),
        },
        "neighbours": {"shift_left": chance.random() < 0.3},
        "shortest_length": length,
        "greedy_length": length + chance.randrange(2),
        "separate_edits_do": chance.random() < 0.5,
    }
    planted = [{"kind": "omitted", "step": chance.randint(1, 3), "decoy": False}]
    return {
        "case": {"task_id": f"task-{number // 2}", "steps": []},
        "result": {
            "ended": "repaired",
            "steps_executed": 10 * length,
            "replay": {"compared": 1, "check_passed": False},
            "repair": {"start": 2, "length": length, "tied_starts": [2], "replacement": ["a"]}
            | {"certificate": "exact"},
        },
        "study": {"provenance": {"seed": seed, "planted": planted}, "measures": measures},
    }


def study_database(folder, seeds, count):
    rows = (
        {"case_id": f"{seed}-{number}", "file": file, "line": 1, "value": value}
        for seed in seeds
        for number in range(count)
        for file, value in failure(seed, number).items()
    )
    (path := folder / "files.jsonl").write_text("\n".join(map(json.dumps, rows)))
    connection = duckdb.connect()
    columns = {"case_id": "VARCHAR", "file": "VARCHAR", "line": "BIGINT", "value": "JSON"}
    connection.read_json(str(path), columns=columns).create("files")
    for script in SCRIPTS:
        connection.execute(files("spanmend.sql").joinpath(script).read_text())
    return Database(connection)
