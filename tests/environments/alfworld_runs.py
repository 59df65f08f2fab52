"""Small ALFWorld games, made from the installed package's own domain and grammar."""

import json
import tarfile
from importlib.metadata import distribution

import pytest

from spanmend.sandboxes.protocol import SandboxOptions
from tests.environments.contract import Subject
from tests.helpers import PUBLIC_DATA

ALFWORLD_RUNS = PUBLIC_DATA / "alfworld/qwen3-8b-runs.jsonl"
needs_alfworld_data = pytest.mark.skipif(
    not ALFWORLD_RUNS.is_file(), reason=f"the public ALFWorld runs are not in {ALFWORLD_RUNS}"
)

_RECEPTACLES = ["CounterTop", "DiningTable", "Fridge", "Microwave", "SinkBasin", "Desk"]
_OBJECTS = {
    "Apple_bar_a": "CounterTop",
    "Apple_bar_b": "Fridge",
    "Mug_bar_a": "CounterTop",
    "Cup_bar_a": "Desk",
    "DeskLamp_bar_a": "Desk",
}
_ON_THE_TABLE = (
    "(objectType {0} AppleType) (receptacleType ?r DiningTableType) (inReceptacle {0} ?r)"
)
_APPLE = _ON_THE_TABLE.format("?o")
_GOALS = {
    "place": (
        "put an apple in diningtable",
        f"(exists (?r - receptacle ?o - object) (and {_APPLE}))",
    ),
    "heat": (
        "put a hot apple in diningtable",
        f"(exists (?r - receptacle ?o - object) (and {_APPLE} (heatable ?o) (isHot ?o)))",
    ),
    "two": (
        "put two apple in diningtable",
        f"""(exists (?r - receptacle ?o - object ?p - object)
            (and {_APPLE} {_ON_THE_TABLE.format("?p")} (not (= ?o ?p))))""",
    ),
    "lamp": (
        "look at mug under the desklamp",
        """(and (exists (?t - object ?r - receptacle ?a - agent ?l - location)
                 (and (objectType ?t DeskLampType) (isToggled ?t) (inReceptacle ?t ?r)
                      (receptacleAtLocation ?r ?l) (atLocation ?a ?l)))
               (exists (?o - object ?a - agent) (and (objectType ?o MugType) (holds ?a ?o))))""",
    ),
    "hopeless": (
        "make an apple both hot and cool",
        "(exists (?o - object) (and (objectType ?o AppleType) (isHot ?o) (isCool ?o)))",
    ),
}
HEAT = [
    "go to countertop 1",
    "take apple 2 from countertop 1",
    "go to microwave 1",
    "heat apple 2 with microwave 1",
    "go to diningtable 1",
    "move apple 2 to diningtable 1",
]


def _problem(goal, nearly_done):
    kinds = ["Apple", "Mug", "Cup", "DeskLamp", "Knife", "ButterKnife"]
    names = ["agent1 - agent", "loc_bar_start - location", *(f"{k}Type - otype" for k in kinds)]
    facts = ["(openable Fridge_bar_a)", "(openable Microwave_bar_a)", "(toggleable DeskLamp_bar_a)"]
    for kind in _RECEPTACLES:
        it = _receptacle(kind)
        names += [f"{it} - receptacle", f"{kind}Type - rtype", f"{_place(kind)} - location"]
        facts += [
            f"(receptacleType {it} {kind}Type) (receptacleAtLocation {it} {_place(kind)})",
            f"(canContain {kind}Type AppleType) (canContain {kind}Type MugType)",
        ]
    for it, holder in _OBJECTS.items():
        names.append(f"{it} - object")
        facts.append(f"(objectType {it} {it.split('_')[0]}Type)")
        if "Lamp" not in it:
            facts.append(f"(pickupable {it}) (heatable {it}) (coolable {it}) (cleanable {it})")
        if nearly_done and it == "Apple_bar_a":
            facts.append(f"(holds agent1 {it}) (holdsAny agent1)")
        else:
            facts.append(f"(inReceptacle {it} {_receptacle(holder)})")
            facts.append(f"(objectAtLocation {it} {_place(holder)})")
    facts.append(f"(atLocation agent1 {_place('DiningTable') if nearly_done else 'loc_bar_start'})")
    return f"""(define (problem kitchen) (:domain alfred)
        (:objects {" ".join(names)}) (:init {" ".join(facts)}) (:goal {goal}))"""


def _receptacle(kind):
    """ALFWorld names a basin after what it is a part of."""
    return "Sink_bar_a_bar_SinkBasin" if kind == "SinkBasin" else f"{kind}_bar_a"


def _place(kind):
    return f"loc_bar_{_RECEPTACLES.index(kind)}"


def game(goal, *, put=False, nearly_done=False):
    data = distribution("alfworld").locate_file("alfworld/data")
    task, condition = _GOALS[goal]
    grammar = (data / "alfred.twl2").read_text().replace("UNKNOWN GOAL", task)
    if put:
        grammar = (
            grammar.replace("move {o} to {r}", "put {o} in/on {r}")
            .replace("You move the {o.name} to the", "You put the {o.name} in/on the")
            .replace("You arrive at {r.name}", "You arrive at {lend.name}")
        )
    return {
        "pddl_domain": (data / "alfred.pddl").read_text(),
        "pddl_problem": _problem(condition, nearly_done),
        "grammar": grammar,
    }


def path_of(name):
    return f"json_2.1.1/made/{name}/trial/game.tw-pddl"


def write_game(folder, name, content):
    path = folder / path_of(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def use_made_games(folder, monkeypatch):
    """Writes the games that `alfworld_case` names, and points ALFWORLD_DATA at them."""
    for goal in _GOALS:
        write_game(folder, goal, game(goal))
    write_game(folder, "heat-put", game("heat", put=True))
    write_game(folder, "nearly-done", game("place", nearly_done=True))
    monkeypatch.setenv("ALFWORLD_DATA", str(folder))
    return folder


def use_public_games(folder, monkeypatch, grammar):
    """Those of the public runs."""
    runs = map(json.loads, ALFWORLD_RUNS.read_text().splitlines())
    wanted = tuple(run["environment"]["game"] for run in runs)
    with tarfile.open(ALFWORLD_RUNS.with_name(f"games_{grammar}_grammar.tar.xz")) as games:
        games.extractall(folder, (m for m in games if m.name.endswith(wanted)), filter="data")
    monkeypatch.setenv("ALFWORLD_DATA", str(folder))


def alfworld_case(name, *steps, **more):
    """A case file's content. A step is a command, or a command and its output."""
    return {
        "id": name,
        "environment": {"kind": "alfworld", "game": path_of(name)},
        "steps": [
            {"action": step} if isinstance(step, str) else {"action": step[0], "output": step[1]}
            for step in steps
        ],
        **more,
    }


def _with_made_games(request):
    use_made_games(*map(request.getfixturevalue, ("tmp_path", "monkeypatch")))
    return SandboxOptions()


_CASE = alfworld_case("nearly-done", "examine diningtable 1", "move apple 2 to diningtable 1")
_SUBJECT = Subject(_CASE, prepare=_with_made_games)
CONTRACT = [pytest.param(_SUBJECT, id="alfworld", marks=pytest.mark.alfworld)]
