"""ToolSandbox behind the bridge. guest.py does the work."""

import math
import re
from itertools import zip_longest
from pathlib import Path

from pydantic import TypeAdapter

from spanmend.cases.case import Case
from spanmend.environments.bridge.environment import BridgeEnvironment, Guest, LiveGuest
from spanmend.environments.protocol import Standing
from spanmend.environments.toolsandbox.spec import ToolSandboxSpec
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import SandboxOptions

_ONLINE = re.compile(r"^ValueError: (\w+ allows tools that call RapidAPI: .+)\Z", re.MULTILINE)
_FLAG = TypeAdapter(bool)
_SCORES = TypeAdapter(tuple[float, ...])


class ToolSandboxEnvironment(BridgeEnvironment):
    def __init__(self, spec: ToolSandboxSpec, case: Case, options: SandboxOptions) -> None:
        guest = Guest(
            script=Path(__file__).with_name("guest.py"),
            config=spec.model_dump(mode="json"),
            fidelity=spec.fidelity,
            env={"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        super().__init__(guest, case, options)
        self.spec = spec

    def beyond_repair(self) -> str | None:
        """Of a case that no importer made, only the guest can tell which tools it allows."""
        if self.spec.tools is None:
            try:
                self.description()
            except EnvironmentFailure as failure:
                if not (online := _ONLINE.search(str(failure))):
                    raise
                return online[1]
        return None

    def start(self, *, confirming: bool = False) -> "_Conversation":
        return _Conversation(self, self.new_guest())


class _Conversation(LiveGuest):
    _environment: ToolSandboxEnvironment

    def standing(self) -> Standing:
        over = not self._channel or self._channel.call("over", gives=_FLAG)
        return super().standing().model_copy(update={"over": over})

    def differences(self) -> tuple[str, ...] | None:  # type: ignore[override]
        recorded = self._environment.spec.milestones
        if recorded is None or self._channel is None:
            return None
        replayed = self._channel.call("milestones", gives=_SCORES)
        return tuple(
            f"milestone {number}"
            for number, (was, now) in enumerate(zip_longest(recorded, replayed, fillvalue=-1.0), 1)
            if not math.isclose(was, now, abs_tol=1e-4)
        )
