"""Environments, importers and proposers are found through entry points, built-in ones included."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

Role = Literal["environment", "importer", "proposer"]


@cache
def installed(role: Role) -> dict[str, EntryPoint]:
    points = entry_points(group=f"spanmend.{role}s")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def load(role: Role, name: str) -> Any:
    """Raises ValueError, listing the installed names, for an unknown one."""
    if name not in installed(role):
        raise ValueError(f"unknown {role} {name!r}; choose from {', '.join(installed(role))}")
    return installed(role)[name].load()
