"""Game files under ALFWORLD_DATA. Only the operator puts them there."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from spanmend.environments.alfworld.grammars import Grammar, grammar_of
from spanmend.errors import EnvironmentFailure, describe_invalid

MAX_GAME_BYTES = 4 * 1024**2
_FETCH = "Run `export ALFWORLD_DATA=~/.cache/alfworld`, and `alfworld-download` to fetch the games"


class _Texts(BaseModel):
    pddl_domain: str = Field(min_length=1)
    pddl_problem: str = Field(min_length=1)
    grammar: str


@dataclass(frozen=True)
class Game:
    name: str
    sha256: str
    grammar: Grammar
    texts: dict[str, str]
    """As TextWorld loads them."""


def data_folder() -> Path:
    if not (folder := os.environ.get("ALFWORLD_DATA")):
        raise EnvironmentFailure(
            f"alfworld cases need ALFWORLD_DATA, the folder that holds json_2.1.1. {_FETCH}"
        )
    if not Path(folder).is_dir():
        raise EnvironmentFailure(f"ALFWORLD_DATA is {folder}, which is no folder. {_FETCH}")
    return Path(folder).resolve()


def read_game(name: str) -> Game:
    content = _content(name)
    try:
        texts = _Texts.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise EnvironmentFailure(f"{name} is no game file: {describe_invalid(error)}") from None
    if not (grammar := grammar_of(texts.grammar)):
        raise EnvironmentFailure(f"{name} is written in neither of ALFWorld's grammars")
    return Game(name, hashlib.sha256(content).hexdigest(), grammar, texts.model_dump())


def _content(name: str) -> bytes:
    folder = data_folder()
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder):
            raise EnvironmentFailure(f"a link leads {name} out of ALFWORLD_DATA")
        if not path.is_file():
            raise EnvironmentFailure(
                f"ALFWORLD_DATA holds no game {name}. It should be the folder that holds "
                "json_2.1.1; `alfworld-download` fetches the games into it"
            )
        if path.stat().st_size > MAX_GAME_BYTES:
            raise EnvironmentFailure(f"{name} is no game file: it holds more than 4 MiB")
        return path.read_bytes()
    except (OSError, RuntimeError) as error:  # the latter is a loop of links
        why = getattr(error, "strerror", "its links form a loop")
        raise EnvironmentFailure(f"{name} cannot be read: {why}") from None
