"""The one place that imports TextWorld and ALFWorld, and what makes them fit to run here."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
from textworld.envs.pddl import logic, textgen
from textworld.envs.pddl.pddl import PddlEnv

from spanmend.errors import EnvironmentFailure
from spanmend.text import clip

__all__ = ["AlfredDemangler", "PddlEnv", "fast_downward", "textworld"]

fast_downward = logic.fast_downward
_LONGEST_NAME = 1023  # the library copies names into buffers of 1024 bytes, unchecked
_turn = threading.RLock()
_idle: list[Any] = []


@contextmanager
def using(doing: str) -> Iterator[None]:
    """Around every use: the parsers and the translator keep their state in globals."""
    with _turn:
        try:
            yield
        except EnvironmentFailure:
            raise
        except (Exception, SystemExit) as error:  # the translator exits on some bad input
            why = clip(f"{type(error).__name__}: {error}", 300)
            raise EnvironmentFailure(f"TextWorld could not {doing}: {why}") from error


def borrow() -> Any:
    """A copy of the native library, which holds one game. TextWorld would load a new copy for
    each game, and never unload it."""
    return _idle.pop() if _idle else fast_downward.load_lib()


def give_back(native: Any) -> None:
    native.cleanup()
    _idle.append(native)


def _translate(*texts: str, **options: bool) -> tuple[Any, str]:
    argv = sys.argv  # which it overwrites
    try:
        task, sas = _pddl2sas(*texts, **options)
    finally:
        sys.argv = argv
    if max(map(len, sas.encode().splitlines())) > _LONGEST_NAME:
        raise ValueError("a name in it is too long")
    if "Atom dummy(val1)" in sas:  # the translator's stand-in, on which TextWorld trips
        raise ValueError("its goal is out of reach, or always met")
    return task, sas


# Most of TextWorld's time goes on parsing the same texts again. These are functions of the text
# alone, and it does not change what they return.
_pddl2sas = fast_downward.pddl2sas
fast_downward.pddl2sas = lru_cache(4)(_translate)
logic._PARSER.parse = lru_cache(2)(logic._PARSER.parse)
textgen._PARSER.parse = lru_cache(1024)(textgen._PARSER.parse)
textworld.logic._PARSER.parse = lru_cache(1024)(textworld.logic._PARSER.parse)
