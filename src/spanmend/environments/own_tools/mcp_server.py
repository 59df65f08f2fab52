"""A guest of the bridge, which starts an MCP server on stdio and calls it through the MCP SDK."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client
from spanmend_bridge import serve  # type: ignore[import-not-found]

_SECONDS_TO_START, _TAIL = 120, 1000
_CANNOT_RUN = (126, 127)


class McpServer:
    def __init__(self, config: dict[str, Any]) -> None:
        self._config, self._running = config, ExitStack()
        for link, target in config["links"].items():
            if Path(link).parent.is_dir() and not os.path.lexists(link):
                Path(link).symlink_to(target)
        self._env = {**os.environ, "PATH": os.pathsep.join([*config["path"], os.environ["PATH"]])}
        del self._env["PYTHONPATH"]
        server = StdioServerParameters(
            command="bash", args=["-c", config["command"]], env=self._env
        )
        self._complaints = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._portal = portal = self._running.enter_context(start_blocking_portal())
        streams = portal.wrap_async_context_manager(stdio_client(server, self._complaints))
        session = ClientSession(*self._running.enter_context(streams))
        self._session: Any = self._running.enter_context(portal.wrap_async_context_manager(session))
        try:
            portal.start_task_soon(self._session.initialize).result(_SECONDS_TO_START)
        except Exception as error:
            self._give_up(f"did not start ({error or 'no answer'})")

    def versions(self) -> dict[str, str]:
        return {"mcp": f"MCP SDK {version('mcp')}"}

    def tools(self) -> list[dict[str, Any]]:
        listed = self._portal.call(self._session.list_tools).model_dump(by_alias=True, mode="json")
        return [
            {
                "name": e["name"],
                "description": e["description"] or "",
                "parameters": e["inputSchema"],
            }
            for e in listed["tools"]
        ]

    def step(self, action: dict[str, Any]) -> tuple[int, str]:
        call = partial(self._session.call_tool, action["name"], action["arguments"])
        try:
            result = self._portal.call(call).model_dump(
                by_alias=True, mode="json", exclude_none=True
            )
        except Exception as error:
            if not hasattr(error, "error") or "Connection closed" in str(error):
                self._give_up(f"failed in {action['name']} ({error!r})")
            return 1, f"Error: {error}"
        output = "\n".join(
            part.get("text") or json.dumps(part)
            for part in result["content"]
            if part.get("text") != ""
        )
        return int(bool(result.get("isError") or re.match(self._config["refusal"], output))), output

    def judge(self) -> tuple[bool, str]:
        self._running.close()
        ran = subprocess.run(
            ["bash", "-c", self._config["verify"]],
            env=self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        said = ran.stdout[-_TAIL:].decode(errors="replace").strip()
        if ran.returncode in _CANNOT_RUN:
            sys.exit(f"--verify could not run: {said}")
        return ran.returncode == 0, f"the check exited {ran.returncode}{said and f': {said}'}"

    def _give_up(self, what: str) -> None:
        self._complaints.seek(0)
        printed = self._complaints.read()[-_TAIL:].strip() or "nothing"
        sys.exit(f"the MCP server {what}. The sandbox has no network. It printed: {printed}")


if __name__ == "__main__":
    serve(McpServer)
