from pathlib import Path

import pytest

from spanmend.errors import InputError
from spanmend.flows.plain import run_plainly
from spanmend.records.folder import RunFolder
from spanmend.runs.holding import Start
from spanmend.schedules.corpus import compare_with_previous, for_today
from spanmend.schedules.series import NothingToDo, held_series
from spanmend.schedules.settings import CorpusSettings
from tests.helpers import shell_case, write_cases


def day(root, **more):
    settings = CorpusSettings(inputs=[str(root / "corpus")], jobs=1, check_runs=1, **more)
    with held_series(root / "out", Start()) as series:
        run = RunFolder(Path(run_plainly(for_today(settings, series))))
        return run, compare_with_previous(run, series)


@pytest.mark.slow
def test_a_day_is_compared_with_the_last_whole_one(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (world := tmp_path / "world").mkdir()
    (flag := world / "flag").touch()
    same = (
        shell_case("true", id="steady"),
        shell_case({"action": f"test -e {flag}", "exit_code": 0}, id="step"),
        shell_case({"action": f"ls {world}", "exit_code": 0, "output": "flag\n"}, id="text"),
        shell_case("true", id="verdict", check=f"test -e {flag}"),
    )
    write_cases(corpus, *same, shell_case("true", id="gone"), shell_case("true", id="edited"))
    first, changes = day(tmp_path, mount=[str(world)])
    assert (changes.previous, changes.rows) == (None, [])
    killed, changes = day(tmp_path, mount=[str(world)])
    assert (changes.previous, changes.rows, changes.circumstances) == (first, [], [])
    (killed.path / "record.cbor").unlink()

    flag.unlink()
    (corpus / "damaged.json").write_text("{")
    write_cases(corpus, *same, shell_case("true", id="new"), shell_case("ls", id="edited"))
    _, changes = day(tmp_path, mount=[str(world)], strict=True)
    assert (changes.previous, changes.changed, changes.cases) == (first, 6, 7)
    assert changes.rows[0][:2] == ("edited", "recording")
    assert changes.rows[1:] == [
        ("gone", "gone", "reproduced", ""),
        ("new", "new", "", "reproduced"),
        ("step", "ending", "reproduced", "diverged"),
        ("step", "diverged steps", "none", "1"),
        ("text", "ending", "reproduced", "diverged"),
        ("text", "diverged steps", "none", "1"),
        ("text", "equal outputs", "1 of 1", "0 of 1"),
        ("verdict", "verdict", "passed", "failed"),
    ]
    unread, setting = changes.circumstances
    assert ("damaged.json" in unread, setting) == (True, "strict was False, and is True")


def test_a_corpus_that_is_missing_empty_or_all_bad(tmp_path):
    with pytest.raises(InputError, match="corpus does not exist"):
        day(tmp_path)
    (tmp_path / "corpus").mkdir()
    with pytest.raises(NothingToDo, match="empty"):
        day(tmp_path)
    (tmp_path / "corpus/bad.json").write_text('{"steps": 1}')
    with pytest.raises(InputError, match=r"bad\.json"):
        day(tmp_path)
