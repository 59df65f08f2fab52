"""On tau2's real environment and simulator. A scripted model plays both sides."""

import json
from collections import defaultdict

import pytest

from spanmend.settings.flows import RepairSettings
from tests.environments.tau2_runs import call, move_to, phone_case, tau2_case
from tests.helpers import cli, repair, run
from tests.models.scripted import Answer, says, serving

pytestmark = pytest.mark.tau2
LOOK = call("get_user_details", user_id="noah_brown_6181")
STOP = Answer("Thanks. ###STOP###")


def moving(*turns, **options):
    case = tau2_case(
        "retail",
        [LOOK, move_to("Eugene")],
        [move_to("Salem")],
        basis=("DB", "COMMUNICATE"),
        criteria={"communicate_info": ["97000"]},
        dialogue=[{"speaker": who, "text": text, "after": after} for who, text, after in turns],
        **options,
    )
    return {**case, "task": "A test."}


def calls(action):
    return says(json.dumps({"name": action["name"], "arguments": action["arguments"]}), "json")


def play(model, agent, user):
    """Gives the requests that each side gets."""
    asked = {"agent": [], "user": []}

    def answer(prompt):
        request = next(each[-1] for each in model.requests.values() if each[-1] not in seen)
        seen.append(request)
        side = "user" if "<scenario>" in request["messages"][0]["content"] else "agent"
        asked[side].append(request["messages"])
        script = user if side == "user" else agent
        return script[min(len(asked[side]), len(script)) - 1]

    seen = []
    model.scripts = defaultdict(lambda: answer)
    return asked


def settings(model, **more):
    return {**model.settings(), "suffix": "regenerate", "pick": "never", "seed": 0, **more}


def test_a_failure_in_the_dialogue_is_recovered_and_each_side_sees_only_its_own(tmp_path):
    turns = [("assistant", "Hi!", 0), ("user", "I moved.", 0), ("assistant", "Bye.", 2)]
    case = moving(*turns, termination="max_steps")
    with serving() as model:
        asked = play(model, [calls(move_to("Salem")), Answer("Your zip is 97000.")], [STOP])
        made = run(RepairSettings, tmp_path, case, **settings(model))
    (folder,) = made.case_folders()
    found = folder.result().repair
    assert (found.start, found.certificate) == (3, "recovered")
    assert [(each.kind, getattr(each, "turn", 0)) for each in found.replacement] == [
        ("tool_call", 0),
        ("utterance", 3),
        ("utterance", 4),
    ]
    agent, user = json.dumps(asked["agent"]), json.dumps(asked["user"])
    assert ("I moved." in agent, "A test." in agent, "Bye." in agent) == (True, False, False)
    assert ("A test." in user, "97000" in user, "Eugene" in user) == (True, True, False)
    assert [each["role"] for each in asked["user"][0]] == ["system", "user", "assistant", "user"]
    assert cli("verify", made.path, "--re-execute").returncode == 0
    (exported := tmp_path / "repaired.json").write_text(
        cli("show", made.path, "case", "--format", "case").stdout
    )
    assert repair(tmp_path, exported).ended == "already_passing"


@pytest.mark.parametrize("after, ended", [(1, "repaired"), (2, "not_repaired")])
def test_what_was_said_counts_only_within_the_kept_prefix(tmp_path, after, ended):
    case = moving(("assistant", "Your zip is 97000.", after))
    with serving() as model:
        play(model, [calls(move_to("Salem")), Answer("Done.")], [STOP])
        assert repair(tmp_path, case, **settings(model, step_budget=3)).ended == ended


def test_a_dialogue_that_does_not_end_fails_as_in_tau2(tmp_path):
    case = moving(("assistant", "Your zip is 97000.", 0))
    with serving() as model:
        play(model, [calls(move_to("Salem"))], [STOP])
        assert repair(tmp_path, case, **settings(model, step_budget=2)).ended == "not_repaired"


def test_the_user_calls_its_own_tools(tmp_path):
    toggle = call("toggle_airplane_mode", "user")
    with serving() as model:
        asked = play(model, [Answer("Unused.")], [calls(toggle), STOP])
        found = repair(tmp_path, phone_case([], [toggle]), **settings(model)).repair
    assert [str(each) for each in found.replacement[1:]] == [
        "user: toggle_airplane_mode()",
        "user says: Thanks. ###STOP###",
    ]
    assert asked["agent"] == []


def test_alone_the_agent_has_every_tool_and_no_user_is_asked(tmp_path):
    toggle = call("toggle_airplane_mode", "user")
    case = phone_case([], [toggle], solo=True, termination="max_steps")
    with serving() as model:
        asked = play(model, [calls(toggle), Answer("DONE")], [])
        assert repair(tmp_path, case, **settings(model)).ended == "repaired"
    assert asked["user"] == []
