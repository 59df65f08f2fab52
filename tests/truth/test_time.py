"""What separate steps write looks separate in time, without a second for every step."""

import time

import pytest

from tests.docker_engine import NEEDS_ENGINE
from tests.helpers import replay, shell_case

IMPORT = "python3 -S -c 'import m; print(m.V)'"
on_both = pytest.mark.parametrize(
    "sandbox", ["bubblewrap", pytest.param("docker", marks=NEEDS_ENGINE)]
)


@on_both
@pytest.mark.parametrize(
    "steps, value",
    [
        ((f"echo V=1 > m.py; {IMPORT}", f"echo V=2 > m.py; {IMPORT}"), 2),
        (("echo V=1 > m.py", "sed -i.bak s/1/2/ m.py", IMPORT, "mv m.py.bak m.py"), 1),
    ],
)
def test_no_bytecode_is_stale(tmp_path, sandbox, steps, value):
    case = shell_case(*steps, check=f"[ $({IMPORT}) = {value} ]")
    assert replay(tmp_path, case, sandbox=sandbox, check_runs=1).replay.check_passed


def test_a_check_that_compares_seconds_sees_the_steps_apart(tmp_path):
    case = shell_case("touch a", "touch b", check="(( $(stat -c %Y a) < $(stat -c %Y b) ))")
    assert replay(tmp_path, case, check_runs=1).replay.check_passed


def test_quick_writes_keep_their_order_and_cost_no_second_each(tmp_path):
    steps = [step for n in range(30) for step in (f"touch {n}", "bash -c :")]
    check = "for n in {1..29}; do [ $n -nt $((n - 1)) ] || exit; done"
    began = time.monotonic()
    assert replay(tmp_path, shell_case(*steps, check=check)).replay.check_passed
    assert time.monotonic() - began < 20
