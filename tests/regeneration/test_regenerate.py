"""The policy is a scripted model, on a real sandbox."""

import json

import pytest
from pydantic import ValidationError

from spanmend.reports.paper_tables import read_paper_tables
from spanmend.settings.flows import RepairSettings, ReplaySettings
from spanmend.sql.database import open_database
from tests.helpers import cli, repair, run, shell_case
from tests.models.scripted import Answer, says, serving

# Step 2 destroys what the task needs, so only prefixes of 0 or 1 steps can recover.
STEPS = ("mkdir out", "rm data", "echo guess > out/copy", "ls")
CASE = {
    **shell_case(*STEPS, check="grep -qx s3cr3t out/copy", setup=["echo s3cr3t > data"]),
    "task": "copy",
}
COPY = "mkdir -p out; cp data out/copy && echo copied || echo impossible"


def copier(prompt):
    return Answer("DONE") if "copied" in prompt or "impossible" in prompt else says(COPY)


def regenerate(tmp_path, model, case=CASE, **settings):
    settings = {"suffix": "regenerate", "pick": "never", "check_runs": 1, **settings}
    return repair(tmp_path, case, **model.settings(), **settings)


def kept(trial):
    return [each.kept for each in trial.rollouts]


def test_it_keeps_the_longest_prefix_that_recovers(tmp_path):
    with serving(copy=copier) as model:
        result = regenerate(tmp_path, model)
    found = result.repair
    assert (found.start, found.length, found.certificate) == (2, 3, "recovered")
    assert [*map(str, found.replacement)] == [COPY]
    assert kept(result.regeneration.trials[0]) == [4, 3, 1, 2]
    assert result.finding_kind is None
    assert "It did not recover from any longer prefix" in result.finding
    shown = json.dumps(model.requests["copy"][4])
    assert "mkdir out" in shown
    assert not any(hidden in shown for hidden in ("rm data", "s3cr3t", "guess"))


def test_the_policy_s_word_is_no_verdict(tmp_path):
    with serving(copy=[Answer("DONE")]) as model:
        result = regenerate(tmp_path, model, step_budget=7)
    assert (result.ended, result.repair) == ("not_repaired", None)
    assert len(model.requests["copy"]) == 7


def test_one_budget_of_steps_covers_every_prefix_and_every_method_has_the_same(tmp_path):
    with serving(copy=[says("true")]) as model:
        result = regenerate(
            tmp_path, model, method="compare", samples=2, max_steps=2, step_budget=5, seed=1
        )
    trials = result.regeneration.trials
    assert [(each.method, kept(each)) for each in trials] == 2 * [
        ("keep", [3, 2, 1]),
        ("restart", [0, 0, 0]),
        ("continue", [4, 4, 4]),
    ]
    assert {tuple(each.steps for each in trial.rollouts) for trial in trials} == {(2, 2, 1)}
    seeds = [request["seed"] for request in model.requests["copy"]]
    assert len(set(seeds)) == len(seeds)


def test_one_budget_of_tokens_does_too_and_the_pick_is_paid_for(tmp_path):
    with serving(copy=[says("true")]) as model:
        model.decide = lambda request: Answer('{"pick": {"answer": "2", "confidence": 1}}')
        result = regenerate(
            tmp_path, model, method="compare", pick="auto", max_steps=1, token_budget=360
        )
    assert [(each.tokens, kept(each)) for each in result.regeneration.trials] == [
        (360, [1]),
        (360, [0, 0]),
        (360, [4, 4]),
    ]


def test_a_cap_of_the_case_is_no_failure_of_a_method(tmp_path):
    with serving(copy=[says("true")]) as model:
        result = regenerate(tmp_path, model, method="compare", max_tokens=200)
    assert (result.ended, result.regeneration.trials) == ("out_of_budget", ())


def test_only_the_router_s_choice_is_run(tmp_path):
    with serving(copy=copier) as model:
        model.decide = lambda request: Answer('{"pick": {"answer": "1", "confidence": 1}}')
        result = regenerate(tmp_path, model, method="route", pick="auto")
    assert [each.method for each in result.regeneration.trials] == ["restart"]
    assert (result.repair.start, result.regeneration.route.pick) == (1, 1)


def test_a_prefix_too_long_for_the_model_leaves_the_shorter_ones(tmp_path):
    def small(prompt):
        if len(model.requests["copy"][-1]["messages"]) > 6:
            return Answer("maximum context length exceeded", status=400)
        return copier(prompt)

    with serving(copy=small) as model:
        result = regenerate(tmp_path, model)
    assert result.repair.start == 2
    assert "2 of the longer prefixes went untried, unjudged" in result.finding


def test_a_prefix_that_is_too_long_is_sent_once_and_is_no_failure_of_the_method(tmp_path):
    def small(prompt):
        too_long = len(model.requests["copy"][-1]["messages"]) > 2
        return Answer("context length exceeded", status=400) if too_long else Answer("DONE")

    with serving(copy=small) as model:
        result = regenerate(tmp_path, model, method="compare", step_budget=5)
    assert [(each.recovered, kept(each)) for each in result.regeneration.trials] == [
        (None, [3, 2, 1]),
        (False, [0] * 5),
        (None, [4]),
    ]


@pytest.mark.parametrize(
    "replies",
    [[says("true"), Answer("upstream error", status=400)], [Answer("too large", status=400)]],
)
def test_an_endpoint_s_refusal_is_no_failure_to_recover(tmp_path, replies):
    with serving(copy=replies) as model:
        assert regenerate(tmp_path, model).ended == "error"


def test_a_prefix_that_got_only_the_end_of_the_budget_is_not_said_to_fail(tmp_path):
    with serving(copy=copier) as model:
        result = regenerate(tmp_path, model, step_budget=4)
    assert kept(result.regeneration.trials[0]) == [4, 3, 1, 2]
    assert "1 of the longer prefixes" in result.finding


def test_a_run_of_one_step_has_no_prefix_to_keep(tmp_path):
    with serving(copy=copier) as model:
        result = regenerate(tmp_path, model, {**CASE, "steps": CASE["steps"][:1]}, method="compare")
    assert [each.recovered for each in result.regeneration.trials] == [None, True, True]


def test_a_policy_that_added_nothing_gets_no_credit_in_the_finding(tmp_path):
    case = {**shell_case("touch a", "rm a", check="test -e a"), "task": "copy"}
    with serving(copy=[Answer("GIVE UP")]) as model:
        assert "passed already after step 1 of 2" in regenerate(tmp_path, model, case).finding


def test_a_success_that_does_not_repeat_is_no_recovery(tmp_path):
    def echoes(prompt):
        if "said" in prompt:
            return Answer("DONE")
        if "token-" in prompt:
            return says(f"echo {prompt[prompt.index('token-') :].split()[0]} > b; echo said")
        return says("echo token-$SRANDOM$SRANDOM | tee a")

    case = {**shell_case("true", check="cmp a b"), "task": "copy"}
    with serving(copy=echoes) as model:
        result = regenerate(tmp_path, model, case, step_budget=2)
    assert (result.ended, result.repair) == ("flaky_check", None)


def test_the_planner_needs_an_environment_that_has_one(tmp_path):
    result = repair(tmp_path, CASE, suffix="regenerate", policy="planner")
    assert (result.ended, "no planner" in result.reason) == ("excluded", True)


@pytest.mark.parametrize(
    "settings, problem",
    [
        ({"suffix": "regenerate"}, "no model is named"),
        ({"suffix": "regenerate", "model": "m", "proposer": "reference"}, "only the policy"),
        ({"samples": 3}, "--samples needs --suffix regenerate"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, problem):
    with pytest.raises(ValidationError, match=problem):
        RepairSettings(inputs=["x"], **settings)


@pytest.mark.slow
def test_a_comparison_is_tabled_sealed_and_repeatable_and_marks_no_span(tmp_path):
    outset = {**CASE, "id": "outset", "steps": CASE["steps"][1:]}
    settings = {"suffix": "regenerate", "method": "compare", "samples": 2, "token_budget": 720}
    with serving(copy=copier) as model:
        made = run(RepairSettings, tmp_path, CASE, outset, **model.settings(), **settings)
    with open_database(made) as database:
        tables = read_paper_tables(database, "repair")
        for view in ("repairs", "searched", "span_lengths", "span_shares", "findings", "picks"):
            assert database.rows(f"FROM {view}") == []
    counts = {
        next(iter(row.values())): (row["numerator"], row["denominator"])
        for name in ("rates", "method_recovery", "router_rates")
        for row in tables[name].rows
    }
    assert counts == {
        "replay holds": (0, 0),  # there was nothing to compare
        "recovered by a new suffix": (2, 2),
        **{"keep": (2, 4), "restart": (4, 4), "continue": (0, 4)},
        **{"router": (2, 4), "always repair": (2, 4), "always restart": (4, 4)},
        "hindsight": (4, 4),
    }
    assert [(row["better"], row["worse"]) for row in tables["method_tests"].rows] == [
        (1, 0),
        (0, 1),
    ]
    assert cli("verify", made.path, "--re-execute").returncode == 0
    assert cli("report", made.path, "--format", "latex").returncode == 0
    assert "nothing is shown minimal" in cli("show", made.path, "case", "--details").stdout
    again = made
    for _ in range(2):  # the second has no token counts to go by
        again = run(ReplaySettings, tmp_path, again.path)
        for then, now in zip(made.case_folders(), again.case_folders(), strict=True):
            assert now.result().drift == ()
            assert [each.rollouts for each in now.result().regeneration.trials] == [
                each.rollouts for each in then.result().regeneration.trials
            ]
