import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest

from spanmend.errors import InputError
from spanmend.models.exchange import read_exchanges
from spanmend.records.folder import RunFolder
from spanmend.records.verification import Verification
from spanmend.runs.opening import open_run
from spanmend.seal.keys import Ed25519PrivateKey, to_pem
from spanmend.settings.flows import FixSettings, RepairSettings, ReplaySettings
from spanmend.settings.vault import Vault
from tests.helpers import ROOT, SPANMEND, cli, eventually, run, shell_case, write_cases
from tests.models.scripted import Answer, says, serving
from tests.runs.batches import case, contents, outcome, second_time_lucky, sent, write_questions


def verifies(made):
    (found := Verification(None)).check_run(made)
    return not (found.integrity or found.signer or found.governance or found.ground_truth)


@pytest.mark.slow
def test_a_batch_killed_at_many_points_ends_as_if_it_never_was(tmp_path):
    cases = write_cases(tmp_path, case("a"), case("b"), case("c", excluded="why not"))
    questions = write_questions(tmp_path / "q.json", odd={"type": "bool", "criteria": "Odd?"})
    with serving(a=second_time_lucky, b=second_time_lucky) as model:
        model.decide = lambda request: Answer('{"odd": true, "pick": 2}')
        given = {"inputs": str(cases), "base_url": model.url, "questions": questions}
        given |= {"jobs": 1, "check_runs": 1, "proposer": "model", "min_span_length": 1}
        command = ["-m", "tests.runs.kill_and_resume", tmp_path, "6", json.dumps(given)]
        env = {**os.environ, "TMPDIR": str(tmp_path)}
        kills = json.loads(subprocess.check_output([sys.executable, *command], cwd=ROOT, env=env))
    every = [*model.requests["a"], *model.requests["b"], *model.questions]
    requests = Counter(request["model"] for request in every)
    whole = RunFolder(tmp_path / "whole")
    assert whole.manifest().totals.ended == {"repaired": 2, "excluded": 1}
    assert (min(kills.values()) > 0, sum(kills.values()) > 10) == (True, True)
    for name, times in kills.items():
        made = RunFolder(tmp_path / name)
        assert (outcome(made), verifies(made)) == (outcome(whole), True)
        assert made.manifest().totals.requests == requests["whole"]
        assert requests[name] <= requests["whole"] + times  # one is in flight at a time
        assert not list(made.path.rglob(".*"))


@pytest.mark.slow
@pytest.mark.parametrize("mode", [["--no-prefect"], []], ids=["plain", "prefect"])
def test_workers_killed_in_a_request_are_resumed_by_the_same_command(tmp_path, mode):
    cases = write_cases(tmp_path, *map(case, "ab"))
    script = [says("echo no > f"), says("never read", delay=20), says("echo ok > f")]
    with serving(a=script, b=script) as model:
        flags = ["--fix", "loop", "--model", "m", "--base-url", model.url, "--jobs", "2", *mode]
        command = ["fix", cases, "--out", tmp_path / "run", *flags]
        with subprocess.Popen([SPANMEND, *command]) as process:
            try:
                eventually(lambda: sent(model) == 4)
                second = cli(*command)
            finally:
                process.send_signal(signal.SIGKILL)
        assert (second.returncode, "another process is writing" in second.stderr) == (2, True)
        assert (cli(*command).returncode, sent(model)) == (0, 6)
    made = RunFolder(tmp_path / "run")
    assert (made.manifest().totals.ended, verifies(made)) == ({"repaired": 2}, True)


FULL_DISK = """
mount -t tmpfs -o size=16M tmpfs "$1"; out=$1/run; shift
for room in 0 40 600; do
    rm -f "$out.ballast"; head -c 16M /dev/zero > "$out.ballast" 2>/dev/null
    truncate -s -"$room"K "$out.ballast"
    "$@" --out "$out" 2>&1 >/dev/null | tail -1; echo "exit ${PIPESTATUS[0]}"
done
rm "$out.ballast"; "$@" --out "$out" >/dev/null && cp -r "$out" ./run
"""


@pytest.mark.slow
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, jobs):
    (tmp_path / "disk").mkdir()
    wordy = [shell_case("seq 4000", "touch bad", id=id, check="test ! -e bad") for id in "abc"]
    command = [SPANMEND, "repair", write_cases(tmp_path, *wordy), "--no-prefect", "--jobs", jobs]
    shell = ["unshare", "-Urm", "bash", "-c", FULL_DISK, "bash", tmp_path / "disk", *command]
    said = subprocess.run(shell, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert (said.count("the disk is full"), said.count("exit 2")) == (3, 3), said
    made = RunFolder(tmp_path / "run")
    assert (made.manifest().totals.ended, verifies(made)) == ({"repaired": 3}, True)


@pytest.fixture
def again(tmp_path):
    return lambda kind, *cases, **more: run(
        kind, tmp_path, *cases, out=str(tmp_path / "out"), **more
    )


def test_only_what_failed_is_asked_again_even_at_a_new_address(again):
    settings = {"fix": "loop", "request_retries": 0, "input_price": 1, "output_price": 2}
    with serving(a=second_time_lucky, b=[says("echo no > f"), Answer(status=500)]) as model:
        made = again(FixSettings, case("a"), case("b"), **settings, **model.settings())
    failure = made.case_folder("b").result().exception
    assert (failure.type, "in ask" in failure.traceback) == ("ModelFailure", True)
    totals, kept = made.manifest().totals, contents(made.case_folder("a").path)
    assert (totals.errored_cases, totals.requests, totals.failed_requests) == (1, 4, 1)
    with serving(b=second_time_lucky) as model:
        again(FixSettings, case("a"), case("b"), **settings, **model.settings(), jobs=0)
    totals = made.manifest().totals
    assert (sent(model), totals.ended, verifies(made)) == (1, {"repaired": 2}, True)
    assert (totals.requests, totals.input_tokens, totals.cost) == (5, 400, pytest.approx(560e-6))
    assert contents(made.case_folder("a").path) == kept


def test_a_finished_run_is_left_as_it_is_whatever_the_paths_and_key_order(tmp_path, again):
    (tmp_path / "start").mkdir()
    (tmp_path / "start/f").write_text("x")
    made = again(ReplaySettings, shell_case("ls", files="start", env={"A": "1", "B": "2"}))
    before = contents(made.path)
    shutil.copytree(tmp_path / "start", tmp_path / "moved", copy_function=shutil.copy)
    again(ReplaySettings, shell_case("ls", env={"B": "2", "A": "1"}, files="moved"), jobs=2)
    assert contents(made.path) == before


@pytest.mark.parametrize(
    "kind, step, settings, words",
    [
        (RepairSettings, "ls", {}, "a run of replay, not of repair"),
        (ReplaySettings, "ls", {"strict": True}, "strict was False, and is True"),
        (ReplaySettings, "pwd", {}, "the case case differs in steps"),
        (ReplaySettings, "ls", {"key": "other.pem"}, "one signer"),
    ],
)
def test_what_differs_is_named_and_nothing_changes(
    tmp_path, monkeypatch, again, kind, step, settings, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.pem").write_bytes(to_pem(Ed25519PrivateKey.generate()))
    before = contents(again(ReplaySettings, shell_case("ls")).path)
    with pytest.raises(InputError, match=words):
        again(kind, shell_case(step), shell_case("ls", id="new"), **settings)
    assert contents(tmp_path / "out") == before


def test_a_changed_prompt_is_named(tmp_path, again):
    (tmp_path / "system.jinja").write_text("Other words.")
    with serving(a=[says("true")]) as model:
        again(FixSettings, case("a"), **model.settings())
        with pytest.raises(InputError, match=r"the prompt system\.jinja differs"):
            again(FixSettings, case("a"), **model.settings(), prompts=str(tmp_path))


def test_new_cases_join_and_old_ones_keep_their_donors_and_places(again):
    def attempt(id, step):
        return {**shell_case(step, id=id, check="test -e f"), "task": "t"}

    settings = {"proposer": "donor", "limit": 3}
    made = again(RepairSettings, attempt("early", "ls"), **settings)
    (made.case_folder("early").path / "record.cbor").unlink()
    later = [attempt("good", "touch f"), attempt("late", "pwd"), attempt("extra", "pwd")]
    again(RepairSettings, *later, **settings)
    endings = [folder.result().ended for folder in made.case_folders()]
    assert endings == ["not_repaired", "already_passing", "repaired"]
    assert made.manifest().left_out == {"limit": 1}
    assert verifies(made)


@pytest.mark.parametrize("file", ["result.json", "case.json", "trace.jsonl", "record.cbor"])
def test_a_case_whose_seal_does_not_verify_runs_again_only_once_the_file_is_gone(again, file):
    made = again(ReplaySettings, shell_case({"action": "false", "exit_code": 0}))
    path = made.case_folder("case").path / file
    path.write_bytes(
        path.read_bytes().replace(b"diverged", b"reproduced").replace(b"fal", b"") + b" "
    )
    changed = path.read_bytes()
    with pytest.raises(InputError, match=f"{path}: it has changed"):
        again(ReplaySettings, shell_case({"action": "false", "exit_code": 0}))
    assert path.read_bytes() == changed
    path.unlink()
    again(ReplaySettings, shell_case({"action": "false", "exit_code": 0}))
    assert (made.manifest().totals.ended, verifies(made)) == ({"diverged": 1}, True)


def test_the_runs_caps_count_what_was_spent_before(again):
    settings = {"fix": "loop", "max_run_tokens": 240}
    with serving(a=second_time_lucky, b=second_time_lucky) as model:
        again(FixSettings, case("a"), **settings, **model.settings())
        made = again(FixSettings, case("b"), **settings, **model.settings())
    assert (made.case_folder("b").result().ended, sent(model)) == ("out_of_budget", 2)


def test_a_request_that_was_cut_short_is_dropped(again):
    with serving(a=second_time_lucky) as model:
        made = again(FixSettings, case("a"), fix="loop", **model.settings())
        log = made.case_folder("a").requests_file
        log.write_bytes(log.read_bytes()[:-30])
        (log.parent / "record.cbor").unlink()
        again(FixSettings, case("a"), fix="loop", **model.settings())
    assert [each.key for each in read_exchanges(log)] == ["fix 2+1 try 1", "fix 2+1 try 2"]
    assert (sent(model), log.read_text().count("\n")) == (3, 2)


def test_a_run_has_one_writer(tmp_path):
    settings = ReplaySettings(
        inputs=str(write_cases(tmp_path, shell_case())), out=str(tmp_path / "r")
    )
    with open_run(settings, Vault()), pytest.raises(InputError, match="another process"):
        open_run(settings, Vault()).__enter__()
    assert (tmp_path / "r/run.json").exists()
