import json
import os
from pathlib import Path

import pytest

from spanmend.errors import InputError
from spanmend.flows.finish import finish
from spanmend.records.folder import RunFolder
from spanmend.runs.holding import Start
from spanmend.schedules.inbox import look_into, open_night
from spanmend.schedules.series import NothingToDo, held_series
from spanmend.schedules.settings import RepairInboxSettings
from spanmend.settings.vault import Vault
from tests.helpers import ROOT, cli, shell_case, work_on
from tests.importers.test_claude_code import SAMPLE

pytestmark = pytest.mark.slow


class Inbox:
    def __init__(self, root):
        self.folder, self.out = root / "inbox", root / "out"
        self.folder.mkdir()

    def put(self, name, content=None, *, settled=True, **fields):
        case = shell_case("touch f", "rm f", **{"id": name, "check": "test -e f", **fields})
        (path := self.folder / f"{name}.json").write_text(content or json.dumps(case))
        if settled:
            os.utime(path, (0, 0))
        return path

    def settings(self, **settings):
        return RepairInboxSettings(inputs=[str(self.folder)], check_runs=1, **settings)

    def look(self, **settings):
        with held_series(self.out, Start()) as series:
            return look_into(self.settings(**settings), series)

    def night(self, *, killed_after=None, **settings):
        """The ids that were worked on."""
        arrivals, repair = self.look(**settings), self.settings(**settings).for_a_night()
        with (
            held_series(self.out, Start()) as series,
            open_night(series, arrivals, repair, Vault()) as batch,
        ):
            for job in (jobs := batch.jobs[:killed_after]):
                work_on(job)
            if killed_after is None:
                finish(batch, Vault())
            return [job.case_id for job in jobs]

    def runs(self):
        return [RunFolder(path) for path in sorted(self.out.glob("[0-9]*"))]


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path)


def test_only_new_and_changed_cases_are_repaired(inbox):
    moved, removed, _ = map(inbox.put, "abc")
    assert inbox.night() == ["a", "b", "c"]
    moved.rename(moved.with_name("z.json")).touch()
    removed.unlink()
    with pytest.raises(NothingToDo):
        inbox.night(max_span_length=2)
    inbox.put("b")
    inbox.put("c", check="test -f f")
    inbox.put("d", check="ls f")
    assert inbox.night(max_span_length=2) == ["c", "d"]
    first, second = inbox.runs()
    assert second.case_folder("c").result().ended == "repaired"
    assert cli("verify", first.path).returncode == 0


def test_a_log_whose_id_is_its_name_is_not_redone_under_another(inbox):
    log = inbox.put("one", (ROOT / "examples/tutorial/emails.traj.json").read_text())
    assert inbox.night() == ["one"]
    log.rename(log.with_name("two.json"))
    assert inbox.look().new == {}
    inbox.put("job-20261224")
    assert inbox.night() == ["job-20261224"]
    inbox.put("job-20261225")
    assert inbox.night() == ["job-20261225"]


def test_a_case_that_always_errs_does_not_take_every_night_s_place(inbox):
    inbox.put("a", setup=["false"])
    inbox.put("b")
    for _ in range(2):
        inbox.night(limit=1)
    assert inbox.runs()[1].case_folder("b").result().ended == "repaired"


def test_an_empty_inbox_makes_no_run_and_a_missing_one_is_an_error(inbox):
    assert inbox.look().problems == []
    with pytest.raises(NothingToDo):
        inbox.night()
    assert inbox.runs() == []
    inbox.folder.rmdir()
    with pytest.raises(InputError, match="inbox does not exist"):
        inbox.night()


def test_a_log_being_written_waits_and_a_bad_one_holds_up_no_other(inbox):
    inbox.put("good")
    inbox.put("bad", '{"steps": [')
    inbox.put("no-tar", files="good.json")
    fresh = [inbox.put("half", '{"steps": [', settled=False), inbox.put("whole", settled=False)]
    (lines := inbox.folder / "lines.jsonl").write_text(json.dumps(shell_case("ls")) + "\n{")
    arrivals = inbox.look()
    assert arrivals.waiting == set(map(str, [*fresh, lines]))
    assert [Path(each.split(":")[0]).stem for each in arrivals.problems] == ["bad", "no-tar"]
    assert [case.id for case in arrivals.new.values()] == ["good"]


def test_changed_start_files_make_a_new_case_and_touched_ones_do_not(inbox):
    (inbox.folder / "start").mkdir()
    (file := inbox.folder / "start/data").write_text("1")
    inbox.put("a", files="start")
    assert inbox.night(settle_seconds=0) == ["a"]
    assert inbox.runs()[0].case_folder("a").result().ended == "repaired"
    os.utime(file, (5, 5))
    assert inbox.look().finished == 1
    file.write_text("2")
    assert len(inbox.look(settle_seconds=0).new) == 1


def test_a_log_that_takes_over_an_id_does_not_make_the_old_one_new(inbox):
    log = "".join(json.dumps(event) + "\n" for event in SAMPLE)
    inbox.put("second", log)
    assert len(inbox.night()) == 1
    inbox.put("first", log.replace('"command": "', '"command": "true; '))
    arrivals = inbox.look()
    assert (len(arrivals.new), arrivals.finished) == (1, 1)


def test_two_case_files_with_one_id_are_both_repaired(inbox):
    inbox.put("a")
    inbox.put("b", id="a", check="test -f f")
    assert len(inbox.night()) == 2
    assert inbox.look().finished == 2


def test_a_killed_night_is_resumed_unless_the_settings_have_changed(inbox):
    for name in "abc":
        inbox.put(name)
    assert inbox.night(killed_after=1) == ["a"]
    assert inbox.night(killed_after=1) == ["b"]
    assert len(inbox.runs()) == 1
    assert inbox.night(killed_after=1, max_span_length=2) == ["c"]
    assert inbox.night(max_span_length=2) == []
    assert inbox.runs()[1].manifest().totals.ended == {"repaired": 1}


@pytest.mark.parametrize("cap, left", [({"limit": 1}, ["b"]), ({"max_run_seconds": 1e-6}, [*"ab"])])
def test_what_a_cap_on_the_night_left_undone_is_still_new(inbox, cap, left):
    inbox.put("a")
    inbox.put("b")
    inbox.night(**cap)
    assert [case.id for case in inbox.look().new.values()] == left


def test_a_case_that_ended_in_error_is_still_new(inbox):
    inbox.put("a", setup=["false"])
    inbox.night()
    assert inbox.runs()[0].case_folder("a").result().ended == "error"
    assert len(inbox.look().new) == 1


def test_a_second_run_steps_aside(inbox):
    with held_series(inbox.out, Start()), pytest.raises(NothingToDo, match="still at work"):
        inbox.night()
