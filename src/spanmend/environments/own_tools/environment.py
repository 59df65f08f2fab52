"""A team's own tools behind the bridge. The two guests beside this file do the work."""

import json
import sys
from pathlib import Path

from pydantic import JsonValue

from spanmend.cases.case import Case
from spanmend.environments.bridge.environment import BridgeEnvironment, Guest, LiveGuest
from spanmend.environments.bridge.interpreter import ask
from spanmend.environments.bridge.warm import WarmGuests
from spanmend.environments.chat import Briefing
from spanmend.environments.own_tools.outputs import A_REFUSAL, is_a_repr
from spanmend.environments.own_tools.spec import HOW_TO_RUN_THEM, Functions, OwnToolsSpec
from spanmend.errors import EnvironmentFailure, require_extra
from spanmend.sandboxes.choose import uses_docker
from spanmend.sandboxes.project import Project
from spanmend.sandboxes.protocol import SandboxOptions

_OFFLINE = {
    "PYTHONDONTWRITEBYTECODE": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    # A module that also makes its agent's client cannot be imported without a key.
    **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "none"),
    "PIP_RETRIES": "0",
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
}


class OwnToolsEnvironment(BridgeEnvironment):
    shares_its_start = True

    def __init__(self, spec: OwnToolsSpec, case: Case, options: SandboxOptions) -> None:
        if not (spec.source and spec.files):
            raise EnvironmentFailure(f"nothing runs its tools; {HOW_TO_RUN_THEM}")
        config: dict[str, JsonValue] = {
            **spec.source.model_dump(),
            "metadata": spec.metadata,
            "refusal": A_REFUSAL.pattern,
            "as_repr": any(
                is_a_repr(step.output or "") for step in case.steps if not step.exit_code
            ),
        }
        # The host's programs cannot run in Docker, unless the operator names one that can.
        project = (
            None if uses_docker(options) or not options.project else Project.at(options.project)
        )
        mounts: tuple[Path, ...]
        if isinstance(spec.source, Functions):
            script, python, mounts = (
                "functions.py",
                options.python or (project and project.python),
                (),
            )
        else:
            script, python = "mcp_server.py", _python_with_the_sdk()
            mounts = (
                *(project.tools if project else ()),
                *(ask(options.python).mounts() if options.python else ()),
            )
            config |= _where_its_programs_are(project, options)
        guest = Guest(
            script=Path(__file__).with_name(script),
            name=spec.source.module if isinstance(spec.source, Functions) else "the MCP server",
            config=config,
            fidelity=spec.fidelity,
            files=spec.files,
            mounts=mounts,
            env=_OFFLINE,
            timeout=spec.timeout,
        )
        super().__init__(guest, case, options.model_copy(update={"python": python}))
        self.spec, self._warm = spec, WarmGuests(self)

    def schemas(self) -> tuple[dict[str, JsonValue], ...]:
        """Give the tools as the agent was shown them, or else as they describe themselves."""
        return self.spec.schemas or self.description().tools

    def briefing(self) -> Briefing:
        return Briefing(system_prompt=self.spec.system_prompt, tools=self.schemas())

    def instructions(self) -> str:
        tools = "\n".join(json.dumps(each, ensure_ascii=False) for each in self.schemas())
        return f"{self.spec.system_prompt}\n\nThe tools:\n{tools}".strip()

    def start_shared(self) -> LiveGuest:
        return LiveGuest(self, *self._warm.take())

    def close(self) -> None:
        try:
            self._warm.close()
        finally:
            super().close()


def _python_with_the_sdk() -> Path:
    require_extra("mcp", "--mcp needs", "mcp")
    return Path(sys.executable)


def _where_its_programs_are(
    project: Project | None, options: SandboxOptions
) -> dict[str, JsonValue]:
    """The files are unpacked elsewhere, so links there lead to the project's environments."""
    folders = [options.python.parent] if options.python else []
    folders += project.folders_of_programs if project else []
    own = (
        [each for each in project.environments if each.is_relative_to(project.root)]
        if project
        else []
    )
    links: dict[str, JsonValue] = {str(e.relative_to(project.root)): str(e) for e in own if project}
    return {"path": [*map(str, folders)], "links": links}
