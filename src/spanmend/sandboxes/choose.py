"""Which sandbox to use. There is no unconfined fallback."""

from contextlib import closing
from functools import cache

from spanmend.errors import EnvironmentFailure, SpanmendError
from spanmend.sandboxes import scratch
from spanmend.sandboxes.bubblewrap.sandbox import Bubblewrap
from spanmend.sandboxes.protocol import Sandbox, SandboxOptions, Shell


def open_sandbox(options: SandboxOptions, *, wants_network: bool = False) -> Sandbox:
    return Bubblewrap(network=wants_network and options.allow_network, mounts=options.mounts)


def require_sandbox(options: SandboxOptions) -> None:
    """Clear away what killed runs left, then boot, fork and run a command.

    Raises EnvironmentFailure, saying what to do, if that does not work.
    """
    scratch.sweep()
    _probe(options)


@cache
def _probe(options: SandboxOptions) -> None:
    shell = Shell(workdir="/", env={"PATH": "/usr/bin"}, timeout=60)
    with closing(open_sandbox(options)) as sandbox:
        try:
            with closing(sandbox.boot()) as machine:
                machine.run(": > /probe", shell)
                if not (snapshot := machine.state_key() and machine.snapshot()):
                    raise EnvironmentFailure("a sandbox's files could not be read back")
            with closing(snapshot.fork()) as fork:
                if (seen := fork.run("test -f /probe", shell)).exit_code != 0:
                    raise EnvironmentFailure(f"a fork lost its files: {seen.output}")
        except EnvironmentFailure as failure:
            raise EnvironmentFailure(
                f"{failure}\nThe sandbox needs Linux 5.11 or later with user namespaces allowed, "
                "and TMPDIR on a local file system that is not itself an overlay."
            ) from None


if __name__ == "__main__":  # for the set-up script
    try:
        require_sandbox(SandboxOptions())
    except SpanmendError as error:
        raise SystemExit(str(error)) from None
