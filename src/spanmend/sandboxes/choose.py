"""Which sandbox to use. There is no unconfined fallback."""

import sys
from contextlib import closing
from functools import cache
from pathlib import Path

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes import scratch
from spanmend.sandboxes.bubblewrap.sandbox import Bubblewrap
from spanmend.sandboxes.image_archive import needs_building
from spanmend.sandboxes.protocol import HOST_IMAGE, SandboxBackend, SandboxOptions, Shell

NO_TOOLS_IN_DOCKER = (
    "this machine's own tools, such as a virtual environment or node_modules, cannot run in "
    "Docker, which is the only sandbox on macOS. Give --image, with the name of an image or the "
    "folder of a Dockerfile that has the project's dependencies. Add --workdir if it expects the "
    "project in another folder, and --verify if its tests are run otherwise. On Linux, bubblewrap "
    "needs none of these; see `spanmend doctor`"
)


def open_sandbox(
    options: SandboxOptions, image: str | Path | None = None, *, wants_network: bool = False
) -> SandboxBackend:
    """An image's build gets the network by the operator's grant alone, since a task whose steps
    must do without it has still been built with it."""
    if isinstance(image, Path) and needs_building(image):
        from spanmend.sandboxes.docker.build import built

        image = built(image, options)
    granted = options.model_copy(update={"allow_network": wants_network and options.allow_network})
    if not uses_docker(options):
        return Bubblewrap(granted, None if image == HOST_IMAGE else image)
    if options.tools:
        raise EnvironmentFailure(NO_TOOLS_IN_DOCKER)
    if image == HOST_IMAGE:
        raise EnvironmentFailure(
            "--image host needs bubblewrap, since Docker cannot run on the host's /usr. "
            "Give --sandbox bubblewrap, or another image"
        )
    from spanmend.sandboxes.docker.sandbox import Docker

    return Docker(granted, image)


def require_sandbox(options: SandboxOptions) -> None:
    """Clear away what killed runs left, and raise EnvironmentFailure, saying what to do, if no
    sandbox works here."""
    scratch.sweep()
    if not uses_docker(options):
        if fault := _fault_of_bubblewrap():
            raise EnvironmentFailure(f"{fault}\nOr use --sandbox docker.")
        return
    from spanmend.sandboxes.docker.engine import Engine

    try:
        Engine().api.close()
    except EnvironmentFailure as failure:
        if options.backend == "docker":
            raise
        raise EnvironmentFailure(
            f"shell cases need bubblewrap or Docker.\n{_fault_of_bubblewrap()}\n{failure}"
        ) from None


def uses_docker(options: SandboxOptions) -> bool:
    if options.backend == "auto":
        return _fault_of_bubblewrap() is not None
    return options.backend == "docker"


@cache
def _fault_of_bubblewrap() -> str | None:
    """Boots, forks and runs a command."""
    shell = Shell(workdir="/", env={"PATH": "/usr/bin"}, timeout=60)
    try:
        sandbox = Bubblewrap(SandboxOptions())
    except EnvironmentFailure as missing:
        return str(missing)
    try:
        with closing(sandbox):
            with closing(sandbox.boot()) as machine:
                machine.run(": > /probe", shell)
                if not (snapshot := machine.state_key() and machine.snapshot()):
                    raise EnvironmentFailure("a sandbox's files could not be read back")
            with closing(snapshot.fork()) as fork:
                if (seen := fork.run("test -f /probe", shell)).exit_code != 0:
                    raise EnvironmentFailure(f"a fork lost its files: {seen.output}")
    except EnvironmentFailure as failure:
        return (
            f"{failure}\nbubblewrap needs Linux 5.11 or later with user namespaces allowed, "
            "and TMPDIR on a local file system that is not itself an overlay."
        )
    return None


if __name__ == "__main__":  # for the set-up script
    try:
        require_sandbox(SandboxOptions.model_validate({"backend": sys.argv[1]}))
    except EnvironmentFailure as error:
        raise SystemExit(str(error)) from None
