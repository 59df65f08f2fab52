import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest
from pydantic import ValidationError

from spanmend.cases.actions import Command
from spanmend.environments.alfworld import planner, spec
from spanmend.environments.protocol import Planning, Reporting, Standing, open_environment
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import SandboxOptions
from tests.environments.alfworld_runs import (
    ALFWORLD_RUNS,
    HEAT,
    alfworld_case,
    game,
    needs_alfworld_data,
    path_of,
    use_made_games,
    use_public_games,
    write_game,
)
from tests.helpers import ROOT, parse, repair, replay

engine = pytest.mark.alfworld
PLACE_BY_PUT = "put apple 2 in/on diningtable 1"
PUT_DONE = "You put the apple 2 in/on the diningtable 1."


@pytest.fixture
def data(tmp_path, monkeypatch):
    return use_made_games(tmp_path / "data", monkeypatch)


@pytest.fixture
def opened(data):
    with ExitStack() as stack:
        yield lambda *arguments, **more: stack.enter_context(
            closing(open_environment(parse(alfworld_case(*arguments, **more)), SandboxOptions()))
        )


def play(live, commands):
    return [live.step(Command(text=str(command))).output for command in commands]


def after(environment, commands):
    play(live := environment.start(), commands)
    return live


@pytest.mark.parametrize("name", ["/data/game.tw-pddl", "a/../../game.tw-pddl", "game.z8", ""])
def test_a_case_names_only_a_game_within_the_data(name):
    with pytest.raises(ValidationError, match="within ALFWORLD_DATA"):
        spec.AlfworldSpec(game=name)


def test_a_missing_extra_or_another_textworld_gives_the_command(monkeypatch):
    def missing(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(spec, "version", missing)
    with pytest.raises(EnvironmentFailure, match=r"pip install '\.\[alfworld\]'"):
        spec.AlfworldSpec.require(SandboxOptions())
    monkeypatch.setattr(spec, "version", lambda name: "1.6.2")
    with pytest.raises(EnvironmentFailure, match=r"this is 1\.6\.2. Run `pip install"):
        spec.AlfworldSpec.require(SandboxOptions())


@engine
def test_a_missing_game_folder_or_variable_gives_the_command(opened, data, monkeypatch):
    with pytest.raises(EnvironmentFailure, match=r"holds no game .*`alfworld-download`"):
        opened("absent")
    monkeypatch.setenv("ALFWORLD_DATA", str(data / "absent"))
    with pytest.raises(EnvironmentFailure, match=r"no folder.*`export ALFWORLD_DATA="):
        opened("heat")
    monkeypatch.delenv("ALFWORLD_DATA")
    with pytest.raises(EnvironmentFailure, match="`export ALFWORLD_DATA="):
        opened("heat")


@engine
def test_a_link_out_of_the_data_is_refused(opened, data, tmp_path):
    (data / path_of("heat")).unlink()
    (data / path_of("heat")).symlink_to(write_game(tmp_path / "outside", "heat", game("heat")))
    with pytest.raises(EnvironmentFailure, match="out of ALFWORLD_DATA"):
        opened("heat")


@engine
@pytest.mark.parametrize(
    ("field", "old", "new", "message"),
    [
        ("grammar", "move {o} to {r}", "drop {o}", "neither of ALFWorld's grammars"),
        ("grammar", "You close the {r.name}", "{len(r.name)}", "Unsupported grammar expression"),
        ("pddl_problem", "(:goal", "((:goal", "could not load"),
        ("pddl_problem", "(:domain alfred)", "(:domain other)", "could not load"),
        ("pddl_problem", "Mug_bar_a", "Mug_bar_" + "a" * 1100, "too long"),
        ("pddl_problem", "(isHot ?o)", "(isSliced ?o)", "out of reach"),
    ],
    ids=["grammar", "python", "bracket", "domain", "long-name", "goal"],
)
def test_a_bad_game_is_a_failure_in_words(opened, data, field, old, new, message):
    content = game("heat")
    write_game(data, "bad", {**content, field: content[field].replace(old, new)})
    with pytest.raises(EnvironmentFailure, match=message):
        opened("bad").start()


@engine
@pytest.mark.parametrize("confirming", [False, True])
def test_a_game_ends_when_it_is_won(opened, confirming):
    with closing(opened("heat").start(confirming=confirming)) as live:
        assert isinstance(live, Reporting)
        assert isinstance(live, Planning)
        refused = live.step(Command(text="{o.name} #intro#"))
        assert (refused.exit_code, refused.output) == (1, "Nothing happens.")
        assert play(live, HEAT)[-1] == "You move the apple 2 to the diningtable 1."
        assert "has ended" in play(live, ["take apple 2 from diningtable 1"])[0]
        assert live.standing() == Standing(progress=1, over=True)
        assert live.plan() == ()
        assert live.judge().passed


@engine
@pytest.mark.parametrize(
    ("name", "commands", "progress"),
    [
        ("heat", HEAT[:3], 0),
        ("heat", HEAT[:4], 0.5),
        ("heat", [*HEAT[:2], *HEAT[4:]], 0.5),
        ("heat", [*HEAT[:4], "go to fridge 1", "cool apple 2 with fridge 1"], 0),
        ("two", [*HEAT[:2], *HEAT[4:]], 0.5),
        ("lamp", [], 0),
        ("lamp", ["go to desk 1", "use desklamp 1"], 2 / 3),
    ],
)
def test_progress_is_the_share_of_the_goal_that_is_met(opened, name, commands, progress):
    standing = after(opened(name), commands).standing()
    assert (standing.progress, standing.over) == (pytest.approx(progress), False)


@engine
@pytest.mark.parametrize(
    ("name", "commands"),
    [
        ("heat-put", []),
        ("two", [*HEAT[:2], *HEAT[4:]]),
        ("heat", ["go to countertop 1", "take mug 1 from countertop 1"]),
        ("lamp", ["go to desk 1", "use desklamp 1"]),  # the planner alone never comes back
    ],
)
def test_the_plan_wins_from_the_present_state_and_changes_nothing(opened, name, commands):
    live = after(opened(name), commands)
    key, plan = live.state_key(), live.plan()
    assert live.state_key() == key
    for done, action in enumerate(plan):
        assert live.plan() == plan[done:]
        assert live.step(action).exit_code == 0
    assert live.judge().passed


@engine
def test_the_reference_is_the_cases_own_or_else_the_plan(opened):
    assert list(map(str, opened("heat").reference())) == HEAT
    assert opened("heat", reference=["look"]).reference() == (Command(text="look"),)
    assert opened("hopeless").reference() == ()


def test_a_planner_that_runs_on_or_dies_is_a_failure(monkeypatch):
    monkeypatch.setattr(planner, "CPU_SECONDS", 0.05)
    with pytest.raises(EnvironmentFailure, match=r"no plan in 0\.05 s"):
        planner.within_limit(lambda: sum(range(10**12)))
    with pytest.raises(EnvironmentFailure, match="died, with status 3"):
        planner.within_limit(lambda: os._exit(3))


@engine
def test_the_instructions_are_in_the_games_grammar_and_give_a_missing_task(opened):
    move, put = opened("heat"), opened("heat-put", task="Your task is to: heat an apple.")
    assert "move OBJECT to RECEPTACLE" in move.instructions()
    assert "put a hot apple in diningtable" in move.instructions()
    assert "put OBJECT in/on RECEPTACLE" in put.instructions()
    assert "move " not in put.instructions()
    assert "The game opens" not in put.instructions()


def wander(live, rng, steps):
    """Mostly commands that the game takes."""
    places = ["countertop 1", "fridge 1", "microwave 1", "desk 1", "sinkbasin 1"]
    forms = ["take {} from {}", "move {} to {}", "heat {} with {}", "cool {} with {}", "examine {}"]
    place = places[0]
    for _ in range(steps):
        thing = rng.choice(["apple 1", "apple 2", "mug 1"])
        offers = [form.format(thing, place) for form in forms]
        offers += [f"open {place}", f"close {place}", "use desklamp 1", "look", "inventory"]
        command = rng.choice([*offers[:2] * 2, *offers, *(f"go to {each}" for each in places[:4])])
        place = command.removeprefix("go to ") if command.startswith("go to ") else place
        yield command, play(live, [command])[0]


STOCK = """
import json, sys, textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
env = textworld.start(sys.argv[1], wrappers=[AlfredDemangler()])
env.reset()
print(json.dumps([env.step(command)[0].feedback for command in json.load(sys.stdin)]))
"""


@engine
def test_games_that_take_turns_answer_as_textworld_does_untouched(opened, data):
    environment = opened("heat")
    walks = [wander(environment.start(), random.Random(seed), 100) for seed in (1, 2)]
    commands, outputs = zip(*(first for first, _ in zip(*walks, strict=True)), strict=True)
    stock = subprocess.run(
        [sys.executable, "-c", STOCK, data / path_of("heat")],
        input=json.dumps(commands),
        capture_output=True,
        text=True,
        check=True,
    )
    assert list(outputs) == json.loads(stock.stdout)
    assert len(set(outputs)) > 10


@engine
def test_states_with_one_key_answer_alike(opened):
    environment, known, met_again = opened("heat"), {}, 0
    for seed in range(30):
        live = environment.start()
        before = live.state_key()
        for command, output in wander(live, random.Random(seed), 40):
            met_again += (before, command) in known
            result = output, live.state_key()
            assert known.setdefault((before, command), result) == result
            before = live.state_key()
    assert met_again > 200


@engine
def test_there_is_no_key_if_textworlds_facts_may_be_wrong(opened, data):
    content = game("lamp")
    content["pddl_problem"] = content["pddl_problem"].replace("isToggled", "isOn")
    write_game(data, "switch", content)
    live = opened("switch").start()
    assert live.state_key() is None
    play(live, live.plan())
    assert live.judge().passed


@engine
def test_games_run_in_threads_and_leave_no_trace(opened, capfd):
    def solve(name):
        with (
            closing(opened(name)) as environment,
            closing(environment.start(confirming=True)) as live,
        ):
            play(live, environment.reference())
            return live.judge().passed

    def copies():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line.split(maxsplit=5)[5] for line in lines if "libdownward" in line}

    argv, stdout = list(sys.argv), sys.stdout
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(solve, ["heat", "lamp", "two"]))
    before = copies()
    assert all(map(solve, ["heat"] * 4))
    assert copies() == before
    assert (sys.argv, sys.stdout) == (argv, stdout)
    assert capfd.readouterr() == ("", "")


@engine
def test_a_closed_game_does_not_answer_for_the_next_one(opened):
    with closing(opened("heat")) as environment:
        live = environment.start()
    opened("lamp").start()
    with pytest.raises(EnvironmentFailure, match="closed"):
        play(live, ["look"])


@engine
@pytest.mark.parametrize("snapshots", [True, False])
def test_a_wrong_step_is_found_and_repaired(data, tmp_path, snapshots):
    steps = [*HEAT[:1], "take mug 1 from countertop 1", *HEAT[2:]]
    case = alfworld_case("heat", *steps, outcome="failed")
    result = repair(tmp_path, case, min_span_length=1, no_snapshots=not snapshots)
    assert (result.ended, result.repair.certificate) == ("repaired", "exact")
    assert (result.repair.length, result.repair.tied_starts) == (1, (1, 2))
    assert list(map(str, result.repair.replacement)) == HEAT[:2]
    assert result.ran_on["grammar"] == "move"
    assert result.ran_on["game"].startswith("sha256:")


@engine
@pytest.mark.parametrize(
    ("name", "last"),
    [("heat", (PLACE_BY_PUT, PUT_DONE)), ("heat", PLACE_BY_PUT), ("heat-put", HEAT[-1])],
)
def test_a_run_in_the_other_grammar_is_not_repaired(data, tmp_path, name, last):
    case = alfworld_case(name, *HEAT[:-1], last)
    result = repair(tmp_path, case)
    assert result.ended == "excluded"
    assert "Point ALFWORLD_DATA at the games that it ran on" in result.reason
    assert result.warnings == (result.reason,)


@engine
def test_an_agent_that_used_the_wrong_grammar_is_repaired(data, tmp_path):
    result = repair(tmp_path, alfworld_case("heat", *HEAT[:-1], (PLACE_BY_PUT, "Nothing happens.")))
    assert (result.ended, result.warnings) == ("repaired", ())


@engine
def test_one_wrong_output_is_a_divergence_and_a_dropped_arrival_is_none(data, tmp_path):
    looks = [("inventory", "You are not carrying anything.")] * 20
    arrival = "go to fridge 1", "The fridge 1 is closed."
    assert replay(tmp_path, alfworld_case("heat-put", *looks, arrival)).ended == "reproduced"
    assert replay(tmp_path, alfworld_case("heat", *looks, arrival)).ended == "diverged"


@engine
def test_planted_faults_are_seeded_and_really_fail(tmp_path, monkeypatch):
    for number in range(6):
        write_game(tmp_path / "data", f"heat-{number}", game("heat"))
    monkeypatch.setenv("ALFWORLD_DATA", str(tmp_path / "data"))
    command = [sys.executable, ROOT / "benchmarks/alfworld/plant.py", "--count", "5"]
    one, again = (subprocess.check_output(command, text=True) for _ in range(2))
    assert one == again
    cases = list(map(json.loads, one.splitlines()))
    assert len({case["id"].partition("-heat")[0] for case in cases}) == 5
    for case in cases:
        result = replay(tmp_path, case)
        assert (result.ended, result.replay.check_passed) == ("reproduced", False)
        actions, wrong = [step["action"] for step in case["steps"]], case["labelled_steps"][0] - 1
        assert actions[:wrong] == HEAT[:wrong]
        assert actions[wrong] != HEAT[wrong]


@engine
@needs_alfworld_data
def test_the_public_runs_replay_on_the_move_games_only(tmp_path, monkeypatch):
    runs = list(map(json.loads, ALFWORLD_RUNS.read_text().splitlines()))
    use_public_games(tmp_path / "move", monkeypatch, "move")
    results = [replay(tmp_path, run) for run in runs]
    assert [(each.ended, each.warnings) for each in results] == [("reproduced", ())] * 6
    assert sum(each.replay.outputs.equal for each in results) == 246
    use_public_games(tmp_path / "put", monkeypatch, "put")
    result = replay(tmp_path, runs[1])
    assert result.ended == "diverged"
    assert "recorded on a game that takes `move X to Y`" in result.warnings[0]
