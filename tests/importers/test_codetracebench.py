import io
import json
import tarfile

import pytest
import zstandard

from spanmend.importers import contents
from tests.helpers import replay
from tests.importers import test_openhands as openhands
from tests.importers.reading import LOGS, needs_logs, read

SAMPLE = {
    "traj_id": "run-1",
    "task_name": "sum",
    "solved": False,
    "step_count": 4,
    "incorrect_stages": [{"incorrect_step_ids": [3], "steps": [{"step_id": 3}]}],
    "artifact_path": "full/run-1.tar.zst",
}
ARCHIVE = SAMPLE["artifact_path"]
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def turn(*commands, code=0):
    reply = "".join(f"THOUGHT: next\n```bash\n{command}\n```\n" for command in commands)
    seen = f"<returncode>{code}</returncode>\n<output>\n</output>"
    seen = seen if len(commands) == 1 else "Please always provide EXACTLY ONE action"
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": seen}]


MINI = {
    "info": {"docker_config": {"base_image": "example/sum:1", "cwd": "/repo"}},
    "messages": [
        {"role": "user", "content": "Add up"},
        *turn("ls"),
        *turn(),
        *turn("false", "pwd"),
        *turn("false", code=1),
        turn(SUBMIT)[0],
    ],
}


def pack(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, value in files.items():
            content = (value if isinstance(value, str) else json.dumps(value)).encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    (folder / "full").mkdir(parents=True, exist_ok=True)
    (folder / ARCHIVE).write_bytes(zstandard.compress(packed.getvalue()))


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))


def write_beside(folder):
    pack(folder, {"swe_raw/mini/sum/sum.traj.json": MINI})


def row(*labels, quoted=None, **fields):
    steps = [
        {"step_id": id, "action_ref": {"content": json.dumps(quotation)}}
        for id, quotation in (quoted or {}).items()
    ]
    return SAMPLE | {"incorrect_stages": [{"incorrect_step_ids": labels, "steps": steps}]} | fields


def test_labels_skip_the_turns_that_ran_nothing(tmp_path):
    write_beside(tmp_path)
    [case] = read(tmp_path, [row(2, 3, 4, 9)], "manifest.jsonl")
    assert (case.id, case.task_id, case.outcome) == ("run-1", "sum", "failed")
    assert (case.environment.image, case.environment.workdir) == ("example/sum:1", "/repo")
    assert [str(case.actions[step - 1]) for step in case.labelled_steps] == ["false", SUBMIT]
    assert case.warnings == (
        "labels 9 were left out: the log has 4 turns",
        "labels 2 were left out: those turns are no steps of the replay",
    )


def test_if_the_counts_differ_only_a_label_that_quotes_its_turn_is_placed(tmp_path):
    messages = [each | {"timestamp": time} for time, each in enumerate(MINI["messages"])]
    pack(tmp_path, {"agent-logs/mini.traj.json": {"messages": messages}})
    [case] = read(tmp_path, row(1, 4, quoted={4: messages[7]}, step_count=5))
    assert case.labelled_steps == (2,)
    assert "the log has 4 turns, and the manifest counts 5" in case.warnings[0]


def test_stages_may_be_json_text_and_the_outcome_unknown(tmp_path):
    write_beside(tmp_path)
    stages = json.dumps(SAMPLE["incorrect_stages"])
    [case] = read(tmp_path, SAMPLE | {"incorrect_stages": stages, "solved": None})
    assert (case.labelled_steps, case.outcome) == ((2,), None)


@pytest.mark.parametrize("place", ["extracted/run-1/swe_raw/sum", "run-1", "swe_raw/mini/sum"])
def test_a_run_may_be_unpacked(tmp_path, place):
    save(tmp_path / place / "sum.traj.json", MINI)
    [case] = read(tmp_path, SAMPLE | {"source_relpath": "swe_raw/mini/sum"})
    assert case.labelled_steps == (2,)


def test_code_tracer_s_steps_stand_in_for_a_log_that_has_none(tmp_path):
    steps = [
        {"step_id": 1, "action": "false", "observation": turn("false", code=1)[1]["content"]},
        {"step_id": 2, "action": SUBMIT, "observation": None},
    ]
    save(tmp_path / "normalized/run-1/steps.json", steps)
    save(tmp_path / "normalized/run-1/task.md", "Add up\n")
    save(tmp_path / "extracted/run-1/swe_raw/sum.traj.json", {"info": MINI["info"]})
    [case] = read(
        tmp_path, [{"traj_id": "run-1", "incorrect_stages": [{"incorrect_step_ids": [1]}]}]
    )
    assert openhands.endings(case) == [("false", 1), (SUBMIT, None)]
    assert (case.task, case.labelled_steps) == ("Add up", (1,))
    assert case.environment.image == "example/sum:1"


def test_openhands_events_are_labelled_only_by_quotation(tmp_path):
    edit = openhands.call("edit", command="create", path="a", file_text="")
    events = openhands.events(edit, *(openhands.run(f"echo {n}") for n in range(6)))
    pack(tmp_path, {f"sessions/sessions/a/events/{each['id']}.json": each for each in events})
    [case] = read(tmp_path, row(5, 7, quoted={5: events[11]}, step_count=7))
    assert [str(case.actions[step - 1]) for step in case.labelled_steps] == ["echo 4"]
    assert case.warnings[0].startswith("labels 7 were left out: they quote no single")


def test_swe_agent_s_labels_count_every_entry_of_its_trajectory(tmp_path):
    actions = ["ls", "", "cd /repo && str_replace_editor view a", "make"]
    trajectory = [{"action": action, "observation": "seen"} for action in actions]
    pack(tmp_path, {"sum/sum.traj": {"trajectory": trajectory}})
    [case] = read(tmp_path, row(2, 3))
    assert (len(case.steps), case.labelled_steps) == (4, (2, 3))
    assert case.warnings == ("labels 2 were left out: those turns are no steps of the replay",)


def test_terminus_is_labelled_where_the_quoted_episode_had_one_command(tmp_path):
    files = {"logs/episode-0/prompt.txt": "Add up\nroot@box:/w# "}
    for number, episode in enumerate([["ls\n", "make\n"], ["C-c"], ["ls\n"]]):
        reply = {"commands": [{"keystrokes": keys} for keys in episode]}
        files[f"logs/episode-{number}/response.txt"] = reply
    pack(tmp_path, files)
    quoted = [
        {"step_id": id, "action_ref": {"path": f"logs/episode-{id - 1}/response.txt"}}
        for id in (1, 3)
    ]
    stages = [{"incorrect_step_ids": [1, 3, 4], "steps": quoted}]
    [case] = read(tmp_path, SAMPLE | {"incorrect_stages": stages})
    assert (list(map(str, case.actions)), case.labelled_steps) == (["ls", "make", "ls"], (3,))
    assert case.environment.workdir == "/w"
    assert case.warnings[0].startswith("labels 1, 4 were left out")


def called(id, tool, told, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": id, "function": function}]},
        {"role": "tool", "tool_call_id": id, "content": [{"type": "text", "text": told}]},
    ]


def test_openhands_requests_become_steps_that_replay(tmp_path):
    ended = "\n[The command completed with exit code 1.]\n[Current working directory: /w]"
    create = {"command": "create", "path": "/w/a", "file_text": "one\n"}
    messages = [
        {"role": "user", "content": "Add up"},
        *called("a", "task_tracker", "Noted"),
        *called("b", "str_replace_editor", "File created", **create),
        *called("c", "str_replace_editor", "ERROR:\nIt exists", **create),
        *called("d", "execute_bash", f"one{ended}", command="cat a; false"),
    ]
    finish = {"choices": [{"message": called("e", "finish", "")[0]}]}
    files = {
        "model-1700000001.5.json": {"messages": messages[:3]},
        "model-1700000002.5.json": {"messages": messages, "response": finish},
        "model-1700000003.5.json": {"messages": called("z", "think", "")},
        "patch.diff": "diff --git a/a b/a\n",
    }
    pack(tmp_path, files)
    [case] = read(tmp_path, row(2, 4))
    assert (case.labelled_steps, case.patch) == ((1, 2), files["patch.diff"])
    assert (case.steps[1].exit_code, case.steps[1].output) == (1, "one")
    assert case.warnings[0].startswith("1 calls are only in shorter requests")
    result = replay(tmp_path, case.model_dump(mode="json"), strict=True)
    assert (result.ended, result.replay.compared) == ("reproduced", 2)


def test_a_row_that_cannot_be_read_says_what_to_do_and_costs_only_itself(tmp_path):
    write_beside(tmp_path)
    save(tmp_path / "cast/sessions/agent.cast", "{}")
    save(tmp_path / "pointer", "version https://git-lfs.github.com/spec/v1")
    (tmp_path / "cut").write_bytes((tmp_path / ARCHIVE).read_bytes()[:99])
    rows = [row(artifact_path=path) for path in ("gone", None, "pointer", "cut")]
    *refused, case = read(tmp_path, [*rows, row(traj_id="cast"), SAMPLE])
    reasons = ["download gone", "no steps", "git lfs pull", "could not be read", "recording"]
    assert [reason in each.problem for reason, each in zip(reasons, refused, strict=True)] == [
        True
    ] * 5
    assert case.id == "run-1"


@pytest.mark.parametrize("field", ["traj_id", "artifact_path", "source_relpath"])
def test_a_row_cannot_lead_out_of_its_folder(tmp_path, field):
    save(tmp_path / "private/a.traj.json", MINI)
    (folder := tmp_path / "data").mkdir()
    (folder / "link").symlink_to(tmp_path / "private")
    for place in ("../private", str(tmp_path / "private"), "link", ".."):
        [refused] = read(folder, SAMPLE | {field: place})
        assert "not inside the manifest's folder" in refused.problem


def test_links_in_a_run_s_folder_are_not_followed(tmp_path):
    save(tmp_path / "private/a.traj.json", MINI)
    (folder := tmp_path / "data/run-1").mkdir(parents=True)
    (folder / "a.traj.json").symlink_to(tmp_path / "private/a.traj.json")
    (folder / "more").symlink_to(tmp_path / "private")
    assert "holds no log" in read(folder.parent, SAMPLE)[0].problem


def test_an_archive_writes_nothing_and_is_read_only_up_to_a_limit(tmp_path, monkeypatch):
    folder = tmp_path / "data"
    pack(folder, {"filler": "0" * 100_000, "../a.traj.json": MINI, f"{tmp_path}/b.json": {}})
    assert read(folder, SAMPLE)[0].id == "run-1"
    assert {path.name for path in tmp_path.rglob("*.json")} == {"log.json"}
    monkeypatch.setattr(contents, "MAX_FILE_BYTES", 50_000)
    assert "holds more than" in read(folder, SAMPLE)[0].problem


@needs_logs
@pytest.mark.parametrize(
    ("name", "turns", "steps"),
    [
        ("mini-swe-agent/v1.15-sympy__sympy-22914.traj.json", None, 27),
        ("swe-agent/marshmallow-1867-function-calling.traj", 13, 13),
    ],
)
def test_every_step_of_a_public_log_can_be_labelled(tmp_path, name, turns, steps):
    pack(tmp_path, {name: (LOGS / name).read_text()})
    [case] = read(tmp_path, row(*range(1, 29), step_count=turns))
    assert case.labelled_steps == tuple(range(1, steps + 1))
