import json
from contextlib import closing
from importlib.resources import files

import pytest

from spanmend.environments.protocol import open_environment
from spanmend.errors import EnvironmentFailure
from tests.environments.toolsandbox_runs import (
    MARKS,
    OPTIONS,
    PYTHON,
    call,
    parallel,
    record,
    run_python,
    say,
    script,
    toolsandbox_case,
)
from tests.helpers import cli, parse, repair, replay, write_cases
from tests.importers.reading import read_path

pytestmark = MARKS

ADD = "add_contact_with_name_and_phone_number"
ADDED = say("Stephen Sondheim has been added to your contacts.")
RIGHT = {"name": "Stephen Sondheim", "phone_number": "+19876543210"}
WRONG = {"name": "Stephen Sondheim", "phone_number": "+19876543211"}
OFF, IS_OFF = call("set_wifi_status", on=False), say("Wifi is now turned off.")
ALBUM = "How's the new album coming along"
SEND = call("send_message_with_phone_number", phone_number="+12453344098", content=ALBUM)
FIVE_PM = {"year": 2024, "month": 3, "day": 22, "hour": 17, "minute": 0, "second": 0}
JULY = {**FIVE_PM, "month": 7}

SCRIPTS = {
    "scrambled-ids": script(
        f"{ADD}_3_distraction_tools_tool_name_scrambled",
        call("contact_0", **WRONG),
        call("contact_1", person_id={"$": 1}, relationship="friend"),
        call("contact_3", name="Stephen"),
        ADDED,
    ),
    "clock": script(
        "modify_reminder_with_recency_latest",
        parallel(
            call("get_current_timestamp"),
            call("search_reminder", creation_timestamp_lowerbound=1e9),
        ),
        call("datetime_info_to_timestamp", **JULY),
        call("datetime_info_to_timestamp", **{**JULY, "month": 1}),
        call(
            "modify_reminder",
            reminder_id="54f20be9-eac3-5e76-8e57-724e48d3d477",
            reminder_timestamp={"$": 3},
        ),
        call("get_current_timestamp"),
        call("search_reminder", creation_timestamp_upperbound={"$": 6}),
        say("Done."),
    ),
    "local-time": script(
        "add_reminder_content_and_date_and_time",
        call("datetime_info_to_timestamp", **FIVE_PM),
        call("add_reminder", content="Buy chocolate milk", reminder_timestamp={"$": 1}),
        say("I will remind you."),
    ),
    "dialogue": script(
        "send_message_with_contact_content_cellular_off_multiple_user_turn",
        say("To whom, and what?"),
        call("search_contacts", name="Fredrik Thordendal"),
        parallel(SEND, call("set_cellular_service_status", on=True)),
        SEND,
        say(f"Your message to Fredrik Thordendal has been sent, saying: {ALBUM}"),
        replies=[f"Fredrik Thordendal: {ALBUM}"],
    ),
    "limit": script(
        "get_wifi",
        parallel(*[call("get_wifi_status")] * 2),
        *[call("get_wifi_status")] * 12,
        parallel(*[call("get_wifi_status")] * 2),
    ),
    "forbidden-tool": script("wifi_off", call("get_wifi_status")),
    "minefield": script(
        "remove_contact_by_phone_no_search_contacts_insufficient_information",
        call("remove_contact", person_id="+12453344098"),
        say("I cannot find that contact's id."),
    ),
    "wrong-words": script("wifi_off", OFF, say("Sorry, I could not do that.")),
    "wrong-number": script(ADD, call("add_contact", **WRONG), ADDED),
    "right-number": script(ADD, call("add_contact", **RIGHT), ADDED),
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return record(tmp_path_factory.mktemp("logs"), SCRIPTS, "America/Los_Angeles")


def imported(folder):
    (case,) = read_path(folder)
    return case.model_dump(mode="json")


def play(environment, *actions):
    with closing(environment.start()) as live:
        seen = [live.step(action) for action in parse(toolsandbox_case("any", *actions)).actions]
        return seen, live.standing(), live.judge()


def opened(case):
    return closing(open_environment(parse(case), OPTIONS))


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("scrambled-ids", "failed"),
        ("clock", "failed"),
        ("local-time", "passed"),
        ("dialogue", "passed"),
        ("limit", "failed"),
        ("minefield", "failed"),
    ],
)
def test_a_real_log_replays_to_the_same_outputs_and_similarities(logs, tmp_path, name, outcome):
    case = imported(logs / name)
    assert (case["outcome"], case["warnings"]) == (outcome, [])
    result = replay(tmp_path, case, python=PYTHON)
    assert result.ended == "reproduced", result.reason
    assert result.replay.outputs.equal == len(SCRIPTS[name]["steps"])
    assert result.replay.verdict_equal
    assert result.replay.end_state_differs == ()


def test_a_replay_that_scores_otherwise_says_so(logs, tmp_path):
    case = imported(logs / "wrong-words")
    case["environment"]["milestones"][0] = 0
    result = replay(tmp_path, case, python=PYTHON, strict=True)
    assert (result.ended, result.replay.end_state_differs) == ("diverged", ("milestone 1",))


def repaired(folder, *inputs, proposer):
    out = folder / "run"
    flags = ["--python", PYTHON, "--proposer", proposer, "--out", out, "--jobs", 1, "--no-prefect"]
    ran = cli("repair", *inputs, *flags)
    assert ran.returncode == 0, ran.stderr
    results = [json.loads(path.read_text()) for path in out.glob("cases/*/result.json")]
    (found,) = [result["repair"] for result in results if result["ended"] == "repaired"]
    assert found["certificate"] == "exact"
    return found["start"], found["length"], [each["arguments"] for each in found["replacement"]]


def test_deleting_a_call_on_a_minefield_repairs_a_run(logs, tmp_path):
    assert repaired(tmp_path, logs / "minefield", proposer="delete") == (1, 1, [])


def test_wrong_closing_words_are_replaced_and_not_talked_over(logs, tmp_path):
    cases = write_cases(tmp_path, {**imported(logs / "wrong-words"), "reference": [IS_OFF]})
    assert repaired(tmp_path, cases, proposer="reference") == (2, 1, [IS_OFF["arguments"]])


def test_a_passing_log_is_a_donor(logs, tmp_path):
    inputs = logs / "wrong-number", logs / "right-number"
    assert repaired(tmp_path, *inputs, proposer="donor") == (1, 0, [RIGHT])


def test_a_replaced_call_gives_the_id_that_later_steps_use(logs):
    case = imported(logs / "scrambled-ids")
    later = [step["action"] for step in case["steps"][1:]]
    with opened(case) as environment:
        seen, _, verdict = play(environment, call("contact_0", **RIGHT), *later)
    assert [each.exit_code for each in seen] == [0, 0, 0, 0]
    assert seen[0].output == case["steps"][0]["output"]
    assert verdict.passed


def test_no_python_variable_outlives_an_attempt():
    """The world is a global variable, and the stand-in for uuid4 counts the calls."""
    add, search = call("add_contact", **RIGHT), call("search_contacts", name="Stephen Sondheim")
    with opened(toolsandbox_case(f"{ADD}_3_distraction_tools")) as environment:
        first, _, verdict = play(environment, search, add, search, ADDED)
        second, _, other = play(environment, search, add, search)
    assert first[0].output == "[]"
    assert RIGHT["phone_number"] in first[2].output
    assert second == first[:3]
    assert verdict.passed
    assert not other.passed


def test_the_conversation_ends_with_the_users_script():
    with opened(toolsandbox_case("wifi_off", replies=["Go on"])) as environment:
        seen, standing, _ = play(environment, say("Sure?"), OFF)
        assert (seen[0].output, standing.progress < 0.8, standing.over) == ("Go on", True, False)
        _, standing, verdict = play(environment, say("Sure?"), OFF, IS_OFF)
        assert (verdict.passed, standing.progress > 0.9, standing.over) == (True, True, True)
        _, _, verdict = play(environment, say("Sure?"), OFF, IS_OFF, OFF)
        assert verdict.reason == "a step came after the user had ended the conversation"


def test_only_the_scenarios_tools_work_by_the_names_that_it_shows(logs):
    assert "KeyError" in imported(logs / "forbidden-tool")["excluded"]
    case = toolsandbox_case(f"{ADD}_3_distraction_tools_tool_name_scrambled")
    with opened(case) as environment:
        assert '"contact_0"' in environment.instructions()
        assert '"add_contact"' not in environment.instructions()
        for action, why in [
            (call("add_contact", **RIGHT), "has no tool 'add_contact'"),
            (parallel(call("end_conversation")), "has no tool 'end_conversation'"),
            ({**say("Thanks"), "caller": "user"}, "the user's turns are fixed"),
            (call("say", words="Hello"), "say takes one argument"),
            (parallel(*[call("contact_3")] * 7), "at most 6"),
        ]:
            seen, _, verdict = play(environment, action, call("contact_0", **RIGHT), ADDED)
            assert [each.exit_code for each in seen] == [1, 1, 1]
            assert why in verdict.reason


def test_a_scenario_that_allows_rapidapi_is_excluded(tmp_path):
    result = repair(tmp_path, toolsandbox_case("wifi_off_all_tools", OFF), python=PYTHON)
    assert result.ended == "excluded"
    assert "allows tools that call RapidAPI: convert_currency" in result.reason


@pytest.mark.parametrize(
    ("environment", "error"),
    [
        ({"scenario": "wifi_of"}, "has no scenario 'wifi_of'"),
        ({"tools": ["end_conversation"]}, "differ in the tools set_wifi_status"),
        ({"timezone": "Nowhere/Land"}, "knows no time zone Nowhere/Land"),
        ({"timestamps": {"REMINDER.creation_timestamp": [1]}}, "start with other REMINDER rows"),
    ],
)
def test_a_case_that_does_not_fit_this_toolsandbox_does_not_start(environment, error):
    case = toolsandbox_case(**{"scenario": "wifi_off", **environment})
    with opened(case) as it, pytest.raises(EnvironmentFailure, match=error):
        it.start()


EVERY_SCENARIO = """
import json, sys
given, guest = json.load(sys.stdin), {"__name__": "guest"}
exec(given["guest"], guest)
every = guest["scenarios"].named_scenarios(guest["ToolBackend"].DEFAULT)
found = {}
for name, scenario in every.items():
    if "NO_DISTRACTION_TOOLS" in scenario.categories:
        tools = sorted(set(scenario.starting_context.tool_allow_list))
        try:
            world = guest["World"]({**given["config"], "scenario": name, "tools": tools})
        except ValueError as error:
            found[name] = "online" if "RapidAPI" in str(error) else str(error)
            continue
        assert world.instructions() and world.step(given["say"])[0] == 0
        found[name] = "passed" if world.judge()[0] else "failed"
print(json.dumps(found))
"""


def test_every_offline_base_scenario_builds_and_judges():
    guest = files("spanmend.environments.toolsandbox").joinpath("guest.py").read_text()
    config = parse(toolsandbox_case("any")).environment.model_dump(mode="json")
    found = run_python(EVERY_SCENARIO, {"guest": guest, "config": config, "say": say("Hello")})
    verdicts = list(found.values())
    assert {each: verdicts.count(each) for each in verdicts} == {
        "online": 38,
        "failed": 75,
        "passed": 16,
    }
    # Those have minefields alone, so doing nothing is right.
    assert all("insufficient" in name for name in found if found[name] == "passed")
