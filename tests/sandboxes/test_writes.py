"""What a step wrote, as it is read from outside, on each sandbox."""

from contextlib import closing

import pytest

from spanmend.cases.actions import Command
from spanmend.environments.protocol import open_environment
from spanmend.sandboxes.protocol import SandboxOptions
from tests.docker_engine import both_sandboxes
from tests.helpers import parse, shell_case

LIST = "find /app /etc/group /var/tmp ! -type d -printf '%p %y %m %s %T@ %l\\n' -o -print | sort"
STEPS = {
    "ls": set(),
    "printf 2 | dd of=d/f conv=notrunc status=none": {"/app/d/f"},
    "mv d e": {"/app/d", "/app/d/f", "/app/e", "/app/e/f"},
    "chmod 700 e; ln -s /nowhere $'odd\\n\\xff'": {"/app/e", "/app/odd\n\udcff"},
    "rm -r e; touch e; rm /etc/group": {"/app/e", "/app/e/f", "/etc/group"},
    "rmdir /var/tmp; mkdir -m 700 /var/tmp": {"/var/tmp"},
}


@pytest.mark.parametrize("sandbox", both_sandboxes)
def test_the_writes_are_named_and_rebuild_the_state(sandbox):
    case = parse(shell_case(setup=["mkdir d; echo 1 > d/f"], check="true", shell="persistent"))
    with closing(open_environment(case, SandboxOptions(backend=sandbox))) as environment:
        state = {}
        with closing(environment.start()) as live:
            live.watch_writes()
            for command, paths in STEPS.items():
                live.step(Command(text=command))
                state |= (written := live.writes())
                # An overlay also copies the image's folders in which something changes.
                assert written.keys() - {"/etc", "/var"} == paths, command
            listed = live.step(Command(text=LIST)).output
        with closing(environment.start_with(state)) as rebuilt:
            assert rebuilt.step(Command(text=LIST)).output == listed


def test_a_link_to_a_file_of_the_host_is_read_as_a_link(tmp_path):
    (tmp_path / "private").write_text("of the host")
    case = parse(shell_case(check="true"))
    with (
        closing(open_environment(case, SandboxOptions())) as environment,
        closing(environment.start()) as live,
    ):
        live.watch_writes()
        live.step(Command(text=f"ln -s {tmp_path} folder; ln -s {tmp_path}/private file"))
        contents = {environment.files.content(each) for each in live.writes().values()}
    assert contents == {bytes(tmp_path), bytes(tmp_path / "private")}
