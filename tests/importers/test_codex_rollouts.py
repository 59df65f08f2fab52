import json

import pytest
import zstandard

from tests.importers.codex_lines import actions, at, exited, item, lost, ran
from tests.importers.codex_lines import completed as event
from tests.importers.effects import assert_ends_with, spoken
from tests.importers.reading import read_path

A, B, C, D = (f"019d0000-000{n}-7000-8000-000000000000" for n in range(1, 5))
TODAY, YESTERDAY = "sessions/2026/03/02", "sessions/2026/03/01"


def header(id, seconds=0, **more):
    (line,) = at(seconds, {"type": "session_meta"})
    return {**line, "payload": {"id": id, "cwd": "/app", "timestamp": line["timestamp"], **more}}


def asked(seconds, tool, output, id, **arguments):
    return at(
        seconds,
        item("function_call", name=tool, call_id=id, arguments=json.dumps(arguments)),
        item("function_call_output", call_id=id, output=output),
    )


def did(seconds, command):
    return asked(seconds, "exec_command", exited(0), command, cmd=command)


def spawned(seconds, id):
    return asked(seconds, "spawn_agent", json.dumps({"agent_id": id}), f"spawn {id}")


def said(seconds, words):
    return at(seconds, item("message", role="assistant", content=words))


def fork(id, base, end, seconds=50):
    return header(id, seconds, history_base={"thread_id": base, "end_ordinal_exclusive": end})


def child(id, parent, seconds=0, **more):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
    return header(id, seconds, source=source, **more)


def save(folder, *lines, name=None, packed=False):
    first = lines[0]["payload"]
    start = first.get("history_base", {}).get("end_ordinal_exclusive", 0)
    text = "".join(json.dumps({**x, "ordinal": n}) + "\n" for n, x in enumerate(lines, start))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"rollout-2026-03-02T10-00-00-{name or first['id']}.jsonl{'.zst' * packed}"
    path.write_bytes(zstandard.compress(text.encode()) if packed else text.encode())
    return path


def case_of(path):
    (case,) = read_path(path)
    return case


def test_a_fork_begins_with_the_steps_of_its_base(tmp_path):
    prompt = item("user_message", "event_msg", message="Add two.")
    save(tmp_path, header(A), prompt, *did(1, "echo two >> list"), *did(60, "echo no >> list"))
    case = case_of(save(tmp_path, fork(B, A, 4), *did(51, "echo three >> list")))
    assert (case.id, case.task, lost(case)) == (B, "Add two.", [])
    assert_ends_with(tmp_path, case, "cat list", "two\nthree\n")


def test_a_chain_of_forks_is_followed_through_the_sessions_tree(tmp_path):
    save(tmp_path / "archived_sessions", header(A), *did(1, "a"))
    save(tmp_path / YESTERDAY, fork(B, A, 3), *did(51, "b"), packed=True)
    case = case_of(save(tmp_path / TODAY, fork(C, B, 6, 70), *did(71, "c")))
    assert (actions(case), lost(case)) == (["a", "b", "c"], [])


def test_packed_rollouts_are_read_in_a_folder_and_by_name(tmp_path):
    packed = save(tmp_path, header(A), *did(1, "a"), packed=True)
    save(tmp_path, header(B), *did(1, "b"))
    assert list(map(actions, read_path(tmp_path))) == [["a"], ["b"]]
    assert actions(case_of(packed)) == ["a"]


@pytest.mark.parametrize(
    ("base", "end", "what"),
    [
        (D, 3, f"base rollout {D}"),
        (B, 3, f"base rollout {B}"),
        ("../*", 3, "base rollout ../*"),
        (A, 9, f"end of base rollout {A}"),
        (A, 1, f"work in {A} between the fork's turn and its start"),
    ],
)
def test_a_base_that_cannot_give_the_forks_start_is_a_loss(tmp_path, base, end, what):
    save(tmp_path, header(A), *did(1, "a"))
    case = case_of(save(tmp_path, fork(B, base, end), *did(51, "b")))
    assert lost(case) == [f"1 {what} (cannot be replayed)"]


def test_a_damaged_base_is_a_loss_and_is_named(tmp_path):
    base = save(tmp_path, header(A), *did(1, "a"), packed=True)
    base.write_bytes(base.read_bytes()[:-9])
    case = case_of(save(tmp_path, fork(B, A, 3), *did(51, "b")))
    assert f"1 part of rollout {A} (cannot be replayed)" in lost(case)
    assert case.warnings == (f"{base}: not a whole zstd file; it may be truncated",)


@pytest.mark.parametrize("linked", ["file", "day"])
def test_a_link_does_not_lead_out_of_the_sessions_tree(tmp_path, linked):
    base = save(tmp_path / "elsewhere", header(A), *did(1, "a"))
    path = save(tmp_path / TODAY, fork(B, A, 3), *did(51, "b"))
    if linked == "file":
        path.with_name(base.name).symlink_to(base)
    else:
        (tmp_path / YESTERDAY).symlink_to(base.parent)
    assert (actions(case := case_of(path)), len(lost(case))) == (["b"], 1)


def test_a_rollback_keeps_the_steps_since_it_undoes_no_change(tmp_path):
    rolled_back = item("thread_rolled_back", "event_msg", num_turns=1)
    in_one_file = save(tmp_path, header(D), *did(1, "a"), *did(2, "b"), rolled_back, *did(3, "c"))
    first = save(tmp_path, header(A), *did(1, "a"), *did(2, "b"))
    second = save(tmp_path, fork(A, A, 3), *did(51, "c"), name=f"{A}_{B}")
    for case in map(case_of, (in_one_file, second)):
        assert (actions(case), lost(case)) == (["a", "b", "c"], [])
        assert "rolled back" in case.warnings[0]
    forked = save(tmp_path, fork(C, B, 6, 70), *did(71, "d"))
    assert actions(case_of(forked)) == ["a", "b", "c", "d"]
    first.unlink()
    assert "1 earlier rollout of its thread (cannot be replayed)" in lost(case_of(second))


def test_sub_agents_steps_are_merged_in_the_order_in_which_they_ran(tmp_path):
    save(tmp_path / YESTERDAY, header(A), *did(1, "a"), *spawned(2, B), *did(5, "b"), *did(9, "c"))
    save(tmp_path / TODAY, child(B, A), *did(3, "x"), *spawned(4, C), *did(8, "y"), packed=True)
    save(tmp_path / TODAY, child(C, B), *did(6, "nested"))
    case, *others = read_path(tmp_path / "sessions")
    assert (case.id, actions(case)) == (A, ["a", "x", "b", "nested", "y", "c"])
    assert (lost(case), case.warnings) == ([], ())
    assert [(each.harmless, "sub-agent" in each.problem) for each in others] == [(True, True)] * 2


@pytest.mark.parametrize("marks", [{"subagent_history_start_ordinal": 5}, {}])
def test_the_copy_of_its_parents_lines_in_a_sub_agents_rollout_is_passed_over(tmp_path, marks):
    inherited = [header(A), item("task_started", "event_msg", turn_id=A), *did(1, "a")]
    own = [item("task_started", "event_msg", turn_id=C), *did(3, "x")]
    save(tmp_path, child(B, A, forked_from_id=A, **marks), *at(2, *inherited), *own)
    case = case_of(save(tmp_path, *inherited, *spawned(2, B)))
    assert (actions(case), lost(case)) == (["a", "x"], [])


def test_a_copy_whose_end_is_unknown_is_a_loss_and_is_not_run_twice(tmp_path):
    save(tmp_path, child(B, A, forked_from_id=A), *did(2, "a"), *did(3, "x"))
    case = case_of(save(tmp_path, header(A), *did(1, "a"), *spawned(2, B)))
    assert (actions(case), len(lost(case))) == (["a"], 1)


def test_a_reviewers_command_that_its_parent_also_tells_of_is_one_step(tmp_path):
    save(tmp_path, header(B, source={"subagent": "review"}, parent_thread_id=A), *did(2, "x"))
    case = case_of(save(tmp_path, header(A), event("EnteredReviewMode"), *at(2, ran("x"))))
    assert (actions(case), lost(case)) == (["x"], [])


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (spawned(2, B), f" {B}"),
        ([event("SubAgentActivity", kind="started", agent_thread_id=B)], f" {B}"),
        ([event("collab_tool_call", tool="spawn_agent", receiver_thread_ids=[B])], f" {B}"),
        (asked(2, "spawn_agent", '{"task_name": "/root/x"}', "2"), ""),
        (spawned(2, B)[:1], ""),
        (asked(2, "exec", "", "2", input="await tools.multi_agent_v1__spawn_agent({})"), ""),
        ([item("entered_review_mode", "event_msg")], ""),
    ],
)
def test_a_sub_agents_rollout_that_is_missing_is_a_loss(tmp_path, lines, name):
    case = case_of(save(tmp_path, header(A), *did(1, "a"), *lines))
    assert lost(case) == [f"1 sub-agent's rollout{name} (cannot be replayed)"]


def test_a_spawn_that_was_refused_loses_nothing(tmp_path):
    refused = asked(2, "spawn_agent", "collab spawn failed: agent thread limit reached", "2")
    assert lost(case_of(save(tmp_path, header(A), *did(1, "a"), *refused))) == []


def test_a_sub_agent_without_its_parent_is_an_incomplete_case(tmp_path):
    case = case_of(save(tmp_path, child(B, A), *did(1, "x")))
    assert (actions(case), lost(case)) == (["x"], [f"1 parent's rollout {A} (cannot be replayed)"])


def test_a_fork_takes_what_its_bases_sub_agents_did_before_it(tmp_path):
    save(tmp_path, header(A), *spawned(1, B), *spawned(60, D))
    save(tmp_path, child(B, A, 1), *did(2, "before"), *did(55, "after"))
    save(tmp_path, child(D, A, 60), *did(61, "later"))
    case = case_of(save(tmp_path, fork(C, A, 3), *did(51, "own")))
    assert (actions(case), lost(case)) == (["before", "own"], [])


def test_each_agents_words_go_to_its_own_steps(tmp_path):
    save(tmp_path, child(B, A), *did(2, "x"), *said(3, "Mine."), *did(3, "y"), *said(4, "Over."))
    lines = [*said(1, "Delegate."), *spawned(1, B), *did(5, "a"), *said(6, "Done.")]
    assert spoken(case_of(save(tmp_path, header(A), *lines))) == [None, "Mine.", None, "Done."]


def test_commands_that_ran_at_the_same_time_are_warned_of(tmp_path):
    save(tmp_path, child(B, A), *did(3, "x"))
    began, ended = did(2, "a")
    case = case_of(save(tmp_path, header(A), *spawned(1, B), began, *at(4, ended)))
    assert actions(case) == ["a", "x"]
    assert "at the same time" in case.warnings[0]
