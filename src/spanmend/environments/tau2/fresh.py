"""Fresh environments for tau2's own evaluator, which load only the records that are used.

Loading and hashing two whole databases would take half a second. Unlike a search's worlds, these
take no tool's word that it only reads, and share no record with any other.
"""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from spanmend.environments.tau2 import library
from spanmend.environments.tau2.tables import CopyOnReadTable
from spanmend.environments.tau2.world import FrozenWorld, Tau2World


def constructor_for(domain: str, task: Any) -> Callable[..., Any]:
    """Give what builds the environments of one evaluation."""
    if task.initial_state and task.initial_state.initialization_data:  # that rebuilds the tables
        return library.registry.get_env_constructor(domain)  # type: ignore[no-any-return]
    worlds: list[Tau2World] = []

    def construct(solo_mode: bool = False) -> Any:
        worlds.append(world := _unused(domain, solo_mode).thaw())
        for kit in world.toolkits:
            kit.get_db_hash = partial(_hash_of_the_used, kit, worlds)
        return world.env

    return construct


@cache
def _unused(domain: str, solo: bool) -> FrozenWorld:
    return Tau2World(library.registry.get_env_constructor(domain)(solo_mode=solo)).freeze()


def _hash_of_the_used(kit: Any, worlds: list[Tau2World]) -> Any:
    """A record that no tool in any of the worlds has had in its hands is equal in all."""
    narrowed = {
        name: {key: table[key] for key in {*_used(name, worlds)} if key in table}
        for name, table in vars(kit.db).items()
        if isinstance(table, CopyOnReadTable)
    }
    (narrow := copy.copy(kit)).db = kit.db.model_copy(update=narrowed)
    return type(kit).get_db_hash(narrow)


def _used(name: str, worlds: list[Tau2World]) -> Iterator[str]:
    for world in worlds:
        for each, table in world.parts():
            if each == name and isinstance(table, CopyOnReadTable):
                yield from (*table.own, *table.removed)
