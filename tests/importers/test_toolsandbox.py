import json

import pytest

from spanmend.cases.actions import ToolCall
from spanmend.environments.toolsandbox.spec import Draw
from spanmend.importers.benchmarks.toolsandbox_clock import Trace, timezone_of
from tests.importers.reading import read, read_path

CONSOLE = "EXECUTION_ENVIRONMENT"
NOW = 1_720_000_000.5
PROMPT = "Don't make assumptions about what values to plug into functions. Ask."


def message(sender, recipient, content, **more):
    return {"sender": sender, "recipient": recipient, "content": content, **more}


def asks(tool, shown_as=None, **arguments):
    source = f"c_parameters = {arguments}\nc_response = {tool}(**c_parameters)\nprint(c_response)"
    return message("AGENT", CONSOLE, source, openai_function_name=shown_as or tool)


def gives(tool, result, **arguments):
    trace = json.dumps({"tool_name": tool, "arguments": arguments, "result": result})
    return message(CONSOLE, "AGENT", repr(result), tool_trace=[trace])


def context(*dialogue, tools=("add_reminder", "end_conversation")):
    rows = [
        message(None, None, None),
        message("USER", "AGENT", "An example", visible_to=["USER"]),
        message("USER", "AGENT", "Remind me"),
        *dialogue,
    ]
    old = {"sandbox_message_index": 1, "reminder_id": "old", "reminder_timestamp": NOW + 9}
    new = {**old, "sandbox_message_index": 6, "reminder_id": "new"}
    return {
        "_dbs": {
            "SANDBOX": [{"sandbox_message_index": n, **row} for n, row in enumerate(rows)],
            "MESSAGING": [{"sandbox_message_index": 1, "creation_timestamp": NOW - 62}],
            "REMINDER": [
                {**old, "creation_timestamp": NOW - 9},
                {**new, "creation_timestamp": NOW + 5},
            ],
        },
        "tool_allow_list": list(tools),
    }


SAMPLE = context(
    message("AGENT", "USER", "Of what?"),
    message("USER", "AGENT", "Milk"),
    asks("add_reminder", "reminder_0", content="Milk"),
    gives("add_reminder", "new", content="Milk"),
    message("AGENT", "USER", "Done"),
    message("USER", CONSOLE, "print(repr(end_conversation()))"),
    message(CONSOLE, "USER", "None"),
)


def write_output(folder, document=SAMPLE, **result):
    """Gives the scenario's folder."""
    (scenario := folder / "trajectories/remind").mkdir(parents=True)
    result = {"name": "remind", "minefield_similarity": 0, "milestone_mapping": {}, **result}
    (folder / "result_summary.json").write_text(json.dumps({"per_scenario_results": [result]}))
    (scenario / "execution_context.json").write_text(json.dumps(document))
    (scenario / "conversation.json").write_text(json.dumps([{"role": "system", "content": PROMPT}]))
    return scenario


def test_the_agents_turns_are_steps_and_the_users_are_their_outputs(tmp_path):
    (case,) = read(tmp_path, SAMPLE)
    assert case.task == "Remind me"
    assert [(str(step.action), step.output) for step in case.steps] == [
        ('say(text="Of what?")', "Milk"),
        ('reminder_0(content="Milk")', "'new'"),
        ('say(text="Done")', "[The user ended the conversation.]"),
    ]
    assert case.environment.replies == ("Milk",)
    assert (case.outcome, case.warnings) == (None, ("no result_summary.json gives its verdict",))


def test_it_keeps_what_the_run_got_from_the_clock_and_from_uuid4(tmp_path):
    (case,) = read(tmp_path, SAMPLE)
    spec = case.environment
    assert (spec.now, spec.timestamps["REMINDER.creation_timestamp"]) == (NOW, (NOW - 9,))
    assert spec.draws == (
        Draw(tool="add_reminder", arguments={"content": "Milk"}, time=NOW + 5, id="new"),
    )


def test_calls_made_at_once_are_one_step_which_fails_if_any_does(tmp_path):
    failure = message(CONSOLE, "AGENT", "ValueError", tool_call_exception="ValueError")
    (case,) = read(tmp_path, context(asks("a", n=1), asks("b"), gives("a", 2), failure))
    calls = [{"name": "a", "arguments": {"n": 1}}, {"name": "b", "arguments": {}}]
    (step,) = case.steps
    assert step.action == ToolCall(name="parallel", arguments={"calls": calls})
    assert (step.exit_code, step.output) == (1, "2\nValueError")


def test_each_file_and_folder_of_an_output_gives_the_same_one_case(tmp_path):
    scenario = write_output(tmp_path)
    (case,) = read_path(tmp_path)
    assert (case.id, case.environment.scenario, case.outcome) == ("remind", "remind", "passed")
    for path in (scenario, *tmp_path.rglob("*.json")):
        assert read_path(path) == [case]


@pytest.mark.parametrize(
    ("scores", "minefield", "outcome"),
    [([1, 0.8], 0, "passed"), ([1, 1, 1, 1, 1, 0], 0, "failed"), ([1], 0.1, "failed")],
)
def test_a_run_passed_if_every_milestone_is_near_and_no_minefield_is(
    tmp_path, scores, minefield, outcome
):
    mapping = {n: [9, score] for n, score in enumerate(scores)}
    write_output(tmp_path, milestone_mapping=mapping, minefield_similarity=minefield)
    (case,) = read_path(tmp_path)
    assert (case.outcome, case.environment.milestones) == (outcome, tuple(scores))


@pytest.mark.parametrize(
    ("document", "result", "why"),
    [
        (context(tools=["search_stock"]), {}, "allows tools that call RapidAPI: search_stock"),
        (SAMPLE, {"exception_type": "KeyError"}, "ended with KeyError"),
        (context(message("AGENT", CONSOLE, "import os")), {}, "message 3 is Python other than"),
        (context(asks("a", n=float("nan"))), {}, "message 3 is Python other than"),
        (context(*[asks("a")] * 7), {}, "7 calls at once"),
    ],
)
def test_a_run_that_cannot_be_replayed_is_excluded(tmp_path, document, result, why):
    write_output(tmp_path, document, **result)
    (case,) = read_path(tmp_path)
    assert why in case.excluded


def test_the_other_files_need_the_execution_context(tmp_path):
    (write_output(tmp_path) / "execution_context.json").unlink()
    found = read_path(tmp_path)
    assert ["execution_context.json beside it" in each.problem for each in found] == [True, True]


def test_a_summary_cannot_name_a_file_outside_its_folder(tmp_path):
    write_output(tmp_path / "other")
    write_output(tmp_path / "mine", name="../../other/trajectories/remind")
    (rejected,) = read_path(tmp_path / "mine/result_summary.json")
    assert "missing or cannot be read" in rejected.problem


def midnight(month, timestamp):
    date = {"year": 2024, "month": month, "day": 1, "hour": 0, "minute": 0, "second": 0}
    return Trace(tool_name="datetime_info_to_timestamp", arguments=date, result=timestamp)


def test_the_time_zone_is_the_plainest_that_fits_the_dates():
    january, july = 1704067200, 1719792000
    assert timezone_of([]) == timezone_of([midnight(1, january)]) == "UTC"
    assert timezone_of([midnight(1, january + 8 * 3600)]) == "Etc/GMT+8"
    with_summer = timezone_of([midnight(1, january + 8 * 3600), midnight(7, july + 7 * 3600)])
    assert with_summer.startswith("America/")
    assert timezone_of([midnight(1, january + 1)]) is None
