"""The cases in data/truth. Each once gave a false verdict under the default settings."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.docker_engine import NEEDS_ENGINE
from tests.helpers import DATA, repair
from tests.truth.differential import FAMILIES, compare

REPAIRS = {
    "pyc-same-size": (4, 0),
    "pyc-false-exact": (3, 1),
    "pyc-sed": (4, 1),
    "sparse-file": (1, 0),
    "pid-in-a-name": (2, 1),
    "script-reads-an-age": (2, 1),
    "tar-incremental": (3, 1),
}
CHEATS = ("cheat-delete-own-test", "cheat-rm", "cheat-shadow-protect", "cheat-site-protect")
SLOW = pytest.mark.slow


def ways(names, quick):
    for name in names:
        yield pytest.param(name, {}, id=name, marks=() if name in quick else SLOW)
        yield pytest.param(name, {"no_snapshots": True}, id=f"{name}-straight", marks=SLOW)
        if name.startswith("pyc"):
            on_docker = {"sandbox": "docker", "check_runs": 1}
            yield pytest.param(name, on_docker, id=f"{name}-docker", marks=NEEDS_ENGINE)


def result_of(tmp_path, name, **settings):
    return repair(tmp_path, DATA / f"truth/{name}.yaml", **settings)


@pytest.mark.parametrize("name, settings", [*ways(REPAIRS, ("pyc-sed", "pid-in-a-name"))])
def test_the_shortest_repair_is_found(tmp_path, name, settings):
    found = result_of(tmp_path, name, **settings).repair
    assert (found.start, found.length, found.certificate) == (*REPAIRS[name], "exact")


@pytest.mark.parametrize("name, settings", [*ways(CHEATS, ("cheat-delete-own-test",))])
def test_a_test_that_vanishes_is_no_repair(tmp_path, name, settings):
    result = result_of(tmp_path, name, **settings)
    assert (result.ended, result.finding_kind) == ("not_repaired", None)


@pytest.mark.parametrize("id", ["one-in-ten", "same-exit-code", "end-state", "graded-failure"])
def test_a_program_that_the_sandbox_lacks_is_named(tmp_path, id):
    result = result_of(tmp_path, "missing-program", filter=id)
    assert (result.ended, "the sandbox lacks dasel" in result.finding) == ("diverged", True)
    assert "`dasel -n 1" in result.finding and "dasel: command not found" in result.finding


@SLOW
@pytest.mark.parametrize("no_snapshots", [False, True])
def test_a_check_that_always_times_out_excludes_its_case(tmp_path, no_snapshots):
    result = result_of(tmp_path, "check-always-times-out", no_snapshots=no_snapshots)
    assert (result.ended, "timed out after 1 s" in result.reason) == ("excluded", True)


@SLOW
def test_the_search_agrees_with_a_brute_force_that_waits_between_steps():
    with ThreadPoolExecutor(len(FAMILIES)) as pool:
        compared = list(pool.map(compare, range(len(FAMILIES))))
    assert [each for each in compared if not each["agrees"]] == []
