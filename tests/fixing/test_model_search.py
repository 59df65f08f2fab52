"""`repair` with a scripted model."""

import json
from itertools import count

import pytest

from spanmend.execution.memo import Cursor
from spanmend.fixing.suspects import likeliest_spans
from spanmend.proposers.protocol import Span
from tests.environments.tau2_runs import call, move_to, tau2_case
from tests.helpers import repair, shell_case
from tests.models.scripted import says, serving

STEPS = "echo 1 >> f", "echo 0 >> f", "ls", "echo 3 >> f", "ls"


def case(*steps, **fields):
    return {
        **shell_case(*(steps or STEPS), check='[ "$(xargs < f)" = "1 2 3" ]', **fields),
        "task": "t",
    }


def outline(found):
    return (
        found.start,
        found.length,
        *map(str, found.replacement),
        found.proposer,
        found.certificate,
    )


def rewrites_the_window(prompt):
    return says("echo 1 >> f\necho 2 >> f\necho 3 >> f" if "steps 1 to 4" in prompt else "false")


@pytest.mark.parametrize("no_snapshots", [False, True])
@pytest.mark.slow
def test_the_first_repair_found_is_shrunk_with_no_further_request(tmp_path, no_snapshots):
    with serving(t=rewrites_the_window) as model:
        settings = {"fix_attempts": 2, "ask_again": 0, **model.settings()}
        result = repair(tmp_path, case(), no_snapshots=no_snapshots, **settings)
    assert outline(result.repair) == (2, 1, "echo 2 >> f", "model", "shortest_found")
    places = ["instead of step 4"] * 2 + ["at the end"] * 2 + ["instead of steps 1 to 4"]
    assert all(place in prompt for place, prompt in zip(places, model.prompts("t"), strict=True))
    assert ["Failed attempt" in prompt for prompt in model.prompts("t")] == [False, True] * 2 + [
        False
    ]


def test_a_cap_reached_while_shrinking_keeps_the_models_repair(tmp_path):
    with serving(t=rewrites_the_window) as model:
        settings = {"proposer": "model", "fix_attempts": 1, "max_attempts": 4, **model.settings()}
        result = repair(tmp_path, case(), **settings)
    assert (result.ended, result.repair.length, result.search.attempts) == ("repaired", 4, 4)


def test_a_model_that_finds_nothing_proves_nothing(tmp_path):
    with serving(t=[says("true")]) as model:
        result = repair(tmp_path, case(), fix_attempts=1, max_model_spans=2, **model.settings())
    assert (result.ended, result.search.exhaustive, len(model.requests["t"])) == (
        "not_repaired",
        False,
        2,
    )


def test_the_model_is_asked_only_for_something_shorter_than_the_others_found(tmp_path):
    with serving(t=[says("true")]) as model:
        insertion = repair(
            tmp_path, case("echo 1 2 >> f", reference=["echo 3 >> f"]), **model.settings()
        )
        assert (insertion.repair.certificate, model.requests) == ("exact", {})
        deletion = repair(
            tmp_path, case("echo 1 2 3 >> f", "rm f"), fix_attempts=1, **model.settings()
        )
    assert outline(deletion.repair) == (2, 1, "delete", "shortest_found")
    assert ["to add" in prompt for prompt in model.prompts("t")] == [True] * 3


@pytest.mark.parametrize(
    "steps, least, most", [(0, 0, 4), (3, 0, 4), (6, 2, 3), (5, 0, 0), (2, 3, 4)]
)
def test_the_ranking_holds_every_allowed_span_once(steps, least, most):
    spans = likeliest_spans(range(1, steps, 2), steps, range(least, most + 1))
    allowed = {Span(s, n) for n in range(least, most + 1) for s in range(1, steps - n + 2)}
    assert (set(spans), len(spans)) == (allowed, len(allowed))


@pytest.mark.tau2
def test_in_tau2_a_replacement_is_tool_calls(tmp_path):
    look = call("get_user_details", user_id="noah_brown_6181")
    failed = {**tau2_case("retail", [look, move_to("Bend"), look], [move_to("Salem")]), "task": "t"}
    replies = [call("modify_user_address", user_id="nobody")], [look, move_to("Salem")]
    with serving(t=[says(json.dumps(calls), "json") for calls in replies]) as model:
        result = repair(tmp_path, failed, proposer="model", **model.settings())
    assert (result.repair.length, result.repair.tied_starts) == (0, (3, 4))
    assert [action.arguments["city"] for action in result.repair.replacement] == ["Salem"]
    first, second = model.requests["t"]
    assert '"name": "modify_user_address"' in first["messages"][0]["content"]
    assert "instead of step 2" in first["messages"][1]["content"]
    assert "Salem" not in str(first)
    assert "missing 6 required" in second["messages"][1]["content"]


def test_a_second_search_keeps_the_models_repair_and_asks_nothing(tmp_path, monkeypatch):
    """Snapshots lie as the repair is shrunk."""
    judge, since_the_request = Cursor.judge, count(1)

    def lying(cursor):
        lies = model.requests["t"] and next(since_the_request) == 2
        return judge(cursor).model_copy(update={"passed": True} if lies else {})

    monkeypatch.setattr(Cursor, "judge", lying)
    failed = shell_case("touch f", "touch h", "touch bad", check="test -e g -a ! -e bad")
    with serving(t=[says("touch g"), says("false")]) as model:
        result = repair(tmp_path, {**failed, "task": "t"}, check_runs=1, **model.settings())
    assert (result.ended, result.snapshots_misled, len(model.requests["t"])) == (
        "repaired",
        True,
        1,
    )
