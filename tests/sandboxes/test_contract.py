"""What every sandbox must do."""

import hashlib
import socket
import uuid
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.choose import open_sandbox
from spanmend.sandboxes.protocol import SandboxOptions, Shell
from tests import docker_engine
from tests.docker_engine import NEEDS_ENGINE
from tests.helpers import processes_with

FRESH = Shell(workdir="/tmp", env={"PATH": "/usr/bin"}, timeout=60)
LASTING = replace(FRESH, persistent=True)
LOOPBACK = ("127.0.0.1", 0)
both_shells = pytest.mark.parametrize("shell", [FRESH, LASTING], ids=["fresh", "persistent"])


@pytest.fixture(
    params=[
        "bubblewrap",
        pytest.param("bubblewrap on an image", marks=NEEDS_ENGINE),
        pytest.param("docker", marks=NEEDS_ENGINE),
    ]
)
def kind(request):
    return request.param


@pytest.fixture
def boot(kind):
    image = Path(docker_engine.DEBIAN) if "image" in kind else None
    with ExitStack() as stack:

        def boot(snapshot=None, **options):
            if snapshot:
                return stack.enter_context(closing(snapshot.fork()))
            granted = SandboxOptions(backend=kind.split()[0], **options)
            sandbox = stack.enter_context(closing(open_sandbox(granted, image, wants_network=True)))
            return stack.enter_context(closing(sandbox.boot()))

        yield boot


def output(machine, command, shell=FRESH):
    seen = machine.run(command, shell)
    assert seen.exit_code == 0, seen.output
    return seen.output


@both_shells
def test_gives_the_exit_code_and_both_streams_in_order(boot, shell):
    seen = boot().run("echo a; echo b >&2; echo c >/dev/stdout; (exit 7)", shell)
    assert (seen.exit_code, seen.output) == (7, "a\nb\nc\n")


@both_shells
def test_errors_read_as_they_do_from_bash(boot, shell):
    assert boot().run("nothing", shell).output == "bash: line 1: nothing: command not found\n"


def test_host_files_and_variables_are_out_of_reach(boot, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "canary")
    (tmp_path / "file").write_text("canary")
    machine = boot()
    assert machine.run(f"cat {tmp_path}/file", FRESH).exit_code == 1
    assert "canary" not in output(machine, "env; cat /proc/1/environ")
    machine.run("touch /usr/spanmend-test", FRESH)
    assert not Path("/usr/spanmend-test").exists()
    assert boot().run("ls /usr/spanmend-test", FRESH).exit_code == 2


def test_a_named_mount_is_read_only(boot, tmp_path):
    (tmp_path / "file").write_text("shown")
    machine = boot(mounts=(tmp_path,))
    assert output(machine, f"cat {tmp_path}/file") == "shown"
    assert machine.run(f"echo x > {tmp_path}/file", FRESH).exit_code == 1


@pytest.mark.parametrize("network", [False, True])
def test_our_own_listener_is_reached_only_with_the_network_on(boot, kind, network):
    listen = docker_engine.listener if kind == "docker" else partial(socket.create_server, LOOPBACK)
    with listen() as listener:
        machine = boot(allow_network=network)
        seen = machine.run(f": </dev/tcp/127.0.0.1/{listener.getsockname()[1]}", FRESH)
    assert (seen.exit_code == 0) == network
    assert (machine.state_key() is None) == network


@both_shells
@pytest.mark.parametrize(
    "slow",
    [
        "setsid sleep 77 & (sleep 77 &); sleep 77; touch late",
        "trap '' TERM INT USR1; sleep 77 & while :; do : >alive; done",
        "while :; do sleep 77 & : >alive; sleep 0.01; done",
        "yes; touch late",
    ],
)
def test_a_timeout_ends_the_steps_processes_and_no_others(boot, shell, slow):
    machine = boot()
    output(machine, "sleep 88 & echo $! > earlier", shell)
    assert machine.run(slow, replace(shell, timeout=0.3)).timed_out
    running = output(machine, "cat /proc/[0-9]*/cmdline 2>&- | tr '\\0' ' '", shell)
    assert "sleep 77" not in running
    output(machine, "kill -0 $(cat earlier)", shell)
    # A loop that lived on would write `alive` again, and a shell that went on would write `late`.
    left = output(machine, "rm -f alive; sleep 0.1; ls", shell).split()
    assert {"alive", "late"}.isdisjoint(left)


def test_the_lasting_shell_keeps_its_folder_and_exports_through_a_timeout(boot):
    machine = boot()
    output(machine, "export A=1; f() { echo function; }; b=2", LASTING)
    assert output(machine, "f; echo $b", LASTING) == "function\n2\n"
    assert machine.run("cd /var; sleep 77", replace(LASTING, timeout=0.3)).timed_out
    assert output(machine, "echo $PWD $A", LASTING) == "/var 1\n"


@pytest.mark.parametrize(
    "steps, exit_code, printed",
    [
        (["(exit 4)", "echo $?"], 0, "4\n"),
        (["set -e; A=kept", "false && true", "echo $A"], 0, "kept\n"),
        (["set -e", "false; echo reached"], 1, ""),
        (["set -x", "true"], 0, "++ true\n"),
    ],
)
def test_the_lasting_shell_behaves_as_one_script_would(boot, steps, exit_code, printed):
    machine = boot()
    seen = [machine.run(step, LASTING) for step in steps][-1]
    assert (seen.exit_code, seen.output) == (exit_code, printed)


@both_shells
def test_a_timeout_adds_nothing_to_the_output(boot, shell):
    assert boot().run("echo a; sleep 77", replace(shell, timeout=0.5)).output == "a\n"


@both_shells
def test_stderr_can_be_kept_apart(boot, shell):
    seen = boot().run("echo a; echo b >&2; echo c", replace(shell, apart=True))
    assert (seen.output, seen.stderr) == ("a\nc\n", "b\n")


def test_the_lasting_shell_starts_again_after_exit(boot):
    machine = boot()
    assert machine.run("cd /var; exit 3", LASTING).exit_code == 3
    assert output(machine, "pwd", LASTING) == "/tmp\n"


@both_shells
@pytest.mark.parametrize("command", ["kill -9 -1", "kill 0", "kill -INT $$", "kill -9 1", "break"])
def test_a_step_cannot_take_the_machine_down(boot, shell, command):
    machine = boot()
    assert not machine.run(command, replace(shell, timeout=10)).timed_out
    assert output(machine, "echo alive", shell) == "alive\n"


@both_shells
def test_a_missing_workdir_fails_the_step(boot, shell):
    assert boot().run("true", replace(shell, workdir="/gone")).exit_code == 126


@both_shells
def test_a_background_job_neither_holds_up_its_step_nor_speaks_in_the_next(boot, shell):
    machine = boot()
    job = "{ until [ -e go ]; do sleep 0.01; done; head -c 300000 /dev/zero && touch done; } &"
    assert output(machine, job, shell) == ""
    assert output(machine, "touch go; until [ -e done ]; do sleep 0.01; done", shell) == ""


@both_shells
def test_a_command_longer_than_an_argument_runs(boot, shell):
    assert output(boot(), f"wc -c <<'E'\n{'é' * 200_000}\nE", shell) == "400001\n"


def test_long_output_keeps_head_and_tail_and_counts_it_all(boot):
    seen = boot().run("seq 100000", FRESH, keep=20)
    whole = "".join(f"{n}\n" for n in range(1, 100_001))
    assert seen.output == f"{whole[:10]}\n[{len(whole) - 20} bytes left out]\n{whole[-10:]}"
    assert seen.clipped.bytes == len(whole)
    assert seen.clipped.sha256 == hashlib.sha256(whole.encode()).hexdigest()


def test_closing_leaves_no_process(boot):
    machine, marker = boot(), uuid.uuid4().hex
    output(machine, f"MARK={marker} setsid sleep 77 & sleep 0.2")
    assert processes_with(marker)
    machine.close()
    assert not processes_with(marker)


def test_a_fork_behaves_as_the_original_would(boot):
    machine = boot()
    output(
        machine,
        "mkdir d; echo x > d/a; ln d/a b; mkfifo p; touch -d 2020-01-01 old; echo s > s;"
        "chmod 400 s; rm /etc/group; rm -r /var; mkdir /var",
    )
    key = machine.state_key()
    fork = boot(machine.snapshot())
    assert fork.state_key() == key
    output(fork, "perl -e 'rename(q(d), q(e)) or die $!'; echo y >> b")
    seen = output(fork, "cat e/a s; date -r old +%F; ls /var; test -p p -a ! -e /etc/group")
    assert seen == "x\ny\ns\n2020-01-01\n"
    assert output(machine, "cat d/a") == "x\n"


@pytest.mark.parametrize(
    "change",
    [
        "touch -d 2001-01-01 f",
        "chmod +x f",
        "echo y > f; touch -d 2000-01-01 f",
        "rm /etc/group",
        "t=$(date -r /etc/group +%s.%N); printf R 1<>/etc/group; touch -d @$t /etc/group",
        "touch -d '2000-01-01 00:00:00.5' f",
        "ln -f f g; touch -d 2000-01-01 .",
        "ln -sfn f/ l; touch -hd 2000-01-01 l .",
    ],
)
def test_any_change_to_the_files_changes_the_key_and_a_read_does_not(boot, change):
    machine = boot()
    output(machine, "echo x > f; cp f g; ln -s f l; touch -hd 2000-01-01 f g l .")
    before = machine.state_key()
    output(machine, "cat f; ls -R /etc")
    assert machine.state_key() == before
    output(machine, change)
    assert machine.state_key() not in (before, None)


@pytest.mark.parametrize(
    "command, shell",
    [
        ("sleep 77 &", FRESH),
        ("touch /dev/shm/x", FRESH),
        ("touch /dev/x", FRESH),
        ("truncate -s 1T huge", FRESH),
        ("true", LASTING),
    ],
)
def test_a_state_that_files_do_not_hold_has_no_key(boot, command, shell):
    machine = boot()
    output(machine, command, shell)
    assert machine.state_key() is None


def test_a_fork_keeps_a_file_where_the_root_has_a_folder(boot):
    machine = boot()
    output(machine, "rm -r /var; echo a > /var; rm /etc/group; mkdir /etc/group; touch $'\\n*'")
    key = machine.state_key()
    fork = boot(machine.snapshot())
    assert (fork.state_key(), output(fork, "cat /var; test -d /etc/group")) == (key, "a\n")


def test_git_sees_in_a_fork_what_it_sees_in_the_original(boot, kind):
    machine = boot()
    output(machine, "git init -q; echo a | tee same touched; touch -d 2020-01-01 *; git add .")
    output(machine, "cp -p touched new; mv new touched")
    assert output(machine, "git diff-files --name-only") == "touched\n"
    key, snapshot = machine.state_key(), machine.snapshot()
    assert (snapshot is None) == (kind == "docker")
    if snapshot:
        fork = boot(snapshot)
        assert (fork.state_key(), output(fork, "git diff-files --name-only")) == (key, "touched\n")


def test_git_sees_no_change_that_only_a_reboot_made(boot):
    machine = boot()
    output(machine, "cd /etc; git init -q; echo >> group; touch -d 2020-01-01 group; git add group")
    machine.reboot()
    assert output(machine, "git -C /etc diff-files") == ""


def test_a_reboot_keeps_the_files_and_nothing_else(boot):
    machine = boot()
    output(machine, "touch kept /dev/shm/lost; sleep 77 & echo /x.so > /etc/ld.so.preload")
    machine.reboot()
    assert output(machine, "ls /tmp /dev/shm") == "/dev/shm:\n\n/tmp:\nkept\n"
    assert machine.state_key()


def test_it_tells_which_paths_were_written(boot):
    machine = boot()
    output(machine, "echo >> /etc/group; cp -p /etc/group /etc/passwd; touch /new")
    paths = ["/etc/group", "/etc/passwd", "/new", "/var"]
    assert machine.changed(paths) == paths[:3]


def test_input_and_output_pass_unchanged(boot):
    content = bytes(range(256)) * 4000
    seen = boot().run("tee copy; sha256sum < copy >&2", replace(FRESH, apart=True), stdin=content)
    assert seen.clipped.sha256 == seen.stderr[:64] == hashlib.sha256(content).hexdigest()


def test_a_login_shell_reads_the_profile(boot):
    machine = boot()
    output(machine, "echo A=1 > /etc/profile")
    assert output(machine, "echo $A", replace(FRESH, login=True)) == "1\n"


@pytest.mark.parametrize(
    "cap, within, beyond",
    [
        ({"max_memory": 0.1}, "x=$(printf %9999999s)", "x=$(printf %299999999s); sleep 9"),
        (
            {"max_processes": 40},
            "seq 9 | xargs -P9 -I@ sleep 0.1",
            "seq 99 | xargs -P99 -I@ sleep 3",
        ),
        ({"max_disk": 0.05}, "head -c 9M /dev/zero > f", "head -c 99M /dev/zero > g; sleep 9"),
    ],
    ids=["memory", "processes", "disk"],
)
def test_a_command_that_hits_a_cap_is_the_sandboxs_failure(boot, cap, within, beyond):
    machine, ((name, _),) = boot(**cap), cap.items()
    assert machine.run(within, FRESH).exit_code == 0
    with pytest.raises(EnvironmentFailure, match=f"hit the cap of .* --{name.replace('_', '-')}"):
        machine.run(beyond, FRESH)
