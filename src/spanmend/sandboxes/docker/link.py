"""One container, from its start to its end.

Its pid 1 is a bash that runs what it is sent over the attached socket. That costs a fraction of an
`exec` for each step, needs no folder shared with the engine, and ends the container with its owner.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from signal import Signals
from typing import Any

from docker.errors import APIError, NotFound

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.docker.engine import Engine, failing_as
from spanmend.sandboxes.docker.streams import STDERR, STDOUT, Streams
from spanmend.sandboxes.processes import Processes
from spanmend.sandboxes.protocol import DRIVER_PATH
from spanmend.sandboxes.scripts import CONTROL, DRIVER_START, report
from spanmend.sandboxes.session import SECONDS_TO_ANSWER, Sink

BORN = f"{CONTROL}/born"
"""A file that is older than any change to the container."""
_QUICKEST_POLL, _SLOWEST_POLL = 0.002, 0.05
_CONFLICT = 409
_LONGEST_INLINE = 4096

# Descriptors 3 and 4 are the attached streams, 5 the lasting shell's steps, 7 and 8 a job's pipes.
# A relay copies a pipe to a stream while its job runs; afterwards a drain throws the rest away.
# Bash now and then misses the end of a child, whose zombie seems alive until the next SIGCHLD.
# Only builtins run between a timeout and the killing, when no process may be left to be had.
_DRIVER = f"""{DRIVER_START}
hash cat head ln mkfifo rm stat; [[ $__env && $__setsid ]] || exit
exec 3>&1 4>&2 >/dev/null 2>&1; set -m; cd {CONTROL} || exit
mkfifo steps && ln -s /proc/1/fd/4 reports && exec 5<>steps || exit
: > born; read -t 0.02 -u 5
__relay() {{ kill -0 "${{__relays[$1]}}" || {{ cat <&$1 >&$(($1 - 4)) & __relays[$1]=$!; }}; }}
__open() {{ mkfifo $2 && eval "exec $1<>$2" && __relay $1; }}
__start() {{ ( . ./$1.job ) </dev/null 3>&- 4>&- 5>&- 7>&- 8>&- & __pid=$! __job=$1; }}
__poll() {{
    kill -CHLD $$
    for __fd in "${{!__relays[@]}}"; do __relay $__fd; done
    [[ -z $__pid ]] || kill -0 $__pid ||
        {{ wait $__pid; {report("$__job exit $?", ">&4")}; __pid=; }}
}}
__release() {{ kill -9 "${{__relays[@]}}"; wait "${{__relays[@]}}"; __relays=(); }}
__drain() {{
    [[ -p $2 && ! -L $2 ]] || return
    exec 9<$2; eval "exec $1>&-"; read -t 0.01 -N 1 -u 9
    (($? == 1)) || {{ cat <&9 7>&- 8>&- & }}
    exec 9<&-
}}
__stats() {{
    for __file in /proc/[0-9]*/stat; do
        __stat=; read -r -d '' __stat <$__file; printf '%s\\0' "$__stat"
    done
}}
"""


def remove_container(engine: Engine, container: str) -> None:
    """Returns once it is gone, also if the engine had begun to remove it by itself."""
    with suppress(NotFound):
        try:
            engine.api.remove_container(container, force=True, v=True)
        except APIError as error:
            if error.status_code != _CONFLICT:
                raise
            engine.api.wait(container, condition="removed", timeout=SECONDS_TO_ANSWER)


class DockerLink:
    def __init__(self, engine: Engine, image: str, labels: dict[str, str], host: Any) -> None:
        self.processes = _SeenByTheDriver(self.ask)
        self._asked = 0
        with ExitStack() as cleanup:
            self.container: str = engine.api.create_container(
                image,
                entrypoint=["bash", "--norc", "-s"],
                command=[],
                environment={"PATH": DRIVER_PATH, "BASH_ENV": "", "LC_ALL": "C"},
                user="0:0",
                working_dir="/",
                hostname="sandbox",
                stdin_open=True,
                volumes=[CONTROL],
                healthcheck={"test": ["NONE"]},
                labels=labels,
                host_config=host,
                use_config_proxy=False,
            )["Id"]
            cleanup.callback(remove_container, engine, self.container)
            wanted = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._streams = Streams(engine.api.attach_socket(self.container, params=wanted))
            cleanup.callback(self._streams.close)
            with failing_as("Docker could not start bash"):
                engine.api.start(self.container)
            self._start_driver()
            self._cleanup = cleanup.pop_all()

    def _start_driver(self) -> None:
        said = BytesIO()
        self._streams.sinks[STDERR] = said.write
        try:
            self._tell(_DRIVER)
            self.ask(":")
        except (EnvironmentFailure, OSError) as failure:
            why = said.getvalue().decode(errors="replace").strip() or failure
            raise EnvironmentFailure(f"Docker could not start bash: {why}") from None
        del self._streams.sinks[STDERR]

    def ask(self, script: str) -> bytes:
        """What the driver prints. Not while a job's output is captured."""
        answer = BytesIO()
        self._streams.sinks[STDOUT] = answer.write
        self._tell(f"{{ {script}; }} >&3")
        self._reach_end(3)
        return answer.getvalue()

    def put(self, name: str, content: bytes | Path) -> None:
        if isinstance(content, bytes) and len(content) <= _LONGEST_INLINE:
            escaped = "".join(f"\\x{byte:02x}" for byte in content)
            self._tell(f"printf '{escaped}' > {name}")
            return
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        # Were `head` to fail, the driver would take the content for commands.
        # BusyBox's reads ahead, so nothing more is sent until it is done.
        self._asked += 1
        done = report(f"{self._asked} end 0", ">&3")
        self._tell(f"head -c {size} > {name} || exit; {done}")
        with BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            while chunk := file.read(1 << 20):
                self._streams.send(chunk)
        self._await(f"{self._asked} end")

    @contextmanager
    def capturing(self, job: int, out: Sink, err: Sink | None) -> Iterator[None]:
        self._streams.sinks = {STDOUT: out, **({STDERR: err} if err else {})}
        errors = f"__open 8 {job}.err" if err else f"ln -s {job}.out {job}.err"
        self._tell(f"__open 7 {job}.out; {errors}")
        yield
        for pipe in (7, 8) if err else (7,):
            self._flush(pipe)
        self._tell("__release")
        self._reach_end(3, 4)

    def start_job(self, job: int) -> None:
        self._tell(f"__start {job}")

    def send_step(self, job: int) -> None:
        self._tell(f"echo {job} >&5")

    def forget_steps(self) -> None:
        self._tell("while read -t 0 -u 5; do read -u 5; done")

    def wait(self, *reports: str, timeout: float) -> int | None:
        started = polled = time.monotonic()
        while (number := self._take(reports)) is None:
            if (now := time.monotonic()) > started + timeout:
                return None
            interval = min(max((now - started) / 8, _QUICKEST_POLL), _SLOWEST_POLL)
            if now - polled >= interval:
                self._tell("__poll")
                polled = now
            self._streams.receive(polled + interval - now)
        return number

    def clear(self, job: int) -> None:
        self._tell(f"__drain 7 {job}.out; __drain 8 {job}.err; rm -f {job}.*")

    def close(self) -> None:
        self._cleanup.close()

    def _tell(self, script: str) -> None:
        self._streams.send(f"{script}\n".encode())

    def _take(self, reports: Collection[str]) -> int | None:
        """Others stay: one that came during a question may be waited for next."""
        for each in self._streams.reports:
            if each[0] in reports:
                self._streams.reports.remove(each)
                return each[1]
        return None

    def _reach_end(self, *descriptors: int) -> None:
        """Read on until all that has been written to these has arrived."""
        ends = []
        for descriptor in descriptors:
            self._asked += 1
            self._tell(report(f"{self._asked} end 0", f">&{descriptor}"))
            ends.append(f"{self._asked} end")
        for end in ends:
            self._await(end)

    def _flush(self, pipe: int) -> None:
        """A step may have killed the relay, which can take a mark with it as it dies."""
        self._asked += 1
        for _ in range(SECONDS_TO_ANSWER):
            self._tell(f"__poll; {report(f'{self._asked} end 0', f'>&{pipe}')}")
            if self.wait(f"{self._asked} end", timeout=1) is not None:
                return
        raise EnvironmentFailure("the sandbox stopped answering")

    def _await(self, end: str) -> None:
        deadline = time.monotonic() + SECONDS_TO_ANSWER
        while self._take([end]) is None:
            if (left := deadline - time.monotonic()) <= 0:
                raise EnvironmentFailure("the sandbox stopped answering")
            self._streams.receive(left)


class _SeenByTheDriver(Processes):
    def __init__(self, ask: Callable[[str], bytes]) -> None:
        self._ask = ask

    def send(self, pids: Collection[int], number: Signals) -> None:
        self._ask(f"kill -s {number.name} {' '.join(map(str, pids))}")

    def _stats(self) -> list[bytes]:
        return self._ask("__stats").split(b"\0")
