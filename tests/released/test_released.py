"""What a program written against a release relies on. More may be added, and none may go."""

import json
import shutil
from pathlib import Path

import pytest

import spanmend
from tests.helpers import DATA, cli
from tests.released import names, results

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
NAMES, RESULTS = (json.loads((HERE / f"{name}.json").read_text()) for name in ("names", "results"))


def lost(released, now):
    gone = {key: {*listed} - {*now.get(key, ())} for key, listed in released.items()}
    return {key: listed for key, listed in gone.items() if listed}


@pytest.mark.parametrize("name", results.COMMANDS)
def test_fixed_inputs_end_as_they_did(name, tmp_path):
    found = results.results(name, tmp_path / "run")
    for result in found.values():  # a repair may gain fields
        if repair := result["repair"]:
            result["repair"] = {field: repair[field] for field in RESULTS["fields of a repair"]}
    assert found == RESULTS[name]


@pytest.mark.parametrize("command", names.COMMANDS)
def test_each_command_has_its_flags(command):
    assert {*NAMES["commands"][command]} - {*names.flags(command)} == set()


def test_the_api_has_its_names():
    assert [name for name in NAMES["api"] if not hasattr(spanmend, name)] == []


def test_a_released_run_gets_every_table_and_column(tmp_path):
    shutil.unpack_archive(DATA / "format-1.tar.gz", tmp_path)
    (tmp_path / "results.duckdb").unlink()
    assert lost(NAMES["tables"], names.tables(tmp_path)) == {}


def test_flows_deployments_blocks_and_tasks_have_their_names():
    assert lost(NAMES["prefect"], names.in_prefect()) == {}


def test_a_plugin_of_each_kind_works_with_the_others(tmp_path):
    (log := tmp_path / "count.json").write_text(json.dumps({"tally": [1, 2], "goal": 5}))
    flags = ("--proposer", "retry", "--no-prefect", "--out", tmp_path / "run")
    ran = cli("repair", log, *flags, env={"PYTHONPATH": str(HERE / "plugin")})
    assert ran.returncode == 0, ran.stderr
    result = json.loads((tmp_path / "run/cases/count/result.json").read_text())
    assert (result["ended"], result["repair"]["certificate"]) == ("repaired", "exact")
    assert (result["repair"]["start"], result["repair"]["replacement"]) == (2, ["2", "2"])
