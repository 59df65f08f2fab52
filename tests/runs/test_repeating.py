"""`replay RUN`, `--fork` and `--state-from`."""

import json
import shutil
from pathlib import Path

import pytest

from spanmend.errors import InputError
from spanmend.fixing import prompts
from spanmend.flows.plain import run_plainly
from spanmend.models.exchange import read_exchanges
from spanmend.records.folder import RunFolder
from spanmend.records.trace import Decided, read_trace
from spanmend.seal.keys import Ed25519PrivateKey, to_pem
from spanmend.settings.flows import FixSettings, RepairSettings, ReplaySettings, RunSettings
from tests.helpers import cli, run, shell_case
from tests.models.scripted import Answer, says, serving
from tests.runs.batches import case, outcome, second_time_lucky, sent, write_questions

LOOP = {"fix": "loop", "ask_again": 0, "request_retries": 0, "check_runs": 1}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its endpoint is gone."""
    scripts = {
        "lucky": second_time_lucky,
        "stuck": [Answer("no block"), says("false")],
        "cut": [says("false"), Answer(status=500)],
    }
    with serving(**scripts) as model:
        folder = tmp_path_factory.mktemp("original")
        return run(FixSettings, folder, *map(case, scripts), **LOOP, **model.settings())


@pytest.mark.slow
def test_a_run_repeats_with_no_endpoint_and_other_prompts(tmp_path, original, monkeypatch):
    shutil.copytree(prompts._BUILT_IN, reworded := tmp_path / "prompts")
    (reworded / "request.jinja").write_text("Quite other words.")
    monkeypatch.setattr(prompts, "_BUILT_IN", reworded)
    made = run(ReplaySettings, tmp_path, original.path)
    assert original.manifest().totals.ended == {"repaired": 1, "not_repaired": 1, "error": 1}
    assert outcome(made) == outcome(original)
    assert [folder.result().drift for folder in made.case_folders()] == [(), (), ()]
    totals, lucky = made.manifest().totals, made.case_folder("lucky")
    assert (totals.requests, totals.repeated_decisions, totals.input_tokens) == (0, 6, 0)
    assert [e.repeated for e in read_trace(lucky.trace_file) if isinstance(e, Decided)] == [
        True
    ] * 2
    assert outcome(run(ReplaySettings, tmp_path, made.path)) == outcome(original)


def test_one_case_becomes_a_run_of_its_own(tmp_path, original):
    ran = cli("replay", original.path, "--case", "luc", "--out", tmp_path / "one", "--no-prefect")
    assert (ran.returncode, "Repeated 2 decisions, and sent 0" in ran.stdout) == (0, True)
    assert outcome(RunFolder(tmp_path / "one")) == {"lucky": outcome(original)["lucky"]}
    assert cli("verify", tmp_path / "one", "--re-execute").returncode == 0


def test_an_extracted_case_keeps_its_donors(tmp_path):
    cases = [
        {**shell_case(step, id=step[:2], check="test -e f"), "task": "t"}
        for step in ("ls", "touch f")
    ]
    made = run(RepairSettings, tmp_path, *cases, proposer="donor")
    (folder,) = run(ReplaySettings, tmp_path, made.path, case="ls").case_folders()
    assert folder.result().repair.proposer == "donor"


@pytest.mark.parametrize("fork, requests", [(0, 1), (2, 1)])
def test_a_fork_repeats_some_decisions_and_goes_on(tmp_path, original, fork, requests):
    with serving(stuck=[says("echo ok > f")]) as model:
        made = run(
            ReplaySettings, tmp_path, original.path, case="stuck", fork=fork, base_url=model.url
        )
    (folder,) = made.case_folders()
    assert (folder.result().ended, sent(model)) == ("repaired", requests)
    assert [each.repeated for each in read_exchanges(folder.requests_file)] == [True] * fork + [
        False
    ]


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"case": "cut", "fork": 2}, "beyond the record: cut holds 1"),
        ({"fork": 4}, "no case holds more than 3"),
        ({"case": "absent"}, "has no case"),
        ({"fork": 1, "key": "other.pem"}, "not sealed with your key"),
    ],
)
def test_what_cannot_be_repeated_is_refused(tmp_path, monkeypatch, original, settings, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.pem").write_bytes(to_pem(Ed25519PrivateKey.generate()))
    with pytest.raises(InputError, match=words):
        run(ReplaySettings, tmp_path, original.path, **settings)
    assert not list(tmp_path.glob("run-*"))


def test_a_record_that_was_changed_is_not_repeated(tmp_path, original):
    log = shutil.copytree(original.path, tmp_path / "copy") / "cases/stuck/requests.jsonl"
    log.write_text(log.read_text().replace("false", "echo ok > f"))
    with pytest.raises(InputError, match="has changed since"):
        run(ReplaySettings, tmp_path, tmp_path / "copy")


def test_drift_is_reported_and_a_strangers_run_gets_no_grants(tmp_path):
    (shown := tmp_path / "shown").mkdir()
    (shown / "answer").write_text("ok\n")
    with serving(a=[says(f"cat {shown}/answer > f")]) as model:
        made = run(FixSettings, tmp_path, case("a"), **LOOP, **model.settings(), mount=str(shown))
    assert run(ReplaySettings, tmp_path, made.path).case_folder("a").result().drift == ()
    (key := tmp_path / "other.pem").write_bytes(to_pem(Ed25519PrivateKey.generate()))
    result = run(ReplaySettings, tmp_path, made.path, key=str(key)).case_folder("a").result()
    assert (result.ended, "`fix 2+1 try 2`" in result.reason) == ("diverged", True)
    assert result.drift == (
        "it ended diverged, and the original repaired",
        "attempt 1 failed, and the original's repaired",
    )


@pytest.mark.parametrize("cap", [{"max_seconds": 3}, {"max_run_tokens": 120}, {"max_attempts": 1}])
@pytest.mark.slow
def test_a_cap_stops_a_replay_where_it_stopped_the_original(tmp_path, cap):
    slow = says("echo ok > f", delay=4 if "max_seconds" in cap else 0)
    with serving(a=[says("false"), slow]) as model:
        made = run(FixSettings, tmp_path, case("a"), **LOOP, **cap, **model.settings())
    assert made.manifest().totals.ended == {"out_of_budget": 1}
    assert outcome(run(ReplaySettings, tmp_path, made.path)) == outcome(made)


def test_a_refused_key_stops_a_replay_at_the_same_place(tmp_path):
    with serving(a=[Answer(status=401)]) as model, pytest.raises(Exception, match="refused"):
        run(FixSettings, tmp_path, case("a"), case("b"), **model.settings())
    made = RunFolder(tmp_path / "run-0")
    assert outcome(run(ReplaySettings, tmp_path, made.path)) == outcome(made)


def test_an_agents_run_repeats(tmp_path):
    with serving(goal=[says("touch f"), Answer("DONE")]) as model:
        settings = RunSettings(
            goal="goal", verify="test -e f", out=str(tmp_path / "a"), **model.settings()
        )
        made = RunFolder(Path(run_plainly(settings)))
    again = run(ReplaySettings, tmp_path, made.path)
    assert (again.manifest().totals.ended, outcome(again)) == ({"succeeded": 1}, outcome(made))


@pytest.mark.slow
def test_new_questions_cost_only_their_own_requests(tmp_path):
    first = {"odd": {"type": "bool", "criteria": "Odd?"}}
    both = {**first, "bad": {"type": "score", "criteria": "How bad?"}}
    cases = case("a"), case("b")
    with serving(a=second_time_lucky, b=[Answer(status=500)]) as model:
        model.decide = lambda request: Answer(json.dumps({"odd": True, "bad": 4, "pick": 2}))
        settings = {**model.settings(), "request_retries": 0, "check_runs": 1}
        questions = write_questions(tmp_path / "first.json", **first)
        made = run(RepairSettings, tmp_path, *cases, **settings, questions=questions)
        questions = write_questions(tmp_path / "both.json", **both)
        before = sent(model)
        reused = {**settings, "state_from": str(made.path)}
        for again in (
            run(RepairSettings, tmp_path, *cases, **reused, questions=questions),
            run(ReplaySettings, tmp_path, made.path, questions=questions),
        ):
            assert again.manifest().totals.ended == {"repaired": 1, "error": 1}
            answers = again.case_folder("b").result().answers
            assert {id: each.value for id, each in answers.items()} == {
                "pick": "2",
                "odd": True,
                "bad": 4,
            }
    assert sent(model) == before + 4
    assert not any("Odd?" in each["messages"][0]["content"] for each in model.questions[-4:])


def test_no_decision_is_reused_for_a_case_that_has_changed(tmp_path, original):
    with serving(lucky=[says("echo ok > f")]) as model:
        changed = case("lucky", outcome="failed")
        run(
            FixSettings,
            tmp_path,
            changed,
            **LOOP,
            **model.settings(),
            state_from=str(original.path),
        )
    assert sent(model) == 1
