"""Our reader against Provetrail's conformance vectors, for the structures that we write."""

import json

import pytest

from spanmend.seal.encoding import RecordFault
from spanmend.seal.events import check_governance, count_grounded_successes, read_events
from spanmend.seal.keys import public_from_hex
from spanmend.seal.record import read_checkpoint, read_record
from tests.helpers import PUBLIC_DATA

VECTORS = PUBLIC_DATA / "provetrail/vectors"
pytestmark = pytest.mark.skipif(not VECTORS.is_dir(), reason=f"the vectors are not in {VECTORS}")


def manifest(suite):
    return json.loads((VECTORS / suite / "manifest.json").read_text())


def code_of(read, *arguments):
    try:
        read(*arguments)
    except RecordFault as fault:
        return fault.code
    return None


def test_event_streams():
    vectors = manifest("structural")["vectors"]
    found = {
        v["id"]: code_of(
            read_events, [(VECTORS / "structural" / n).read_bytes() for n in v["events"] or []]
        )
        for v in vectors
    }
    assert found == {vector["id"]: vector.get("failure_code") for vector in vectors}
    assert len(found) == 23


def test_checkpoints_and_records():
    suite = manifest("crypto")
    keys = {
        key["key_id"].encode(): public_from_hex(key["public_key_hex"]) for key in suite["keyring"]
    }

    def read(kind, data):
        if kind == "checkpoint":
            return read_checkpoint(data, keys.get)
        events = read_record(data, keys.get).events
        return check_governance(events), count_grounded_successes(events)

    vectors = [v for v in suite["vectors"] if v["kind"] not in ("event_proof", "consistency")]
    found = {
        v["id"]: code_of(read, v["kind"], (VECTORS / "crypto" / v["artifact"]).read_bytes())
        for v in vectors
    }
    assert found == {vector["id"]: vector.get("failure_code") for vector in vectors}
    assert len(found) == 33
