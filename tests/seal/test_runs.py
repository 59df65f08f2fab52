"""A sealed run, and all that might be done to it afterwards."""

import hashlib
import json
import shutil
import stat

import duckdb
import provetrail
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from spanmend.errors import InputError
from spanmend.flows.finish import finish
from spanmend.records.case_folder import RECORD
from spanmend.records.folder import RunFolder
from spanmend.records.seal import seal_case, seal_run
from spanmend.records.verification import Verification
from spanmend.reports.run_report import write_reports
from spanmend.runs.opening import open_run
from spanmend.seal.events import Event
from spanmend.seal.keys import from_pem, own_key_file, public_from_hex
from spanmend.seal.record import write_record
from spanmend.settings.flows import RepairSettings, ReplaySettings
from spanmend.settings.vault import Vault
from tests.helpers import cli, run, shell_case, write_cases
from tests.models.scripted import says, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    """Repairs by the reference, a donor and a model. Its inputs are gone, and it has been moved."""
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "start").mkdir()
    (folder / "start/f").write_text("1\n")
    (folder / "checks").mkdir()
    (folder / "checks/run.sh").write_text('[ "$(xargs < f)" = "1 2" ]')
    common = {"files": "start", "check": {"command": "sh /check/run.sh", "files": "checks"}}
    cases = (
        shell_case("echo 0 >> f", "ls", id="reference", reference=["echo 2 >> f"], **common),
        {**shell_case("echo 3 >> f", id="needy", **common), "task": "shared"},
        {**shell_case("echo 2 >>f", id="donor", outcome="passed", **common), "task": "shared"},
        {**shell_case("echo 4 >> f", id="model", **common), "task": "t"},
    )
    with serving(t=[says("echo 2 >> f")]) as model:
        options = {"proposer": "reference,donor,model", "min_span_length": 1, **model.settings()}
        modelled = run(RepairSettings, folder, cases[3], **options)
    made = run(RepairSettings, folder, *cases[:3], proposer="reference,donor")
    elsewhere = tmp_path_factory.mktemp("moved")
    runs = [
        RunFolder(each.path.rename(elsewhere / name))
        for name, each in (("a", made), ("b", modelled))
    ]
    shutil.rmtree(folder)
    return runs


@pytest.fixture
def copy(sealed, tmp_path):
    return RunFolder(shutil.copytree(sealed[0].path, tmp_path / "copy"))


def key_of(made):
    return made.public_key_file.read_text().strip()


def verified(made, key=None):
    found = Verification(key and public_from_hex(key))
    found.check_run(made)
    return found


def sign_again(made, key, change=lambda result: result):
    for folder in made.case_folders():
        seal_case(folder, change(folder.result()), key)
    write_reports(made)
    seal_run(made, key)


def test_a_moved_run_verifies_and_re_executes_with_no_model_and_no_inputs(sealed):
    for made, held in zip(
        sealed, ("2 cases passed again, and 2 exact", "1 case passed again"), strict=True
    ):
        ran = cli("verify", made.path, "--re-execute", "--public-key", key_of(made))
        assert (ran.returncode, ran.stderr) == (0, ""), ran.stdout
        for words in (
            "intact",
            "signer        pinned",
            "grounded",
            held,
            "unpinned: cases with no",
        ):
            assert words in ran.stdout


def test_one_record_verifies_alone_and_its_signer_is_named(sealed):
    ran = cli("verify", sealed[0].case_folder("donor").path / RECORD)
    assert ran.returncode == 0
    assert ("your own key" in ran.stdout, "not asserted" in ran.stdout) == (True, True)


def test_provetrails_own_verifier_accepts_our_records(sealed):
    records = [(made, path) for made in sealed for path in made.path.rglob(RECORD)]
    assert len(records) == 6
    for made, path in records:
        assert provetrail.verify_run(path.read_bytes(), bytes.fromhex(key_of(made))).events


@pytest.mark.parametrize("size", range(1, 20))
def test_and_agrees_on_the_root_of_a_tree_of_any_shape(size):
    key = Ed25519PrivateKey.generate()
    record = write_record([Event(seq=n + 1, actor="system") for n in range(size)], "test", key)
    assert len(provetrail.verify_run(record, key.public_key().public_bytes_raw()).events) == size


def test_the_events_tell_what_ran_and_bind_the_success_to_its_confirmation(sealed):
    folder = sealed[1].case_folder("model")
    events = Verification(None).check_record(folder.path / RECORD).events

    def payloads(type):
        return [event.payload for event in events if event.type == type]

    (outcome,) = payloads("outcome.recorded")
    (check,) = (each for each in payloads("check.recorded") if each["check"] == outcome["check"])
    assert (outcome["result"], check["stage"], check["exit_code"]) == ("success", "confirmation", 0)
    assert (check["command"], len(check["state_sha256"])) == ("sh /check/run.sh", 64)
    assert check["output_sha256"] == hashlib.sha256(b"").hexdigest()
    stages = [each["stage"] for each in payloads("check.recorded")]
    assert 3 <= stages.count("replay") <= 20 and stages[-3:] == ["confirmation"] * 3
    request = hashlib.sha256(folder.requests_file.read_bytes()).hexdigest()
    assert payloads("model.requested") == [{"request": 1, "sha256": request}]
    assert len(payloads("dispatch.end")) == 1 + folder.result().search.attempts
    assert payloads("record.opened")[0]["provetrail"] == "0.1.0-draft"


@settings(max_examples=1500)
@given(data=st.data())
def test_changing_any_byte_of_any_sealed_file_is_rejected_by_name(sealed, data):
    made = data.draw(st.sampled_from(sealed))
    files = [p for p in sorted(made.path.rglob("*")) if p.is_file() and p not in made.derived_files]
    path = data.draw(st.sampled_from(files))
    original = path.read_bytes()
    changed = bytearray(original or b"\0")
    # By its share of the length, and from the end too, where a record has its signature.
    from_end = data.draw(st.integers(1, 300)) if data.draw(st.booleans()) else 0
    place = -min(from_end, len(changed)) or len(changed) * data.draw(st.integers(0, 9999)) // 10_000
    changed[place] ^= data.draw(st.integers(1, 255))
    try:
        path.write_bytes(changed)
        assert any(str(path) in fault for fault in verified(made).integrity)
    finally:
        path.write_bytes(original)


def test_every_single_byte_of_a_runs_record_matters(copy):
    original = (path := copy.path / RECORD).read_bytes()
    for place in range(len(original)):
        path.write_bytes(original[:place] + bytes([original[place] ^ 0x20]) + original[place + 1 :])
        assert verified(copy).integrity, place


@settings(max_examples=40)
@given(
    change=st.sampled_from(["remove", "add", "swap", "replace", "remove a file", "add a file"]),
    ids=st.permutations(["reference", "needy", "donor"]),
)
def test_removing_adding_or_swapping_a_case_is_rejected(sealed, tmp_path_factory, change, ids):
    made = RunFolder(shutil.copytree(sealed[0].path, tmp_path_factory.mktemp("changed") / "run"))
    one, other = (made.case_folder(id).path for id in ids[:2])
    foreign = sealed[1].case_folder("model").path  # well sealed, by the same key
    if change == "add":
        one = shutil.copytree(foreign, one.with_name("model"))
    elif change == "swap":
        aside = one.rename(one.with_name("aside"))
        other.rename(one)
        aside.rename(other)
    elif change == "remove a file":
        (one / "trace.jsonl").unlink()
    elif change == "add a file":
        (one / "note").touch()
    else:
        shutil.rmtree(one)
        if change == "replace":
            shutil.copytree(foreign, one)
    assert any(str(one) in fault for fault in verified(made, key_of(made)).integrity)


def test_a_run_signed_again_with_another_key_is_ok_only_if_it_is_pinned_or_re_executes(copy):
    original = key_of(copy)
    sign_again(copy, Ed25519PrivateKey.generate())
    ran = cli("verify", copy.path, "--json")
    assert (ran.returncode, json.loads(ran.stdout)["ok"]) == (1, False)
    assert cli("verify", copy.path, "--public-key", key_of(copy)).returncode == 0
    assert cli("verify", copy.path, "--re-execute").returncode == 0
    ran = cli("verify", copy.path, "--public-key", original)
    assert (ran.returncode, f"not by {original}" in ran.stdout) == (1, True)


@pytest.mark.parametrize(
    "forged, words",
    [
        ({"replacement": ()}, "the repair fails"),
        ({"length": 2}, "not minimal: length 1 from step 1"),
    ],
)
def test_only_re_execution_exposes_a_signed_lie(copy, forged, words):
    def forge(result):
        if result.id != "reference":
            return result
        return result.model_copy(update={"repair": result.repair.model_copy(update=forged)})

    sign_again(copy, Ed25519PrivateKey.generate(), forge)
    ran = cli("verify", copy.path, "--re-execute")
    assert (ran.returncode, "intact" in ran.stdout, words in ran.stdout) == (1, True, True)


@pytest.mark.parametrize(
    "statement",
    [
        None,
        "UPDATE cases SET length = 0",
        "CREATE OR REPLACE VIEW rates AS SELECT 1 AS share",
        "CREATE MACRO len(x) AS 1",
    ],
)
def test_a_database_is_judged_by_its_content(copy, statement):
    write_reports(copy)
    with duckdb.connect(copy.database) as connection:
        connection.execute(statement or "CREATE TABLE t (x INT); DROP TABLE t")
    assert verified(copy).rebuilt == [copy.database]
    ran = cli("verify", copy.path)
    assert (ran.returncode, "results.duckdb: it disagrees" in ran.stdout) == (
        (1, True) if statement else (0, False)
    )


def test_a_log_that_would_change_the_database_is_noticed_and_not_thrown_away(copy):
    with duckdb.connect(copy.database) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown; UPDATE cases SET length = 9")
    assert any("results.duckdb.wal" in fault for fault in verified(copy).integrity)
    with pytest.raises(InputError, match=r"results\.duckdb\.wal"):
        write_reports(copy)
    assert copy.database_log.exists()


def test_an_edited_report_is_noticed(copy):
    report = copy.path / "report.md"
    report.write_text(report.read_text().replace("| repaired | 2 |", "| repaired | 3 |"))
    ran = cli("verify", copy.path)
    assert (ran.returncode, "report.md: it disagrees" in ran.stdout) == (1, True)


def test_ones_own_key_is_made_once_for_ones_own_eyes(sealed):
    assert stat.S_IMODE(own_key_file().stat().st_mode) == 0o600
    public = from_pem(own_key_file().read_bytes(), "").public_key().public_bytes_raw().hex()
    assert [key_of(made) for made in sealed] == [public] * 2


def test_a_failure_to_seal_fails_the_run(tmp_path):
    shutil.copy(own_key_file(), key := tmp_path / "key.pem")
    cases = write_cases(tmp_path, shell_case("ls"))
    settings = ReplaySettings(inputs=str(cases), out=str(tmp_path / "run"), key=str(key))
    with open_run(settings, Vault()) as batch:
        key.unlink()
        with pytest.raises(InputError, match="signing key"):
            finish(batch, Vault())
    assert cli("verify", tmp_path / "run").returncode == 1
