"""Fresh environments for tau2's own evaluator, which load only the records that are used.

Loading and hashing two whole databases would take half a second. Unlike a search's worlds, these
take no tool's word that it only reads, and share no record with any other.
"""

import copy
import pickle
from collections import defaultdict
from functools import cache, cached_property, partial
from typing import Any

from pydantic import BaseModel

from spanmend.environments.tau2 import library
from spanmend.environments.tau2.tables import CopyOnReadTable, Records
from spanmend.environments.tau2.world import FrozenWorld, Tau2World


class FreshEnvironments:
    """Builds the environments of one evaluation. Their hashes are asked for once all have run."""

    def __init__(self, domain: str) -> None:
        self._domain = domain
        self._worlds: list[Tau2World] = []

    def __call__(self, solo_mode: bool = False) -> Any:
        self._worlds.append(world := _unused(self._domain, solo_mode).thaw())
        for kit in world.toolkits:
            kit.get_db_hash = partial(self._hash, kit)
        return world.env

    def _hash(self, kit: Any) -> Any:
        """tau2's own, of the records that have changed anywhere. All others are equal."""
        narrowed = {
            name: {key: table[key] for key in self._changed[name] if key in table}
            for name, table in vars(kit.db).items()
            if isinstance(table, CopyOnReadTable)
        }
        (narrow := copy.copy(kit)).db = kit.db.model_copy(update=narrowed)
        return type(kit).get_db_hash(narrow)

    @cached_property
    def _changed(self) -> dict[str, set[str]]:
        changed: dict[str, set[str]] = defaultdict(set)
        for name, table in (part for world in self._worlds for part in world.parts()):
            if isinstance(table, CopyOnReadTable):
                shared, used = table.shared, table.own.items()
                changed[name] |= table.removed | {
                    key
                    for key, record in used
                    if key not in shared.records or _dumped(record) != _as_shipped(shared, key)
                }
        return changed


def constructor_for(domain: str, task: Any) -> Any:
    if task.initial_state and task.initial_state.initialization_data:  # that rebuilds the tables
        return library.registry.get_env_constructor(domain)
    return FreshEnvironments(domain)


@cache
def _unused(domain: str, solo: bool) -> FrozenWorld:
    return Tau2World(library.registry.get_env_constructor(domain)(solo_mode=solo)).freeze()


@cache
def _as_shipped(shared: Records, key: str) -> bytes:
    return _dumped(shared.copy_of(key))


def _dumped(record: Any) -> bytes:
    """Equal bytes mean equal values, of equal types."""
    return pickle.dumps(record.model_dump() if isinstance(record, BaseModel) else record)
