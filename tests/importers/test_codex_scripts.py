import json

import pytest

from tests.importers.codex_lines import (
    actions,
    at,
    completed,
    imported,
    item,
    lost,
    ran,
)
from tests.importers.effects import assert_ends_with, left_out
from tests.importers.reading import read

RUN = 'await tools.exec_command({cmd: "a"});'
PATCH = "text(await tools.apply_patch(patch));"
DONE = "Script completed\nWall time 0.1 seconds\nOutput:\n"
FAILED = "Script failed\nWall time 0.1 seconds\nOutput:\n\nScript error:\n"
REFUSED = f"{FAILED}apply_patch verification failed: no such lines"
LOST = ["1 exec (cannot be replayed)"]
ADD = {"/app/b.txt": {"type": "add", "content": "two\n"}}
ADDED = completed("FileChange", id="p", status="completed", changes=ADD)


def start(mode="paginated"):
    return {"type": "session_meta", "payload": {"id": "s", "cwd": "/app", "history_mode": mode}}


def script(source, *events, output=DONE, id="c"):
    return [
        item("custom_tool_call", name="exec", call_id=id, input=source),
        *events,
        item("custom_tool_call_output", call_id=id, output=[{"text": output}]),
    ]


def judged(folder, *lines, mode="paginated"):
    return left_out(imported(folder, start(mode), ran("ls"), *lines))


def test_what_events_tell_of_a_script_is_replayed(tmp_path):
    lines = script(RUN + PATCH, ran("echo one > a.txt"), ADDED)
    case = imported(tmp_path, start(), *lines)
    assert left_out(case) == []
    assert_ends_with(tmp_path, case, "cat a.txt b.txt", "one\ntwo\n")


def test_each_script_is_judged_by_itself(tmp_path):
    told = item("patch_apply_end", "event_msg", call_id="exec-1", success=True, changes=ADD)
    case = imported(
        tmp_path, start("legacy"), *script(f"if (x) {RUN}", id="1"), *script(PATCH, told, id="2")
    )
    assert ([step.action.kind for step in case.steps], left_out(case)) == (["patch"], LOST)


def test_with_no_events_the_commands_of_a_straight_script_are_its_steps(tmp_path):
    first = 'const r = await tools.exec_command({"cmd":"echo \\"one\\" > a.txt","workdir":"/app"});'
    second = (
        'await tools.exec_command({cmd: "cp a.txt c.txt", yield_time_ms: 1000}); text(r.x ?? 1)'
    )
    case = imported(tmp_path, start("legacy"), *script(first + second))
    assert left_out(case) == []
    assert_ends_with(tmp_path, case, "cat c.txt", "one\n")


@pytest.mark.parametrize(
    "lines",
    [
        script(RUN, output=f"{FAILED}rejected"),
        script(f"ok && {RUN}"),
        script(f"try {{ f(); {RUN} }} catch (e) {{}}"),
        script(RUN + 'await tools.exec_command({cmd: "a" + b});'),
        script(RUN + 'tools.exec_command({cmd: "b"});'),
        script('await tools.exec_command({cmd: "\\x41"});'),
        script(PATCH + RUN, ADDED),
    ],
)
def test_no_command_is_taken_from_a_script_that_may_have_gone_otherwise(tmp_path, lines):
    case = imported(tmp_path, start("legacy"), ran("ls"), *lines)
    assert left_out(case) == LOST
    assert [each.text for each in case.actions if each.kind == "command"] == ["ls"]


def test_a_log_whose_only_command_is_untold_is_refused(tmp_path):
    (refusal,) = read(tmp_path, [start("legacy"), *script(f"while (x) {RUN}")], "log.jsonl")
    assert refusal.problem == f"it holds no steps (not replayed: {LOST[0]})"


@pytest.mark.parametrize(
    "lines",
    [
        script(RUN + RUN, ran("a")),
        script(RUN + PATCH, ADDED),
        script(RUN + PATCH, ran("a")),
        script(RUN, ran("a", source="user_shell")),
        script(RUN, ran("a", source="unified_exec_interaction")),
        [*script(RUN, id="1"), *script(RUN, ran("a"), ran("b"), id="2")],
        script(f"for (const a of all) {RUN}", ran("a"), ran("b")),
        script("await Promise.all(all.map(cmd => tools.exec_command({cmd})))", ran("a")),
        script(RUN + PATCH, output=REFUSED),
        script(PATCH + PATCH, output=REFUSED),
        script(PATCH + RUN + PATCH, ADDED, output=REFUSED),
        script("await Promise.all([tools.apply_patch(p), tools.shell(c)])", output=REFUSED),
        script(RUN, output=f"{FAILED}SyntaxError: Bad JSON\n    at JSON.parse (<anonymous>)"),
        script('await tools["exec_command"]({cmd})'),
        script("const {apply_patch} = tools; await apply_patch(p)"),
        script('await globalThis["too" + "ls"].apply_patch(p)'),
        script('eval(load("code"))'),
        script(f'const quote = /"/; {RUN} text("")'),
        script("text(`${await tools.exec_command(c)}`)"),
        script("text(`a${`b${await tools.exec_command({cmd})}`}`)"),
        script(None),
    ],
)
def test_a_script_that_may_have_done_more_than_events_tell_is_a_loss(tmp_path, lines):
    assert judged(tmp_path, *lines) == LOST


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (script(f"{RUN} results.forEach(r => text(r))", ran("a")), []),
        (script(f"const patch = {json.dumps(RUN)}; // {RUN}\n{PATCH}", ADDED), []),
        (script(f"const patch = `import tools`; {PATCH}", ADDED), []),
        (script(RUN, ADDED), []),
        (script(PATCH + RUN, output=REFUSED), ["1 apply_patch (did not run)"]),
        (script(RUN, output=f"{FAILED}SyntaxError: Unexpected token"), ["1 exec (did not run)"]),
        (script("text(ALL_TOOLS.length)"), ["1 exec (changes nothing)"]),
        (script('tools.write_stdin({session_id: 1, "chars": ""})'), ["1 exec (changes nothing)"]),
        (script('tools.write_stdin({chars: "y"})'), ["1 write_stdin (cannot be replayed)"]),
        (script("tools.write_stdin({...typed})"), ["1 write_stdin (cannot be replayed)"]),
        (script("tools.goals__get_goal({})"), ["1 get_goal (changes nothing)"]),
        (
            script(f"{RUN} tools.mcp__db__put({{}})", ran("a")),
            ["1 mcp__db__put (cannot be replayed)"],
        ),
        (script(RUN, ran("a"))[:-1], ["1 exec (has no result)"]),
    ],
)
def test_the_calls_of_a_script_are_accounted_for(tmp_path, lines, expected):
    assert judged(tmp_path, *lines) == expected


def test_a_patch_stands_for_a_command_only_where_commands_are_told(tmp_path):
    assert judged(tmp_path, *script(RUN, ADDED), mode="legacy") == LOST


def test_without_a_sandbox_every_command_of_a_loop_is_told(tmp_path):
    context = {
        "type": "turn_context",
        "payload": {"sandbox_policy": {"type": "danger-full-access"}},
    }
    assert judged(tmp_path, context, *script(f"for (a of all) {RUN}", ran("a"), ran("b"))) == []


def test_a_script_is_followed_through_its_waits(tmp_path):
    lines = [
        *script(RUN + RUN, ran("a"), output="Script running with cell ID 7\n", id="1"),
        *script(RUN, ran("b"), id="2"),
        item("custom_tool_call_output", call_id="1", output="A notice"),
        item("function_call", name="wait", call_id="3", arguments='{"cell_id": "7"}'),
        ran("c"),
        item("function_call_output", call_id="3", output=DONE),
    ]
    assert judged(tmp_path, *lines) == ["1 wait (changes nothing)"]


def told_late(event, began, ended):
    times = {"started_at_ms": began, "completed_at_ms": ended}
    times = {name: (1_800_000_000 + seconds) * 1000 for name, seconds in times.items()}
    return at(ended, {**event, "payload": {**event["payload"], **times}})


@pytest.mark.parametrize(
    ("exit_code", "first"), [(0, "slow"), (143, "(\nslow\n) >/dev/null 2>&1 &")]
)
def test_a_command_that_outlasts_its_script_is_placed_where_it_began(tmp_path, exit_code, first):
    asked, answered = script(RUN, output=DONE + '{"wall_time_seconds":1.0,"session_id":5}', id="1")
    lines = [start(), *at(1, asked), *at(3, answered), *at(4, *script(RUN, ran("quick"), id="2"))]
    case = imported(tmp_path, *lines, *told_late(ran("slow", exit_code, process_id="5"), 2, 9))
    assert (actions(case), lost(case)) == ([first, "quick"], [])
    assert lost(imported(tmp_path, *lines)) == LOST


def test_a_process_that_never_ended_is_a_loss(tmp_path):
    lines = script(RUN, ran("a"), output=DONE + '{"wall_time_seconds":1.0,"session_id":5}')
    assert judged(tmp_path, *lines) == ["1 exec (has no result)"]


def test_events_that_were_copied_later_keep_their_place(tmp_path):
    lines = [*script(RUN, ran("a"), id="1"), *script(RUN, *told_late(ran("b"), 1, 2), id="2")]
    case = imported(tmp_path, start(), *at(900, *lines))
    assert (actions(case), lost(case)) == (["a", "b"], [])
