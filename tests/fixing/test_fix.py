"""`fix`, without Prefect: choosing the step, the two verdicts, the prompts and the caps."""

import pytest

from spanmend.errors import InputError, SpanmendError
from spanmend.runs.dry_run import plan_run
from spanmend.settings.flows import FixSettings
from tests.helpers import run, shell_case, write_cases
from tests.models.scripted import Answer, says, serving

OK, FAILS = {"action": "true", "exit_code": 0}, {"action": "false", "exit_code": 1}
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def case(*steps, id="t", **fields):
    return {**shell_case(*(steps or [FAILS]), id=id, **fields), "task": "t"}


def fix(tmp_path, case, **settings):
    return run(FixSettings, tmp_path, case, **settings).case_folders()[0].result()


def endings(made):
    return [folder.result().ended for folder in made.case_folders()]


@pytest.mark.parametrize(
    "steps, labels, at, step",
    [
        ([OK, FAILS, FAILS], [], 0, 2),
        ([OK, FAILS, FAILS], [3], 0, 3),
        ([OK, FAILS, FAILS], [3], 1, 1),
        (["true", "false", FAILS], [], 0, 2),
        ([SUBMIT, OK, FAILS], [1, 2], 0, 2),
        ([f"touch f && {SUBMIT}", OK], [1, 2], 0, 1),
        ([OK, "true"], [], 0, None),
        ([OK], [], 0, None),
        ([FAILS], [], 2, None),
    ],
)
def test_which_step_is_reproduced(tmp_path, steps, labels, at, step):
    result = fix(tmp_path, {**case(*steps), "labelled_steps": labels}, at=at)
    assert result.ended == ("reproduced" if step else "excluded")
    assert (result.fix and result.fix.step) == step


def test_the_step_itself_must_reproduce_however_many_others_do(tmp_path):
    result = fix(tmp_path, case(*[OK] * 20, {"action": "true", "exit_code": 1}), fix_command="true")
    assert (result.ended, result.fix.reproduced, result.flipped_at_attempt) == (
        "diverged",
        False,
        None,
    )


def test_without_a_check_the_later_steps_never_run(tmp_path):
    assert fix(tmp_path, case(OK, FAILS, *[OK] * 9)).steps_executed == 2


@pytest.mark.parametrize(
    "command, ended",
    [
        ("echo fine", "flipped"),
        ("echo 'KeyError: x' >&2", "not_repaired"),
        ("exit 3", "not_repaired"),
    ],
)
def test_a_flip_needs_exit_0_and_no_signature(tmp_path, command, ended):
    step = """python3 -c 'raise KeyError("x")' 2>&1 | tr -d "'"; false"""
    result = fix(tmp_path, case(step), fix_command=command)
    assert (result.ended, result.fix.signature, result.repair) == (ended, "KeyError: x", None)


def test_a_signature_that_does_not_come_back_is_noted(tmp_path):
    result = fix(tmp_path, case({**FAILS, "output": "fatal error: gone\n"}))
    assert (result.fix.reproduced, result.fix.signature_reproduced) == (True, False)


def test_the_check_alone_makes_a_repair(tmp_path):
    result = fix(tmp_path, case(check="test -e f"), fix_command="touch f; false")
    assert (result.ended, result.flipped_at_attempt) == ("repaired", None)
    assert (result.repair.proposer, result.repair.certificate) == ("user", "shortest_found")


def test_a_passing_case_costs_no_request(tmp_path):
    with serving() as model:
        assert fix(tmp_path, case(check="true"), **model.settings()).ended == "already_passing"
    assert not model.requests


@pytest.mark.parametrize("no_snapshots", [False, True])
def test_attempts_start_from_the_prefix_with_its_shell_and_processes(tmp_path, no_snapshots):
    steps = "export A=1; sleep 77 & echo $! > pid", FAILS
    spoil, look = says("kill $(<pid); export A=2; false"), says("kill -0 $(<pid) && [ $A = 1 ]")
    with serving(t=[spoil, look]) as model:
        settings = {"fix": "loop", "no_snapshots": no_snapshots, **model.settings()}
        assert fix(tmp_path, case(*steps, shell="persistent"), **settings).flipped_at_attempt == 2


def failing():
    """A script of commands that fail, and that all differ."""
    return [says(f"exit {code}") for code in range(1, 20)]


def test_one_shot_and_loop_send_the_same_first_request(tmp_path):
    with serving(t=failing()) as model:
        for mode in ({}, {"fix": "loop", "fix_attempts": 2}):
            fix(tmp_path, case(), temperature=0.5, seed=7, **mode, **model.settings())
    one_shot, first, second = model.requests["t"]
    assert one_shot == first != second
    assert (first["temperature"], first["seed"], second["seed"]) == (0.5, 7, 8)


def test_without_feedback_every_prompt_is_the_first(tmp_path):
    with serving(t=failing()) as model:
        fix(tmp_path, case(), fix="loop", no_feedback=True, **model.settings())
    assert model.requests["t"] == [model.requests["t"][0]] * 3
    assert set(model.requests["t"][0]) == {"model", "messages"}


def test_the_checks_output_is_shown_on_request_and_the_reference_never(tmp_path):
    checked = case(check="echo wanted 42; false", reference=["echo the-answer"])
    with serving(t=[says("true")]) as model:
        result = fix(tmp_path, checked, fix="loop", show_check_output=True, **model.settings())
    assert "wanted 42" in model.prompts("t")[1]
    assert "the-answer" not in str(model.requests)
    assert (result.shown.check_output, result.shown.suffix) == (True, False)


def test_the_prompt_holds_three_steps_each_side_with_clipped_outputs(tmp_path):
    steps = [f"echo step-{n}" for n in range(1, 10)]
    steps[4] = {"action": "false", "exit_code": 1, "output": "```{{ x }}" + "a" * 5000 + "z"}
    with serving(t=[says("true")]) as model:
        fix(tmp_path, case(*steps), at=5, **model.settings())
    (prompt,) = model.prompts("t")
    assert [n for n in range(1, 10) if f"step-{n}" in prompt] == [2, 3, 4, 6, 7, 8]
    assert "````\n```{{ x }}aaa" in prompt
    assert "a\n[3411 characters left out]\na" in prompt


def test_a_template_can_be_overridden(tmp_path):
    (own := tmp_path / "prompts").mkdir()
    (own / "request.jinja").write_bytes(
        b"\xef\xbb\xbfTask: {{ task }}\r\nMend {{ span[0].action }}\r\n"
    )
    with serving(t=[says("true")]) as model:
        fix(tmp_path, case(), prompts=str(own), **model.settings())
        assert model.prompts("t") == ["Task: t\nMend false"]
        (own / "request.jinja").write_text("\n{% if %}")
        with pytest.raises(InputError, match=r"request\.jinja, line 2"):
            fix(tmp_path, case(), prompts=str(own), **model.settings())


PRICES = {"input_price": 10_000, "output_price": 0}  # a dollar a request


@pytest.mark.parametrize(
    "cap, requests, ended",
    [
        ({"max_attempts": 2}, 4, ["out_of_budget"] * 2),
        ({"max_tokens": 121}, 4, ["out_of_budget"] * 2),
        ({"max_cost": 1, **PRICES}, 2, ["out_of_budget"] * 2),
        ({"max_seconds": 1e-9}, 0, ["out_of_budget"] * 2),
        ({"max_run_attempts": 4}, 4, ["not_repaired", "out_of_budget"]),
        ({"max_run_tokens": 480}, 4, ["not_repaired", "out_of_budget"]),
        ({"max_run_cost": 3, **PRICES}, 3, ["not_repaired", "out_of_budget"]),
        ({"max_run_seconds": 1e-9}, 0, ["out_of_budget"] * 2),
    ],
)
def test_caps(tmp_path, cap, requests, ended):
    with serving(t=failing()) as model:
        made = run(
            FixSettings, tmp_path, case(id="a"), case(id="b"), fix="loop", **cap, **model.settings()
        )
    assert (len(model.requests["t"]), endings(made)) == (requests, ended)
    assert "cap of" in made.case_folder("b").result().finding


@pytest.mark.slow
def test_a_time_cap_cuts_a_slow_request_off(tmp_path):
    with serving(t=[says("true", delay=60)]) as model:
        assert fix(tmp_path, case(), max_seconds=4, **model.settings()).ended == "out_of_budget"


@pytest.mark.slow
def test_workers_share_the_runs_cap_and_its_limit_on_concurrent_requests(tmp_path):
    cases = [case(id=f"c{n}") for n in range(4)]
    with serving(t=[says("false", delay=0.3)]) as model:
        shared = {"jobs": 2, "max_concurrent_requests": 1, "max_run_attempts": 10}
        shared["ask_again"] = 0
        run(FixSettings, tmp_path, *cases, fix="loop", **shared, **model.settings())
    assert (len(model.requests["t"]), model.most_at_once) == (10, 1)


def test_the_sample_is_seeded_and_ignores_the_order_of_the_input(tmp_path):
    def sample(seed, order):
        cases = write_cases(tmp_path, *(case(id=f"c{n}") for n in order))
        plan = plan_run(FixSettings(inputs=[str(cases)], model="m", max_fix_cases=3, seed=seed))
        return {id for id, intention in plan.cases if "1 attempt" in intention}

    assert sample(1, range(30)) == sample(1, reversed(range(30))) != sample(2, range(30))
    assert len(sample(1, range(30))) == 3
    made = run(
        FixSettings, tmp_path, case(id="a"), case(id="b"), fix_command="true", max_fix_cases=1
    )
    assert sorted(endings(made)) == ["flipped", "reproduced"]


def test_a_dry_run_says_what_would_be_done_and_why_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = write_cases(
        tmp_path, case(id="x"), case(OK, id="a1"), case(OK, FAILS, id="a2"), case(id="a3")
    )
    plan = plan_run(FixSettings(inputs=[str(cases)], model="m", fix="loop", filter="^a", limit=1))
    assert dict(plan.cases) == {
        "x": "left out by --filter",
        "a1": "excluded: no step failed and none is labelled; name one with --at",
        "a2": "reproduce step 2, then up to 3 attempts",
        "a3": "left out by --limit",
    }
    assert list(tmp_path.iterdir()) == [cases]


@pytest.mark.slow
def test_retry_after_is_obeyed_and_timeouts_and_garbage_are_tried_again(tmp_path):
    busy = Answer(status=429, headers={"Retry-After": "1.5"})
    with serving(
        t=[says("true", delay=30), Answer("<html>", raw=True), busy, says("true")]
    ) as model:
        assert fix(tmp_path, case(), request_timeout=1, **model.settings()).flipped_at_attempt == 1
    assert model.times["t"][3] - model.times["t"][2] >= 1.5


@pytest.mark.parametrize(
    "answer, words",
    [
        (Answer("{}", status=404), "no model 'scripted'"),
        (Answer('{"error": "Invalid model name"}', status=400), "no model 'scripted'"),
        (Answer('{"error": {"code": "insufficient_quota"}}', status=429), "no credit"),
    ],
)
def test_what_no_retry_can_mend_stops_the_run(tmp_path, answer, words):
    with serving(t=[answer]) as model, pytest.raises(SpanmendError, match=words):
        run(FixSettings, tmp_path, case(id="a"), case(id="b"), **model.settings())
    assert len(model.requests["t"]) == 1


def test_a_request_that_is_too_long_costs_only_its_case(tmp_path):
    too_long = Answer("This model's maximum context length is 8 tokens", status=400)
    with serving(t=[too_long, says("true", usage=None)]) as model:
        made = run(FixSettings, tmp_path, case(id="a"), case(id="b"), **model.settings())
    assert endings(made) == ["error", "flipped"]
