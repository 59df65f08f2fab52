"""Write failing ALFWorld runs, each the planner's solution of a game with one fault planted in it.

    python benchmarks/alfworld/plant.py --count 110 --seed 0 > planted.jsonl

Every run is played on the real engine, and kept only if it does not win.
"""

import argparse
import random
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle

from spanmend.cases.actions import Command
from spanmend.cases.case import Case, Step
from spanmend.environments.alfworld import games
from spanmend.environments.alfworld.spec import AlfworldSpec
from spanmend.errors import SpanmendError
from spanmend.sandboxes.protocol import SandboxOptions

NAME = re.compile(r"[a-z]+ \d+")
TRIES = 30


@dataclass(frozen=True)
class Scene:
    plan: list[str]
    receptacles: list[str]
    play: Callable[[list[str]], list[Step] | None]
    """None if the commands win."""
    placing: Callable[[str, str], str]
    rng: random.Random

    def place_of(self, *verbs: str) -> int | None:
        places = [at for at, command in enumerate(self.plan) if command.startswith(verbs)]
        return self.rng.choice(places) if places else None

    def elsewhere(self, than: str) -> str | None:
        others = [each for each in self.receptacles if kind(each) != kind(than)]
        return self.rng.choice(others) if others else None

    def visit(self, before: list[str], receptacle: str) -> tuple[list[str], list[str]]:
        """The commands that go there and open it if need be, and the objects seen in it."""
        commands = [f"go to {receptacle}"]
        if "is closed" in self._last_output(before + commands):
            commands.append(f"open {receptacle}")
        return commands, self.seen_after(before + commands)

    def seen_after(self, commands: list[str]) -> list[str]:
        return NAME.findall(self._last_output(commands).partition("you see")[2])

    def works(self, commands: list[str]) -> bool:
        """Whether the game takes the last of them."""
        steps = self.play(commands)
        return bool(steps and steps[-1].exit_code == 0)

    def _last_output(self, commands: list[str]) -> str:
        steps = self.play(commands)
        return (steps and steps[-1].output) or ""


Planted = tuple[list[str], int] | None
"""The commands, and the index of the first that is wrong. None: it does not fit here."""


def kind(name: str) -> str:
    return name.split()[0]


def renamed(commands: list[str], old: str, new: str) -> list[str]:
    return [re.sub(rf"\b{old}\b", new, command) for command in commands]


def wrong_object(scene: Scene) -> Planted:
    """Takes something that lies beside the right object, and goes on with it."""
    if (at := scene.place_of("take ")) is None:
        return None
    before, right = scene.plan[:at], NAME.findall(scene.plan[at])[0]
    if not (others := [each for each in scene.seen_after(before) if kind(each) != kind(right)]):
        return None
    commands = before + renamed(scene.plan[at:], right, scene.rng.choice(others))
    return (commands, at) if scene.works(commands[: at + 1]) else None


def dropped_step(scene: Scene) -> Planted:
    """Leaves out any step but the last. The label is on the step that comes in its place."""
    if len(scene.plan) < 2:
        return None
    at = scene.rng.randrange(len(scene.plan) - 1)
    return scene.plan[:at] + scene.plan[at + 1 :], at


def wrong_receptacle(scene: Scene) -> Planted:
    """Carries an object to another kind of receptacle, and leaves it there."""
    if (placed := scene.place_of("move ", "put ")) is None:
        return None
    thing, right = NAME.findall(scene.plan[placed])
    at = placed
    while at and scene.plan[at - 1] in (f"go to {right}", f"open {right}"):
        at -= 1
    if not (wrong := scene.elsewhere(right)):
        return None
    before = scene.plan[:at]
    commands = [*before, *scene.visit(before, wrong)[0], scene.placing(thing, wrong)]
    return (commands + scene.plan[placed + 1 :], at) if scene.works(commands) else None


def wandering(scene: Scene) -> Planted:
    """Gives up the plan part of the way, and looks into one receptacle after another."""
    if len(scene.plan) < 2:
        return None
    at = scene.rng.randrange(1, len(scene.plan))
    commands = scene.plan[:at]
    for _ in range(scene.rng.randint(4, 14)):
        commands += scene.visit(commands, scene.rng.choice(scene.receptacles))[0]
    return (commands, at) if commands[at] != scene.plan[at] else None


def wrong_plan(scene: Scene) -> Planted:
    """Sets out for another kind of object in another place, and does the task with that."""
    if (taken := next((at for at, c in enumerate(scene.plan) if c[:5] == "take "), None)) is None:
        return None
    right, holder = NAME.findall(scene.plan[taken])
    if not (place := scene.elsewhere(holder)):
        return None
    commands, seen = scene.visit([], place)
    others = [each for each in seen if kind(each) != kind(right)]
    if not others or commands[0] == scene.plan[0]:
        return None
    wrong = scene.rng.choice(others)
    commands.append(f"take {wrong} from {place}")
    rest = renamed(scene.plan[taken + 1 :], right, wrong)
    return (commands + rest, 0) if scene.works(commands) else None


FAULTS = (wrong_object, dropped_step, wrong_receptacle, wandering, wrong_plan)


def plant(game: str, fault: Callable[[Scene], Planted], seed: int) -> Case | None:
    spec = AlfworldSpec(game=game)
    blank = Case(id=game, task_id=game, environment=spec, outcome="failed", steps=())
    with closing(spec.open(blank, SandboxOptions())) as environment:

        def play(commands: list[str]) -> list[Step] | None:
            with closing(environment.start()) as live:
                actions = [Command(text=command) for command in commands]
                steps = [Step.of(action, live.step(action)) for action in actions]
                return None if live.judge().passed else steps

        opening = environment.opening()
        scene = Scene(
            plan=list(map(str, environment.reference())),
            receptacles=NAME.findall(opening.partition("Your task")[0]),
            play=play,
            placing=games.read_game(game).grammar.placing,
            rng=random.Random(f"{seed} {game}"),
        )
        for _ in range(TRIES):
            if (planted := fault(scene)) and (steps := play(planted[0])):
                name = "-".join([fault.__name__.replace("_", "-"), *game.split("/")[-3:-1]])
                fields = {
                    "task": opening,
                    "steps": tuple(steps),
                    "labelled_steps": (planted[1] + 1,),
                }
                return blank.model_copy(update={"id": name, **fields})
    return None


def planted_cases(count: int, seed: int) -> Iterator[Case]:
    """The faults take turns. A game is used once, and passed over if the fault does not fit."""
    folder = games.data_folder()
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.tw-pddl"))
    random.Random(seed).shuffle(names)
    unused = iter(names)
    for made, fault in zip(range(count), cycle(FAULTS)):
        if not (case := next(filter(None, (plant(game, fault, seed) for game in unused)), None)):
            raise SpanmendError(f"the {len(names)} games in ALFWORLD_DATA gave only {made} cases")
        yield case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=110)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        for case in planted_cases(arguments.count, arguments.seed):
            only_defaults = {name for name, value in case if not value}
            print(case.model_dump_json(exclude=only_defaults), flush=True)
    except SpanmendError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
