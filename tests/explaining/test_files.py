"""What real runs do to their files, and what each is then told."""

import socket

import pytest

from spanmend.sandboxes import file_store
from spanmend.settings.flows import ExplainSettings
from tests.docker_engine import both_sandboxes
from tests.explaining.cases import broke, causes, has, numbers, with_tests
from tests.helpers import explain, run, shell_case

GIT = "git init -q; git add -A; git -c user.name=a -c user.email=a@b.c commit -qm a"
BREAKS = "sed -i 's/^line 5$/broken/' f"


def on_numbers(*steps, lines=9, setup=(), **more):
    return shell_case(*steps, setup=[numbers(lines), *setup], **{"check": has("line 5"), **more})


@pytest.mark.parametrize("sandbox", both_sandboxes)
@pytest.mark.parametrize("shell", ["fresh", "persistent"])
def test_a_write_outside_the_workdir_is_a_cause(tmp_path, sandbox, shell):
    setup = ["mkdir -p /opt/pkg/sub; echo 1 > /opt/pkg/sub/needed; echo 2 > /opt/pkg/other"]
    steps = "cd /opt; sleep 60 &", "rm -r /opt/pkg", "touch /tmp/scratch"
    case = shell_case(*steps, setup=setup, shell=shell, check="test -s /opt/pkg/sub/needed")
    result = explain(tmp_path, case, sandbox=sandbox, check_runs=1)
    assert causes(result) == [("harmful", "/opt/pkg/sub/needed", 1, (2,))]
    assert "/opt/pkg/sub/needed, which step 2 removed" in result.finding


def test_states_are_built_from_files_with_the_network_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        call = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        case = on_numbers({"action": call, "exit_code": 0}, BREAKS, network=True)
        result = explain(tmp_path, case, allow_network=True)
    assert (causes(result), result.steps_executed) == ([("harmful", "f", 5, (2,))], 2 * 2)


def test_a_live_check_has_its_states_reached_by_replay(tmp_path):
    check = {"command": f"kill -0 $(<pid) && {has('line 5')}", "live": True}
    result = explain(tmp_path, on_numbers("sleep 60 & echo $! > pid", BREAKS, check=check))
    assert (result.explanation.kind, causes(result)) == (
        "broke_its_success",
        [("harmful", "f", 5, (2,))],
    )


@pytest.mark.parametrize("sandbox", both_sandboxes)
@pytest.mark.parametrize("make, holds", [("ln f g", "[ f -ef g ]"), ("mkfifo g", "[ -p g ]")])
def test_hard_links_and_pipes_are_part_of_a_state(tmp_path, sandbox, make, holds):
    case = shell_case(make, "ls", "rm g", setup=[numbers(3)], check=holds)
    result = explain(tmp_path, case, sandbox=sandbox, check_runs=1)
    assert (broke(result), result.explanation.solved_after) == ({3: ("check",)}, (1, 2))


def test_what_files_do_not_hold_is_noticed_and_replayed(tmp_path):
    """A file state has no holes, so by itself it would fail both tests."""
    tests = {"a": "[ $(stat -c %b g) -lt 99 ]", "b": "! grep bad f"}
    case = with_tests("truncate -s 1M g", "echo bad >> f", setup=[numbers(3)], tests=tests)
    found = explain(tmp_path, case).explanation
    assert (found.failing, found.complete) == (("b",), True)


@pytest.mark.parametrize(
    "formatter", ["sed -i 's/$/\\r/' f", "sed -i 's/ /  /' f"], ids=["line-ends", "spaces"]
)
def test_a_formatter_that_rewrites_every_line_is_not_blamed(tmp_path, formatter):
    steps = "sed -i 's/^line 150$/line 0/' f", formatter
    case = shell_case(*steps, setup=[numbers(400)], check="grep -q 'line *150' f")
    result = explain(tmp_path, case)
    assert (causes(result), result.explanation.checks_run < 12) == (
        [("harmful", "f", 150, (1,))],
        True,
    )


def test_line_ends_are_blamed_where_they_are_the_cause(tmp_path):
    result = explain(tmp_path, on_numbers("touch g", "sed -i 's/$/\\r/' f", lines=40))
    assert causes(result) == [("harmful", "f", 5, (2,))]
    assert result.explanation.causes[0].removed == "line 5\r\n"


def test_a_file_with_crlf_keeps_it(tmp_path):
    case = on_numbers(
        "sed -i 's/5/x/' f", setup=["sed -i 's/$/\\r/' f"], check="grep -q 'line 5' f"
    )
    assert explain(tmp_path, case).explanation.causes[0].added == "line 5\r\n"


def test_lines_keep_their_writer_through_a_rename(tmp_path):
    result = explain(tmp_path, on_numbers(BREAKS, "mv f g", check="cat [fg] | grep -qx 'line 5'"))
    assert broke(result) == {1: ("check",)}
    assert "f, which step 2 renamed to g" in result.finding
    wanted = ["mv f g", "sed -i 's/^line 5$/right/' g"]
    case = on_numbers(BREAKS, "mv f g", check=has("right", "g"), reference=wanted)
    assert causes(explain(tmp_path, case)) == [("wrong", "g", 5, (1,))]


@pytest.mark.parametrize(
    "away, back",
    [("git stash -q", "git stash pop"), ("cp f /tmp; git checkout f", "cat /tmp/f > f")],
)
def test_a_change_that_is_put_aside_and_back_names_both_steps(tmp_path, away, back):
    env = {"GIT_AUTHOR_NAME": "a", "GIT_COMMITTER_NAME": "a", "EMAIL": "a@b.c"}
    result = explain(tmp_path, on_numbers(BREAKS, away, back, setup=[GIT], env=env))
    assert (broke(result), causes(result)) == ({3: ("check",)}, [("harmful", "f", 5, (3,))])
    assert "last written by step 3, which brought back what step 1 wrote" in result.finding


@pytest.mark.parametrize(
    "setup, step, check, change",
    [
        ("printf 'a\\0b' > f", "printf 'a\\0c' > f", "grep -qa b f", "replace"),
        ("echo : > f; chmod +x f", "chmod -x f; echo '#' >> f", "./f", "mode"),
        ("touch a; ln -s a f", "ln -sf b f", "test -e f", "replace"),
        ("mkdir f", "rmdir f", "test -d f", "create"),
        ("true", "mkdir f; touch f/a", "test ! -e f", "delete"),
        ("true", "head -c 40M /dev/zero > f", "test ! -s f", "delete"),
    ],
    ids=["binary", "mode", "link", "empty-folder", "new-folder", "huge"],
)
def test_a_file_without_lines_is_one_cause(tmp_path, setup, step, check, change):
    result = explain(tmp_path, shell_case("ls", step, setup=[setup], check=check))
    assert (causes(result), result.explanation.causes[0].change) == (
        [("harmful", "f", 1, (2,))],
        change,
    )


def test_a_file_too_large_to_put_back_is_named(tmp_path):
    case = shell_case("rm f", setup=["head -c 40M /dev/zero > f"], check="test -s f")
    result = explain(tmp_path, case, check_runs=1)
    assert (result.ended, broke(result)) == ("unexplained", {1: ("check",)})
    assert "may lie in f, and no file over 32 MiB" in result.reason


def test_steps_that_write_too_much_give_a_plain_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(file_store, "MOST_BYTES", 1000)
    result = explain(tmp_path, on_numbers("seq 1000 > big", BREAKS))
    assert (result.ended, "more than the 1 GiB" in result.reason) == ("unexplained", True)


def test_a_new_file_is_split_down_to_its_harmful_line(tmp_path):
    step = "printf '%s\\n' a=1 b=2 debug=1 c=3 > settings"
    result = explain(tmp_path, shell_case(step, check="! grep -s debug settings"))
    assert causes(result) == [("harmful", "settings", 3, (1,))]


def test_a_success_between_two_writes_of_a_new_file_is_found(tmp_path):
    """Such a file is at first taken for a scratch file."""
    case = on_numbers(
        "echo x >> f", "echo 1 > /tmp/o", "ls", "echo 2 > /tmp/o", check=has("1", "/tmp/o")
    )
    result = explain(tmp_path, case)
    assert (result.explanation.solved_after, result.passed_after) == ((2, 3), (2, 3))


def test_scratch_files_are_guessed_and_both_sides_of_a_break_are_run(tmp_path):
    steps = [f"echo {n} > /tmp/try{n}" for n in range(12)]
    result = explain(tmp_path, on_numbers(*steps[:6], BREAKS, *steps[6:]))
    judged = [each.after for each in result.explanation.timeline if each.known == "judged"]
    assert (judged, len(result.explanation.timeline)) == ([0, 6, 7, 13], 14)


def test_a_passing_run_of_the_same_task_is_a_donor(tmp_path):
    check = has("right")
    failed = on_numbers("sed -i '5s/.*/wrong/' f", check=check, id="a")
    passed = on_numbers("touch notes", "sed -i '1s/$/./; 5s/.*/right/' f", check=check, id="b")
    result = run(ExplainSettings, tmp_path, failed, passed).case_folder("a").result()
    assert (causes(result), result.explanation.donor) == ([("wrong", "f", 5, (1,))], "b")


def test_a_place_that_was_changed_and_put_back_names_that_step(tmp_path):
    steps = "sed -i '5s/.*/try/' f", "sed -i '5s/.*/line 5/' f"
    case = on_numbers(*steps, check=has("right"), reference=["sed -i '5s/.*/right/' f"])
    assert causes(explain(tmp_path, case)) == [("missing", "f", 5, (2,))]


def test_a_setup_that_differs_each_time_does_not_spoil_the_states(tmp_path):
    setup = ["echo $RANDOM$RANDOM > token"]
    case = on_numbers(
        "cp token copy", BREAKS, setup=setup, check=f"cmp token copy && {has('line 5')}"
    )
    assert explain(tmp_path, case).explanation.kind == "broke_its_success"


def test_commands_that_only_finish_the_job_are_a_reference_too(tmp_path):
    case = shell_case("mkdir d; echo 1 > d/a", check="cmp d/a d/b", reference=["cp d/a d/b"])
    assert causes(explain(tmp_path, case)) == [("missing", "d/b", 1, ())]


def test_a_change_that_fits_only_one_replay_is_not_confirmed(tmp_path):
    case = shell_case("date +%s > a", check="cmp a b", reference=["cp a b"])
    assert explain(tmp_path, case).ended == "unexplained"


def test_missing_work_is_shown_with_the_nearest_edit_of_the_agent(tmp_path):
    steps = "sed -i '1s/$/!/' f", "sed -i '7s/$/!/' f"
    case = on_numbers(*steps, check=has("right"), reference=["sed -i '5s/.*/right/' f"])
    found = explain(tmp_path, case).explanation
    edit = found.causes[0].nearest_edit
    assert (found.kind, edit.line, edit.steps) == ("incomplete", 7, (2,))


def test_a_success_by_a_new_file_is_found_though_the_reference_mends_it_otherwise(tmp_path):
    check = f"test -e override || {has('right')}"
    case = on_numbers("touch override", "rm override", check=check, reference=["echo right > f"])
    assert explain(tmp_path, case).explanation.kind == "broke_its_success"


def test_a_comment_in_the_place_of_a_lost_line_is_not_blamed(tmp_path):
    result = explain(tmp_path, on_numbers("sed -i 5d f", "sed -i '4a # a note' f"))
    assert causes(result) == [("harmful", "f", 6, (1,))]


def test_a_line_that_holds_the_time_can_be_a_cause(tmp_path):
    case = on_numbers("echo stamp $(date +%N) >> f", check="! grep stamp f")
    assert causes(explain(tmp_path, case)) == [("harmful", "f", 10, (1,))]


def test_a_file_whose_name_is_not_utf_8_does_not_end_the_case(tmp_path):
    case = shell_case("touch f", "touch $'caf\\xe9'; rm f", check="test -e f")
    assert explain(tmp_path, case).explanation.made == ("caf\\udce9",)
