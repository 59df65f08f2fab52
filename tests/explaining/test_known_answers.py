"""The cases in data/explain, whose answers are known by construction."""

import json

import pytest

from tests.docker_engine import NEEDS_ENGINE
from tests.helpers import DATA, explain

EXPECTED = [*map(json.loads, (DATA / "explain/expected.jsonl").read_text().splitlines())]
QUICK = ("stops-halfway", "breaks-one-and-never-finishes")


def ways():
    for row in EXPECTED:
        id, slow = row["id"], pytest.mark.slow
        yield pytest.param(row, {}, id=id, marks=() if id in QUICK else slow)
        on_docker = {"sandbox": "docker", "check_runs": 1}
        yield pytest.param(row, on_docker, id=f"{id}-docker", marks=NEEDS_ENGINE)
        if id in ("two-far-apart-in-one-shell", "right-place-wrong-value"):
            straight = {"no_snapshots": True, "check_runs": 1}
            yield pytest.param(row, straight, id=f"{id}-straight", marks=slow)


@pytest.mark.parametrize("row, settings", [*ways()])
def test_the_kind_the_breaking_steps_and_the_causes_are_found(tmp_path, row, settings):
    result = explain(tmp_path, DATA / "explain/cases.jsonl", filter=row["id"], **settings)
    found = result.explanation.model_dump(mode="json")
    assert result.ended == ("explained" if row["causes"] else "unexplained")
    assert (found["kind"], found["complete"]) == (row["kind"], row["complete"])
    for part in ("broke", "causes"):
        given = [{name: each[name] for name in row[part][0]} for each in found[part]]
        assert sorted(given, key=str) == sorted(row[part], key=str)
