"""What fixed inputs end in. Only the command line makes the runs, and only their files are read."""

import json

from tests.helpers import DATA, TAU2_DATA, cli

_ONCE = ("--check-runs", 1)
COMMANDS = {
    "demo": ("demo",),
    "search": ("repair", DATA / "search", *_ONCE),
    "replay": ("replay", DATA / "replay", "--strict"),
    "cheats": ("repair", DATA / "cheats", "--proposer", "reference", *_ONCE),
    "study": ("study", "controlled", "--seeds", 3, "--train-count", 12, "--eval-count", 4),
}
TAU2 = ("repair", TAU2_DATA / "simulations", "--filter", "0$", *_ONCE)


def results(command, out):
    ran = cli(*command, "--no-prefect", "--jobs", 1, "--out", out)
    assert ran.returncode == 0, ran.stderr
    found = [json.loads(path.read_text()) for path in out.glob("cases/*/result.json")]
    for shard in out.glob("shards/*/cases.jsonl"):
        found += [json.loads(line)["result"] for line in shard.read_text().splitlines()]
    return {
        each["id"]: {field: each[field] for field in ("ended", "repair", "passed_after")}
        for each in found
    }
