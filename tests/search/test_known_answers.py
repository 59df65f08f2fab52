import json

import pytest

from tests.docker_engine import NEEDS_ENGINE
from tests.helpers import DATA, repair, shell_case

EXPECTED = [json.loads(line) for line in (DATA / "search-expected.jsonl").read_text().splitlines()]
# These try the search and not the sandbox, and would start hundreds of containers.
OF_THE_SEARCH_ALONE = (
    "cascade",
    "two-far-faults",
    "missing-step",
    "stray-delete",
    "one-wrong-step",
)


def ways(row):
    id = row["id"]
    long = [pytest.mark.slow] * id.startswith(("rename-a-folder", "server-", "cascade"))
    yield pytest.param(row, "bubblewrap", False, id=f"{id}-snapshots", marks=long)
    yield pytest.param(row, "bubblewrap", True, id=f"{id}-straight", marks=pytest.mark.slow)
    if id not in OF_THE_SEARCH_ALONE:
        yield pytest.param(row, "docker", False, id=f"{id}-docker", marks=NEEDS_ENGINE)


@pytest.mark.parametrize("row, sandbox, no_snapshots", [w for row in EXPECTED for w in ways(row)])
def test_cases_with_known_answers(tmp_path, row, no_snapshots, sandbox):
    case = DATA / f"search/{row['id']}.json"
    result = repair(tmp_path, case, no_snapshots=no_snapshots, check_runs=1, sandbox=sandbox)
    stored = result.model_dump(mode="json")
    assert result.ended == ("repaired" if row["repair"] else "not_repaired")
    assert (row["repair"] or {}).items() <= (stored["repair"] or {}).items()
    assert stored["passed_after"] == (None if no_snapshots else row["passed_after"])
    assert (result.search.exhaustive, result.warnings) == (True, ())


def test_snapshots_save_steps(tmp_path):
    case = shell_case(*["ls"] * 6, "touch bad", "ls", check="test ! -e bad")
    result = repair(tmp_path, case)
    # Two straight replays and two confirmations; then ls and touch at the start, and ls after it.
    assert result.steps_executed - result.search.audited * 7 == 8 + 8 + 8 + 7 + 3
    assert (
        repair(tmp_path, case, no_snapshots=True, check_runs=1).steps_executed >= 8 + 8 + 7 + 8 * 7
    )


def test_strict_needs_the_suffix_to_give_back_the_same(tmp_path):
    case = shell_case("true", "ls", "true", check="test -e f", reference=["touch f"])
    assert repair(tmp_path, case).repair.tied_starts == (1, 2, 3, 4)
    assert repair(tmp_path, case, suffix="strict").repair.tied_starts == (3, 4)


def test_replays_that_differ_forbid_exact(tmp_path):
    random_exits = ["exit $((RANDOM % 120))"] * 4
    result = repair(tmp_path, shell_case(*random_exits, check="test -e f", reference=["touch f"]))
    assert result.repair.certificate == "shortest_found"
    assert result.search.doubts == ("two straight replays gave different exit codes",)


@pytest.mark.parametrize(
    "steps, reference, kind, words",
    [
        (["echo 0 >> f"], ["echo 1 >> f"], "wrong_step", "Step 1 was wrong"),
        (["echo 0 >> f", "echo 1 >> f"], [], "harmful_step", "Step 1 was harmful"),
        (["ls"], ["echo 1 >> f"], "missing_work", "Adding 1 action anywhere"),
        (["echo 1 >> f", "ls", "rm f"], [], "broke_its_success", "steps 1 to 2. Step 3 broke"),
    ],
)
def test_the_finding_says_what_was_shown(tmp_path, steps, reference, kind, words):
    result = repair(tmp_path, shell_case(*steps, check='[ "$(<f)" = 1 ]', reference=reference))
    assert (result.finding_kind, words in result.finding) == (kind, True)


def test_git_sees_no_change_that_only_a_copy_made(tmp_path):
    commit = "git -c user.name=a -c user.email=a@example.org commit -qm x"
    case = shell_case(
        "touch /tmp/bad",
        "echo >> /tmp/bad",
        setup=[f"git init -q && echo a > f && touch -d 2020-01-01 f && git add f && {commit}"],
        check="git diff-index --quiet HEAD && test ! -e /tmp/bad",
        reference=["rm -f /tmp/bad"],
    )
    found = repair(tmp_path, case).repair
    assert (found.start, found.length, found.certificate) == (3, 0, "exact")


def test_an_output_that_never_repeats_forbids_exact_under_strict(tmp_path):
    case = shell_case("touch bad", "echo $RANDOM$RANDOM$RANDOM", check="test ! -e bad")
    assert repair(tmp_path, case).repair.certificate == "exact"
    assert repair(tmp_path, case, suffix="strict").repair.certificate == "shortest_found"


@pytest.mark.parametrize(
    "hangs_if, certificate", [("-e b -a ! -e a", "shortest_found"), ("-e b", "exact")]
)
@pytest.mark.slow
def test_a_check_that_times_out_forbids_exact_unless_that_is_the_failure(
    tmp_path, hangs_if, certificate
):
    check = {"command": f"test {hangs_if} && sleep 77; test ! -e a -a ! -e b", "timeout": 1}
    found = repair(tmp_path, shell_case("touch a", "touch b", check=check)).repair
    assert (found.length, found.certificate) == (2, certificate)
