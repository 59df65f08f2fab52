"""What a program written against a release relies on. More may be added, and none may go."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import spanmend
from tests.helpers import DATA, cli, needs_tau2_data
from tests.released import names, results

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
NAMES, RESULTS = (json.loads((HERE / f"{name}.json").read_text()) for name in ("names", "results"))


def lost(released, now):
    gone = {key: {*listed} - {*now.get(key, ())} for key, listed in released.items()}
    return {key: listed for key, listed in gone.items() if listed}


def as_released(command, out):
    found = results.results(command, out)
    for result in found.values():  # a repair may gain fields
        if repair := result["repair"]:
            result["repair"] = {field: repair[field] for field in RESULTS["fields of a repair"]}
    return found


@pytest.mark.parametrize("name", results.COMMANDS)
def test_fixed_inputs_end_as_they_did(name, tmp_path):
    assert as_released(results.COMMANDS[name], tmp_path / "run") == RESULTS[name]


@pytest.mark.tau2
@needs_tau2_data
def test_a_sample_of_tau2_ends_as_it_did(tmp_path):
    """Only digests are kept, since a repair quotes the public data."""
    digests = {
        id: hashlib.sha256(json.dumps(result, sort_keys=True).encode()).hexdigest()[:16]
        for id, result in as_released(results.TAU2, tmp_path / "run").items()
    }
    assert digests == json.loads((HERE / "tau2.json").read_text())


def test_a_run_that_the_release_left_unfinished_resumes(tmp_path):
    """It was killed in its second case's search. Its key is that of 32 zero bytes."""
    shutil.unpack_archive(DATA / "format-1-unfinished.tar.gz", run := tmp_path / "run")
    sealed = (run / "cases/a-sealed/record.cbor").read_bytes()
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "key.pem").write_bytes(pem)
    found = as_released(("repair", HERE / "unfinished.jsonl", "--key", tmp_path / "key.pem"), run)
    spans = {id: (each["repair"]["start"], each["repair"]["length"]) for id, each in found.items()}
    assert spans == {"a-sealed": (2, 1), "b-under-way": (2, 1), "c-not-begun": (1, 0)}
    assert (run / "cases/a-sealed/record.cbor").read_bytes() == sealed
    assert spanmend.verify(run, public_key=key.public_key().public_bytes_raw().hex())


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
