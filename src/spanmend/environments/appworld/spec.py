"""The `environment` of an AppWorld case. It names a task, and holds none of AppWorld's data."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.environments.shell.normalisers import NORMALISERS
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.protocol import SandboxOptions

_HOW_TO_INSTALL = (
    "In a virtual environment of its own, run "
    "`pip install appworld==0.1.3.post1 && appworld install && appworld download data`"
)
_SECONDS_TO_SAVE = 30


class AppWorldSpec(OpenableSpec):
    """The defaults are the engine's."""

    kind: Literal["appworld"] = "appworld"
    task: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=100)
    random_seed: int | None = 100
    raise_on_failure: bool = True
    timeout: int = Field(default=100, gt=0, le=MAX_TIMEOUT)

    action_kinds = frozenset({"code"})
    # The engine's clock is frozen, so times need no masking.
    fidelity = Fidelity(
        {name: NORMALISERS[name] for name in ("line_ends", "addresses")}, strict=True
    )

    @property
    def own_check(self) -> str:
        return f"AppWorld's own tests of task {self.task}"

    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.bridge.environment import BridgeEnvironment, Guest

        self.require(options)
        data, here = _data(), Path(__file__).parent
        task = data / "tasks" / self.task
        shown = (data / "base_dbs", data / "api_docs", task / "dbs", task / "specs.json")
        hidden = task / "ground_truth"
        if missing := next((path for path in (task, *shown, hidden) if not path.exists()), None):
            raise EnvironmentFailure(f"the task {self.task} needs {missing}, which does not exist")
        config: dict[str, JsonValue] = {**self.model_dump(mode="json"), "data": str(data)}
        judge = Guest(here / "judge.py", config, self.fidelity, mounts=(*shown, hidden))
        # The engine's own timeout comes first, and keeps the state.
        timeout = self.timeout + _SECONDS_TO_SAVE
        world = Guest(
            here / "world.py",
            config,
            self.fidelity,
            mounts=shown,
            timeout=timeout,
            protects_reference=True,
            judge=judge,
        )
        return BridgeEnvironment(world, case, options)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        from spanmend.environments.bridge.environment import require_bridge

        require_bridge(options, "appworld", _HOW_TO_INSTALL)
        _data()


def _data() -> Path:
    root = os.environ.get("APPWORLD_ROOT")
    if root and (data := Path(root, "data")).joinpath("tasks").is_dir():
        return data.resolve()
    found = f"{root} holds no data/tasks" if root else "it is not set"
    raise EnvironmentFailure(
        f"APPWORLD_ROOT should name the folder in which you ran `appworld download data`; {found}"
    )
