"""The `environment` of an ALFWorld case. Reading it needs no ALFWorld."""

import re
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import PurePosixPath
from typing import Literal

from pydantic import field_validator

from spanmend.cases.case import Case, Language
from spanmend.environments.alfworld import games
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.errors import EnvironmentFailure, how_to_install
from spanmend.sandboxes.protocol import SandboxOptions


class AlfworldSpec(OpenableSpec):
    kind: Literal["alfworld"] = "alfworld"
    game: str
    """Relative to ALFWORLD_DATA. It is no Path, which would be sought beside the case file."""

    action_kinds = frozenset({"command"})
    fidelity = Fidelity(
        {
            "surrounding_space": str.strip,
            # ReAct drops this sentence, and so do the harnesses that descend from it.
            "arrival": partial(re.compile(r"^You arrive at loc \d+\. ").sub, ""),
        },
        exact=True,
    )

    @field_validator("game")
    @classmethod
    def _is_a_game_in_the_data(cls, game: str) -> str:
        path = PurePosixPath(game)
        if path.is_absolute() or ".." in path.parts or "\0" in game or path.suffix != ".tw-pddl":
            raise ValueError("should be the path of a .tw-pddl file within ALFWORLD_DATA")
        return str(path)

    @property
    def language(self) -> Language:
        return "text"

    @property
    def own_check(self) -> str:
        return f"whether the ALFWorld game {self.game} is won"

    def open(self, case: Case, options: SandboxOptions) -> Environment:
        self.require(options)
        game = games.read_game(self.game)
        from spanmend.environments.alfworld.environment import AlfworldEnvironment  # takes a second

        return AlfworldEnvironment(case, game)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        try:
            *_, textworld = map(version, ("alfworld", "fast-downward-textworld", "textworld"))
        except PackageNotFoundError:
            raise EnvironmentFailure(
                f"alfworld cases need the alfworld extra. {how_to_install('alfworld')}"
            ) from None
        # The engine is reached through its private parts, and runs game files in this process.
        if not re.match(r"1\.8\.", textworld):
            raise EnvironmentFailure(
                f"alfworld cases need TextWorld 1.8, and this is {textworld}. "
                "Run `pip install 'textworld[pddl]==1.8.*'`"
            )
        games.data_folder()
