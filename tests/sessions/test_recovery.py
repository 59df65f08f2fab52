"""Which state a session began in, and whose each change is. No check runs here."""

import tarfile
import time

import pytest

from spanmend.errors import InputError
from spanmend.runs.intake import read_cases
from spanmend.settings.flows import ExplainSettings
from tests.sessions.scripted import LIBRARY, TESTS

pytestmark = pytest.mark.slow


def recovered(*inputs, **settings):
    """Give the case, and its start files by their paths."""
    chosen = ExplainSettings(inputs=[*map(str, inputs)], **{"verify": TESTS, **settings})
    for _, case in read_cases(chosen, may_run=True):
        with tarfile.open(case.environment.files) as start:
            files = {e.name: start.extractfile(e).read().decode() for e in start if e.isreg()}
        return case, files
    raise AssertionError("no case was read")


def authors(case):
    return [step.author for step in case.steps if not str(step.action).startswith("sed -n")]


def test_the_start_is_the_commit_of_that_time_with_the_work_that_was_there(desk):
    desk.change("lib.py", "'lib'", "'draft'")
    desk.put("notes.txt", "mine\n")
    desk.put(".env", "A=1\n")
    desk.sh("rm test_lib.py")
    desk.begin().edit("lib.py", "RATE = 2", "RATE = 3")
    desk.write("new.py", "x = 1\n")
    time.sleep(1)
    desk.run("git add -A && git commit -qm Mine")
    case, files = recovered()
    assert files.keys() == {".gitignore", "lib.py", "notes.txt"}
    assert files["lib.py"] == LIBRARY.replace("'lib'", "'draft'")
    assert authors(case) == ["agent"] * 3
    assert '("Start")' in case.notes[1]
    assert "uncommitted work in lib.py, notes.txt, test_lib.py" in case.notes[1]


def test_an_edit_of_uncommitted_lines_finds_them(desk):
    desk.put("wip.py", "a = 1\nb = 2\n")
    desk.change("lib.py", "RATE = 2", "RATE = 5")
    desk.begin().edit("lib.py", "RATE = 5", "RATE = 6")
    desk.edit("wip.py", "b = 2", "b = 3")
    case, files = recovered()
    assert (files["wip.py"], authors(case)) == ("a = 1\nb = 2\n", ["agent"] * 2)
    assert "RATE = 5" in files["lib.py"]


def test_what_a_command_wrote_is_no_uncommitted_work(desk):
    desk.begin().run("sed -i s/2/3/ lib.py && git mv test_lib.py test_all.py && echo a > made.py")
    desk.read("lib.py")
    desk.edit("made.py", "a", "b")
    case, files = recovered()
    assert (files["lib.py"], [*files]) == (LIBRARY, [".gitignore", "lib.py", "test_lib.py"])
    assert authors(case) == ["agent"] * 2


@pytest.mark.parametrize("command", ["sed -i s/2/3/ lib.py", "git mv lib.py moved.py"])
def test_work_in_a_file_that_a_command_changes_was_there(claude, command):
    claude.put("lib.py", f"{LIBRARY}# mine\n")
    claude.begin().run(command)
    case, files = recovered()
    assert (files["lib.py"], authors(case)) == (f"{LIBRARY}# mine\n", ["agent"])


def test_a_change_beside_a_background_job_has_no_known_author(claude):
    claude.begin().run("ls")
    claude._tool("Bash", {"command": "true", "run_in_background": True}, "", {})
    claude.change("lib.py", "RATE = 2", "RATE = 3")
    assert authors(recovered()[0]) == ["agent", "agent", "unknown"]


def test_work_that_the_agent_only_stashed_was_there(desk):
    desk.change("lib.py", "'lib'", "'draft'")
    desk.begin().run("git stash -q && ls && git stash pop -q")
    case, files = recovered()
    assert ("draft" in files["lib.py"], authors(case)) == (True, ["agent"])


@pytest.mark.parametrize("is_read", [True, False])
def test_an_edit_between_steps_is_the_users(desk, is_read):
    desk.begin().read("lib.py")
    desk.edit("lib.py", "'lib'", "'library'")
    desk.change("lib.py", "RATE = 2", "RATE = 3")
    desk.ask("Go on.")
    if is_read:
        desk.read("lib.py")
    desk.edit("lib.py", "'library'", "'books'")
    case, files = recovered()
    assert (files["lib.py"], authors(case)) == (LIBRARY, ["agent", "user", "agent"])
    (own,) = (step.action for step in case.steps if step.author == "user")
    assert (own.old, own.new) == ("RATE = 2\n", "RATE = 3\n")


def test_an_edit_that_no_step_saw_goes_where_its_time_says(desk):
    desk.begin().write("a.py", "a\n")
    desk.change("lib.py", "RATE = 2", "RATE = 3")
    desk.ask("Go on.")
    desk.write("b.py", "b\n")
    desk.put("later.py", "c\n")
    desk.sh("rm a.py")
    case, files = recovered()
    assert authors(case) == ["agent", "user", "agent", "user", "user"]
    assert files["lib.py"] == LIBRARY
    assert case.notes[-1].endswith("by you or by a hook: lib.py, a.py, later.py.")


def test_many_files_at_once_are_one_step(claude):
    claude.begin().edit("lib.py", "RATE = 2", "RATE = 3")
    claude.sh("for n in {1..20}; do echo $n > $n.txt; done; ln -s lib.py link; printf '\\0' > bin")
    result, case = claude.explain(verify=TESTS)
    assert (authors(case), len(case.end_state)) == (["agent", "user", "user"], 21)
    assert (result.ended, result.replay.end_state_differs) == ("explained", ())


def test_a_clean_status_shows_that_an_edit_came_later(desk):
    desk.begin().run("git status --short")
    desk.change("lib.py", "RATE = 2", "RATE = 3")
    desk.edit("lib.py", "'lib'", "'library'")
    case, files = recovered()
    assert (files["lib.py"], authors(case)) == (LIBRARY, ["agent", "user", "agent"])


def test_the_users_commit_is_there_for_the_agents_checkout(desk):
    desk.begin().edit("lib.py", "RATE = 2", "RATE = 3")
    time.sleep(1)
    desk.sh("git commit -qam Three")
    time.sleep(1)
    desk.edit("lib.py", "RATE = 3", "RATE = 4")
    desk.run("git checkout lib.py")
    result, case = desk.explain(verify=TESTS)
    assert authors(case) == ["agent", "user", "agent", "agent"]
    assert (result.replay.end_state_differs, result.explanation.broke[0].step) == ((), 1)


def test_steps_see_the_branches_and_the_history_of_that_time(desk):
    desk.sh(
        "git checkout -qb old && sed -i s/2/7/ lib.py && git commit -qam Old; git checkout main"
    )
    time.sleep(1)
    desk.begin()
    time.sleep(1)
    desk.run("git checkout -qb new && git checkout old -- lib.py && git commit -qam Taken")
    result, _ = desk.explain(verify=TESTS)
    assert (result.replay.diverged, result.explanation.broke[0].step) == ((), 1)


def test_start_overrides_the_commit(claude):
    claude.begin().run("sed -i s/2/3/ lib.py")
    time.sleep(1)
    claude.sh("git commit -qam Later")
    assert '("Later"), which --start names' in recovered(start="HEAD")[0].notes[1]
    with pytest.raises(InputError, match="start: --all names no commit"):
        recovered(start="--all")


def test_a_clone_with_no_reflog_goes_by_the_dates(desk, tmp_path):
    desk.begin().edit("lib.py", "RATE = 2", "RATE = 3")
    time.sleep(1)
    desk.sh(f"git commit -qam Later && git clone -q . {tmp_path}/elsewhere")
    result, case = desk.explain(desk.log, project=f"{tmp_path}/elsewhere", verify=TESTS)
    assert (result.explanation.broke[0].step, authors(case)) == (1, ["agent"])


def test_several_sessions_are_one_run(desk):
    desk.begin("First.").edit("lib.py", "RATE = 2", "RATE = 3")
    desk.begin("Second.").edit("lib.py", "'lib'", '"lib"')
    desk.begin("Only a question.").say("An answer.")
    alone, _ = desk.explain(verify=TESTS)
    assert alone.ended == "unexplained"
    assert "--last 2" in alone.finding
    both, case = desk.explain(verify=TESTS, last=2)
    assert ([e.step for e in both.explanation.broke], len(case.steps)) == ([1], 2)
    with pytest.raises(InputError, match="has only 2 sessions"):
        recovered(last=3)


def test_a_file_with_crlf_keeps_it(claude):
    claude.sh("git config core.autocrlf true && rm lib.py && git checkout lib.py")
    claude.begin().edit("lib.py", "RATE = 2", "RATE = 3")
    case, files = recovered()
    assert (files["lib.py"], authors(case)) == (LIBRARY.replace("\n", "\r\n"), ["agent"])


def test_a_path_in_a_log_brings_nothing_into_the_start(claude, tmp_path):
    (tmp_path / "outside.txt").write_text("private\n")
    claude.sh(f"ln -s {tmp_path} way")
    claude.put("build/made.txt", "ignored\n")
    claude.begin().edit("../outside.txt", "private", "secret")
    claude.edit("way/outside.txt", "secret", "hidden")
    claude.edit("build/made.txt", "ignored", "changed")
    assert [*recovered()[1]] == [".gitignore", "lib.py", "test_lib.py"]
