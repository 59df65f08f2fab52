"""A tau2 environment that can be copied, keyed and compared in well under a millisecond."""

import copy
import hashlib
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from spanmend.environments.tau2 import library
from spanmend.environments.tau2.tables import CopyOnReadTable, Records, canonical

_TOOLKITS = ("tools", "user_tools")
_IS_READ: dict[tuple[object, ...], bool] = {}
"""By the toolkits' classes and a tool's name. Asking tau2 takes longer than most calls do."""


class _Known(NamedTuple):
    glance: bytes
    state: bytes


class Tau2World:
    """`env` is tau2's own environment, with each table of its databases swapped for a copy."""

    def __init__(self, env: Any, known: _Known | None = None) -> None:
        self.env = env
        self._known = known
        self.toolkits = [kit for name in _TOOLKITS if (kit := getattr(env, name)) is not None]
        for kit in self.toolkits:
            for name, value in vars(kit.db).items():
                if isinstance(value, dict):
                    vars(kit.db)[name] = CopyOnReadTable(Records(value))
        self._tables = [
            value
            for kit in self.toolkits
            for value in vars(kit.db).values()
            if isinstance(value, CopyOnReadTable)
        ]

    def has_tool(self, tool: str) -> bool:
        return any(kit.has_tool(tool) for kit in self.toolkits)

    def is_read(self, tool: str) -> bool:
        if (key := (*map(type, self.toolkits), tool)) not in _IS_READ and self.has_tool(tool):
            kits = (kit for kit in self.toolkits if kit.has_tool(tool))
            _IS_READ[key] = all(kit.tool_type(tool).value == "read" for kit in kits)
        return _IS_READ.get(key, False)

    @contextmanager
    def changing(self, *, only_reading: bool = False) -> Iterator[Any]:
        """Every use of `env` that may change it goes through here."""
        for table in self._tables:
            table.only_reading = only_reading
        if not only_reading:
            self._known = None
        with quiet():
            yield self.env
        for table in self._tables:
            table.drop_unchanged()

    def state(self) -> bytes:
        """Most steps are reads, and after those a glance, as JSON, shows that it is as it was."""
        toolkits = [vars(kit) for kit in self.toolkits]
        contents = [{**each, "db": vars(each["db"])} for each in toolkits]
        with quiet():
            glance = to_json(contents, fallback=canonical, bytes_mode="hex")
        if not (self._known and self._known.glance == glance):
            self._known = _Known(glance, hashlib.sha256(canonical(toolkits)).digest())
        return self._known.state

    def freeze(self) -> "FrozenWorld":
        return FrozenWorld(self.env, [table.shared for table in self._tables], self._known)

    def parts(self) -> Iterator[tuple[str, Any]]:
        """Give each table, or other part of a database, with its name."""
        return (part for kit in self.toolkits for part in vars(kit.db).items())

    def databases(self) -> list[dict[str, Any]]:
        """Equal for two worlds of one start exactly when tau2's hashes of their databases are."""
        with quiet():
            return [
                {name: _comparable(value) for name, value in vars(kit.db).items()}
                for kit in self.toolkits
            ]


class FrozenWorld:
    def __init__(self, env: Any, shared: list[Records], known: _Known | None) -> None:
        self._known = known
        self._env = copy.copy(env)
        self._shared = shared  # a pickle refers to these, and does not keep them alive
        self.toolkits = pickle.dumps({name: vars(self._env).pop(name) for name in _TOOLKITS})

    def thaw(self) -> Tau2World:
        env = copy.copy(self._env)
        vars(env).update(pickle.loads(self.toolkits))
        return Tau2World(env, self._known)


def start_world(domain: str, task: Any, *, solo: bool) -> Tau2World:
    initial = task.initial_state
    data = initial and initial.initialization_data
    actions = initial and initial.initialization_actions
    if data:  # tau2 applies it by rebuilding the database, which a Table cannot go through
        env = _construct(domain, solo)
        env.set_state(data, actions, [])
        return Tau2World(env)
    world = pristine(domain, solo).thaw()
    with world.changing() as env:
        env.set_state(None, actions, [])
    return world


@contextmanager
def quiet() -> Iterator[None]:
    """tau2's tools store arguments of the wrong type, and pydantic then warns at every dump."""
    with warnings.catch_warnings(action="ignore"):
        yield


@cache
def pristine(domain: str, solo: bool) -> FrozenWorld:
    return Tau2World(_construct(domain, solo)).freeze()


def _construct(domain: str, solo: bool) -> Any:
    return library.registry.get_env_constructor(domain)(solo_mode=solo)


def _comparable(value: Any) -> Any:
    if isinstance(value, CopyOnReadTable):
        shared = value.shared.records
        now = {key: _comparable(value.own.get(key)) for key in (*value.own, *value.removed)}
        return {key: each for key, each in now.items() if each != _comparable(shared.get(key))}
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    return library.get_dict_hash(value.model_dump() if isinstance(value, BaseModel) else value)
