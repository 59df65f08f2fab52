"""The parts of a Harbor task's task.toml that bear on a replay."""

import re
from collections.abc import Iterator
from shlex import join
from typing import Any, Literal

from pydantic import Field

from spanmend.importers.protocol import Part

_FROM_THE_HOST = re.compile(r"\$\{[^}:]+(?::-(.*))?\}")
_NetworkMode = Literal["public", "no-network", "allowlist"]


class _Section(Part):
    env: dict[str, str] = Field(default_factory=dict)
    network_mode: _NetworkMode | None = None
    user: str | int | None = None

    @property
    def variables(self) -> dict[str, str]:
        """Harbor fills `${NAME}` and `${NAME:-default}` from the host, which no sandbox sees."""
        values = {
            name: found[1] if (found := _FROM_THE_HOST.fullmatch(value)) else value
            for name, value in self.env.items()
        }
        return {name: value for name, value in values.items() if value is not None}

    @property
    def exports(self) -> str:
        given = [f"{name}={value}" for name, value in self.variables.items()]
        return f"export {join(given)}\n" if given else ""


class _Environment(_Section):
    docker_image: str | None = None
    workdir: str | None = None
    allow_internet: bool = True
    os: str = "linux"
    healthcheck: dict[str, Any] | None = None


class _Verifier(_Section):
    timeout_sec: float = 600
    environment_mode: Literal["shared", "separate"] | None = None
    environment: dict[str, Any] | None = None


class _Package(Part):
    name: str = ""


class TaskConfig(Part):
    task: _Package = Field(default_factory=_Package)
    environment: _Environment = Field(default_factory=_Environment)
    agent: _Section = Field(default_factory=_Section)
    verifier: _Verifier = Field(default_factory=_Verifier)
    solution: _Section = Field(default_factory=_Section)
    steps: list[Any] = Field(default_factory=list)

    @property
    def has_a_separate_verifier(self) -> bool:
        return self.verifier.environment_mode == "separate" or self.verifier.environment is not None

    @property
    def asks_for_network(self) -> bool:
        """A sandbox has all of the network or none, and its check has what its steps have."""
        return self._network_of(self.agent) == "public"

    def warnings(self) -> Iterator[str]:
        """Name what a replay does otherwise than Harbor."""
        for section in (self.environment, self.verifier, self.solution):
            for name in sorted(section.env.keys() - section.variables.keys()):
                yield f"task.toml takes {name} from the host, so it is not set"
        granted = "public" if self.asks_for_network else "no-network"
        for role, section in (("agent", self.agent), ("verifier", self.verifier)):
            if (mode := self._network_of(section)) != granted:
                yield f"the {role}'s network_mode is {mode}, and is replayed as {granted}"
            if section.user not in (None, "root", "0", 0):
                yield f"the {role} ran as the user {section.user}, and is replayed as root"
        if self.environment.healthcheck:
            yield "the task's healthcheck awaits a service, which a replay does not start"

    def _network_of(self, phase: _Section) -> _NetworkMode:
        older: _NetworkMode = "public" if self.environment.allow_internet else "no-network"
        return phase.network_mode or self.environment.network_mode or older
