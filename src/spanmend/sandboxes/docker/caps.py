"""Caps on Docker. The engine holds memory and processes, and this says when it had to."""

import re

from spanmend.sandboxes.docker.engine import Engine
from spanmend.sandboxes.docker.link import DockerLink
from spanmend.sandboxes.protocol import SandboxOptions

# The first file of each pair is that of cgroups v2. Only builtins run: no process may be left.
_EVENTS = """for __kind in memory.events memory/memory.oom_control pids.events pids/pids.events
do while read -r __line; do echo "$__kind $__line"; done </sys/fs/cgroup/$__kind; done"""


class ContainerCaps:
    seconds_between_looks = 2
    """To size a container, the engine reads through all that it has written."""

    def __init__(self, options: SandboxOptions, engine: Engine, link: DockerLink) -> None:
        self._options, self._engine, self._link = options, engine, link

    def begin(self) -> None:
        pass

    def look(self, *, ended: bool) -> None:
        if not ended:
            found = self._engine.api.containers(size=True, filters={"id": self._link.container})
            if sum(each.get("SizeRw", 0) for each in found) > self._options.max_disk * 1024**3:
                raise self._options.cap_hit("disk")
            return
        events = self._link.ask(_EVENTS)
        if re.search(rb"(?m)^memory\S+ oom_kill [1-9]", events):
            raise self._options.cap_hit("memory")
        if re.search(rb"(?m)^pids\S+ max [1-9]", events):
            raise self._options.cap_hit("processes")


def unenforced(engine: Engine) -> list[str]:
    """Name the flags that this engine cannot honour, as a rootless one without cgroups cannot."""
    info = engine.api.info()
    flags = {"MemoryLimit": "--max-memory", "PidsLimit": "--max-processes"}
    return [flag for ability, flag in flags.items() if not info.get(ability)]
