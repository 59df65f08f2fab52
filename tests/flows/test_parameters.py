"""Prefect keeps no secret that is typed into a setting."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ValidationError

from spanmend.errors import InputError
from spanmend.schedules.settings import CorpusSettings, RepairInboxSettings
from spanmend.seal.keys import to_pem
from spanmend.settings.base import REMOVED
from spanmend.settings.flows import RepairSettings
from tests.helpers import DATA, cli, files_with, is_really, repair, shell_case

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("prefect")]

TOKEN = "Verify0madeup1234"
CHECK = f": curl -H 'Authorization: Bearer {TOKEN}'; test ! -e bad"
TINY = str(DATA / "defaults/tiny.yaml")
PEM = to_pem(Ed25519PrivateKey.generate()).decode()
# As the UI does it, the run is stored first, and a worker then takes it up.
FROM_A_FORM = """
import json, sys
from prefect.client.orchestration import get_client
from prefect.flow_engine import run_flow
from spanmend.flows.cases import repair

with get_client(sync_client=True) as client:
    stored = client.create_flow_run(repair, parameters=json.loads(sys.argv[1]), name=sys.argv[2])
run_flow(repair, flow_run=stored, parameters=stored.parameters, return_type="state")
"""


def test_a_token_in_the_check_is_in_no_file_of_prefects(tmp_path):
    home = {"PREFECT_HOME": str(tmp_path / "prefect")}
    ran = cli("repair", TINY, "--verify", CHECK, "--out", tmp_path / "run", env=home)
    assert (ran.returncode, "repaired" in ran.stdout) == (0, True)
    everything = type("Folder", (), {"path": tmp_path})
    assert files_with(everything, TOKEN) == [] != files_with(everything, REMOVED)


@pytest.mark.parametrize(
    "field, value, state", [("verify", CHECK, "COMPLETED"), ("key", PEM, "FAILED")], ids=["a", "b"]
)
def test_a_secret_in_a_form_is_in_no_state_log_or_parameter(
    prefect_server, tmp_path, field, value, state
):
    settings = {"inputs": [TINY], "out": str(tmp_path / "run"), field: value}
    prefect_server.python(FROM_A_FORM, json.dumps({"settings": settings}), f"form-{field}")
    (made,) = prefect_server.listed("flow_runs", flow_runs={"name": {"any_": [f"form-{field}"]}})
    logs = prefect_server.listed("logs", logs={"flow_run_id": {"any_": [made["id"]]}})
    assert (made["state_type"], REMOVED in made["parameters"]["settings"][field]) == (state, True)
    assert [each for each in (TOKEN, PEM.splitlines()[1]) if each in f"{made} {logs}"] == []


def test_the_server_refuses_a_pasted_key_before_it_stores_the_form(prefect_server):
    from spanmend.flows.cases import repair

    post = prefect_server.post
    schema = repair.parameters.model_dump_for_openapi()
    flow = post("flows/", name="pasted").json()["id"]
    made = post("deployments/", name="d", flow_id=flow, parameter_openapi_schema=schema).json()
    for key, status in ((PEM, 409), ("~/key.pem", 201)):
        form = {"settings": {"inputs": [TINY], "key": key}}
        answer = post(f"deployments/{made['id']}/create_flow_run", parameters=form)
        assert answer.status_code == status


def test_a_copy_of_such_a_run_asks_for_its_secret_again():
    with pytest.raises(ValidationError, match="type it again"):
        RepairSettings(inputs=["x"], verify=f"login {REMOVED}")


def test_a_schedule_takes_its_secret_by_name_only(tmp_path, monkeypatch):
    from spanmend.flows.serving import Timetable, deployments

    def served(**settings):
        inbox = Timetable(RepairInboxSettings(inputs=["x"], **settings), "", "UTC")
        return list(deployments(inbox, Timetable(CorpusSettings(inputs=["x"]), "", "UTC")))

    with pytest.raises(InputError, match="`verify` holds a secret"):
        served(verify=CHECK)
    by_name = {"verify": f"TOKEN='[secret:T]'; {is_really('$TOKEN', TOKEN)}", "secret": ["T"]}
    assert served(**by_name)
    monkeypatch.setenv("T", TOKEN)
    assert repair(tmp_path, shell_case("ls"), **by_name).ended == "already_passing"
