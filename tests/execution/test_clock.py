"""Runs whose verdict depends on time get the answer that they get without snapshots."""

import pytest

from spanmend.cases.actions import Command
from spanmend.cases.clock import reads_the_age_of_files, waits
from tests.helpers import repair, shell_case

# As if the next write came within the same second, unless a second has really passed.
IMPORT = "echo V=1 > m.py; python3 -c 'import m'; date +%s%N > /tmp/then"
REWRITE = (
    "cp -p m.py /tmp/old; echo V=2 > m.py; "
    "(( $(date +%s%N) - $(</tmp/then) > 2000000000 )) || touch -r /tmp/old m.py"
)
IS_NEW = "python3 -c 'import m; assert m.V == 2'"


def found(tmp_path, case, **settings):
    result = repair(tmp_path, case, check_runs=1, max_span_length=1, **settings)
    assert result.warnings == ()
    return result.repair and (result.repair.start, result.repair.length, result.repair.certificate)


@pytest.mark.slow
def test_a_missing_wait_is_found(tmp_path):
    case = shell_case(IMPORT, REWRITE, check=IS_NEW, reference=["sleep 2.1"])
    assert found(tmp_path, case) == (2, 0, "exact")


@pytest.mark.slow
def test_a_slow_step_that_changes_nothing_is_not_left_out_of_a_replay(tmp_path):
    steps = f"head -c 1000000 /dev/zero > big; {IMPORT}", "timeout 2.1 tail -f /dev/null", REWRITE
    case = shell_case(*steps, check="test -e done", reference=[f"{IS_NEW} && touch done"])
    assert found(tmp_path, case, max_snapshot_disk=0.0005) == (4, 0, "exact")


def test_a_check_that_reads_times_tells_apart_states_of_the_same_order(tmp_path):
    case = shell_case(
        "touch a; sleep .02; touch b",
        check="(( $(stat -c %.3Y b | tr -d .) - $(stat -c %.3Y a | tr -d .) > 400 ))",
        reference=["timeout .45 tail -f /dev/null; touch b"],
    )
    assert found(tmp_path, case) == (2, 0, "exact")


@pytest.mark.parametrize(
    "text, is_wait",
    [
        *((text, True) for text in ("sleep 1", "sleep .5", "sleep 0.1m", "sleep $n", "sleep(2)")),
        *((text, False) for text in ("sleep 0.05; ls", "sleep .2", "time.sleep(0.1)", "asleep 1")),
    ],
)
def test_waits(text, is_wait):
    assert waits(Command(text=text)) == is_wait


def test_commands_that_read_more_of_a_time_than_its_order():
    reading = "find . -mmin -1", "stat -c %Y f", "date -r f", "rsync -a a b", "tar -uf a.tar b"
    assert all(map(reads_the_age_of_files, (*reading, "os.stat(f).st_mtime", "zip -u a b")))
    others = "make", "test a -nt b", "stat -c %a f", "date", "tar xf a.tar", "echo programming"
    assert not any(map(reads_the_age_of_files, others))
