import pytest

from spanmend.importers.protocol import Rejected
from tests.environments.alfworld_runs import path_of, use_made_games
from tests.helpers import repair
from tests.importers.reading import read

GAME = f"eval_agent/data/alfworld/{path_of('heat-put')}"
TASK = "You are in the middle of a room. You see a fridge 1.\nYour task is to: heat an apple."
EXAMPLE = "You are in the middle of a room. You see a bed 1.\nYour task is to: find a pen."


def episode(*turns, before=(), game=GAME, **meta):
    texts = [*before, f"Here is an example.\n{EXAMPLE}\n---\nNow it is your turn.\n{TASK}", *turns]
    return {
        "meta": {"steps": len(turns) // 2, "reward": False, "error": game, **meta},
        "conversations": [
            {"from": ("human", "gpt")[index % 2], "value": text} for index, text in enumerate(texts)
        ],
    }


SAMPLE = episode(
    "Thought: It may be cold.\nAction: go to fridge 1",
    "Observation: The fridge 1 is closed.",
    "I do not know.",
    "Observation: Error Input. Your input must contains 'Action: '",
    "Action: open fridge 1\nAction: look",
    "Observation: Nothing happens.",
    success=True,
)


def test_an_episode_names_its_game_and_keeps_what_ran(tmp_path):
    [case] = read(tmp_path, SAMPLE)
    assert (case.id, case.task) == ("heat-put-trial", TASK)
    assert case.environment.game == case.task_id == path_of("heat-put")
    assert [(str(step.action), step.output) for step in case.steps] == [
        ("go to fridge 1", "The fridge 1 is closed."),
        ("open fridge 1\nAction: look", "Nothing happens."),
    ]
    assert list(map(str, case.not_replayed)) == ["1 reply (did not run)"]


@pytest.mark.parametrize(("reward", "outcome"), [(True, "passed"), (0, "failed"), (None, "failed")])
def test_the_reward_is_the_outcome_whatever_success_says(tmp_path, reward, outcome):
    assert read(tmp_path, episode(reward=reward, success=True))[0].outcome == outcome


def test_a_worked_example_in_turns_gives_no_steps(tmp_path):
    example = ["Interact with a household.", "OK", EXAMPLE, "Action: go to bed 1"]
    [case] = read(tmp_path, episode("Action: look", "Observation: A room.", before=example))
    assert (list(map(str, case.actions)), case.task) == (["look"], TASK)


@pytest.mark.parametrize(
    ("log", "problem"),
    [
        (episode(game="/games/game.tw-pddl"), "should end in json_2.1.1/"),
        (episode(game="json_2.1.1/../../a/game.tw-pddl"), "within ALFWORLD_DATA"),
        (episode(steps=3), "a task and 3 steps"),
        ({**SAMPLE, "conversations": SAMPLE["conversations"][1:]}, "[1].from: should be human"),
    ],
)
def test_a_broken_episode_is_rejected_with_the_cause(tmp_path, log, problem):
    [rejected] = read(tmp_path, log)
    assert isinstance(rejected, Rejected)
    assert problem in rejected.problem


@pytest.mark.alfworld
def test_an_episode_replays_and_is_repaired(tmp_path, monkeypatch):
    use_made_games(tmp_path / "data", monkeypatch)
    read(tmp_path, SAMPLE)
    result = repair(tmp_path, tmp_path / "log.json")
    assert (result.ended, str(result.replay.outputs)) == ("repaired", "2 of 2")
