import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.harnesses.editor import record_editor_call
from spanmend.importers.harnesses.file_tools import edit_between
from spanmend.importers.recording import Recording
from tests.helpers import replay

CREATE = {"command": "create", "path": "d/f", "file_text": "a\nb\n"}
REPLACE = {"command": "str_replace", "path": "d/f", "old_str": "a", "new_str": "c"}
INSERT = {"command": "insert", "path": "d/f", "insert_line": 1, "new_str": "x\ny"}
UNDO = {"command": "undo_edit", "path": "d/f"}


def recorded(*calls):
    recording = Recording()
    for call in calls:
        record_editor_call(recording, "editor", call, failed="failed" in call)
    return recording.case("case", None, ShellSpec())


def test_its_steps_have_the_effect_of_the_calls(tmp_path):
    case = recorded(CREATE, REPLACE, UNDO, INSERT, UNDO, INSERT).model_dump(mode="json")
    case["steps"].append({"action": "cat d/f", "output": "a\nx\ny\nb\n"})
    result = replay(tmp_path, case)
    assert (result.replay.steps, list(result.replay.diverged)) == (7, [])


def test_what_is_no_step_is_counted():
    others = [{"command": "view"}, {**REPLACE, "failed": True}, {**INSERT, "insert_line": "x"}]
    case = recorded(CREATE, UNDO, REPLACE, UNDO, UNDO, *others)
    assert len(case.steps) == 3
    assert {each.why: each.count for each in case.not_replayed} == {
        "cannot be replayed": 3,
        "changes nothing": 1,
        "did not run": 1,
    }


@pytest.mark.slow
@given(st.text("ab\n", max_size=12), st.text("ab\n", max_size=12))
def test_the_edit_between_two_texts_fits_once_and_gives_the_second(before, after):
    edit = edit_between("f", before, after)
    assert not edit.old or before.count(edit.old) == 1
    assert (before.replace(edit.old, edit.new) if edit.old else edit.new) == after


def test_the_edit_between_two_texts_leaves_the_other_lines_alone():
    edit = edit_between("f", "a\nb\nc\n", "a\nx\nc\n")
    assert (edit.old, edit.new) == ("b\n", "x\n")
