"""Regions and patches on made-up files, with git as the judge of the format."""

import io
import os
import stat
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanmend.cases.files import File
from spanmend.execution.history import History
from spanmend.explaining.changes import DoesNotFit, Target, apply
from spanmend.explaining.patches import read_patch, write_patch
from spanmend.explaining.regions import difference, kind_of
from spanmend.sandboxes.file_store import FileStore

PLAIN, RUNS, LINK = stat.S_IFREG | 0o644, stat.S_IFREG | 0o755, stat.S_IFLNK | 0o777
LINES = [
    b"a\n",
    b"b\n",
    b"\n",
    b"c\r\n",
    b"-- d\n",
    b"f(\n",
    b")\n",
    b"\xe9\n",
    b"@@ -1,1 +1,1 @@\n",
]
TEXT = st.builds(
    lambda lines, end: b"".join(lines) + end,
    st.lists(st.sampled_from([*LINES, b"diff --git a/x b/x\n"]), max_size=20),
    st.sampled_from([b"", b"", b"no end"]),
)
FILES = st.one_of(
    st.tuples(TEXT, st.sampled_from([PLAIN, PLAIN, RUNS])),
    st.tuples(st.binary(max_size=200).map(lambda content: b"\0" + content), st.just(PLAIN)),
    st.tuples(st.sampled_from([b"there", b"../else"]), st.just(LINK)),
    st.none(),
)
NAMES = st.sampled_from(["f", "a b", 'q"\\', "é\n", "\udcff"])


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    store = FileStore(tmp_path_factory.mktemp("store"))
    return SimpleNamespace(
        workdir="/app",
        role=lambda path: "work",
        content=store.content,
        new_file=lambda content, mode: File(mode, *store.add(io.BytesIO(content))),
    )


def changes_between(workspace, path, *versions):
    """The versions are those at the start, at the end and in the target."""
    start, end, wanted = (each and workspace.new_file(*each) for each in versions)
    history = History([{path: end}], workspace, lambda paths: {path: start})
    return difference(history, Target("reference", {path: wanted})).candidates, history, end, wanted


@given(NAMES, FILES, FILES, FILES)
@settings(max_examples=300)
def test_all_changes_give_the_target_and_so_does_their_patch(workspace, name, start, end, wanted):
    path = f"/app/{name}"
    changes, _, end, wanted = changes_between(workspace, path, start, end, wanted)
    read = read_patch(write_patch(changes, {path: end}.get, workspace), workspace)
    for each in (changes, read):
        assert apply(each, {path: end}.get, workspace).get(path, end) == wanted


@given(NAMES, FILES, FILES, FILES)
@settings(max_examples=60)
def test_git_applies_the_patch(workspace, tmp_path_factory, name, start, before, after):
    changes, _, end, _ = changes_between(workspace, f"/app/{name}", start, before, after)
    file = (folder := tmp_path_factory.mktemp("tree")) / name
    if before and before[1] == LINK:
        file.symlink_to(os.fsdecode(before[0]))
    elif before:
        file.write_bytes(before[0])
        file.chmod(before[1])
    if patch := write_patch(changes, lambda path: end, workspace):
        env = {**os.environ, "GIT_CEILING_DIRECTORIES": str(folder.parent)}
        subprocess.run(["git", "apply"], input=patch, cwd=folder, env=env, check=True, umask=0o22)
    content = bytes(file.readlink()) if file.is_symlink() else file.exists() and file.read_bytes()
    assert ((content, file.lstat().st_mode) if os.path.lexists(file) else None) == after


@pytest.mark.parametrize(
    "end, wanted, kinds",
    [
        ("a X c d", "a b c d", ["harmful"]),
        ("a b c d", "a X c d", ["missing"]),
        ("a X c d", "a Y c d", ["wrong"]),
        ("a X c d", "a b Y d", ["harmful", "missing"]),
        ("a c d", "a Y c d", ["wrong"]),
        ("a X c d", "a c d", ["wrong"]),
        ("a b X c d", "a b X Y c d", ["missing"]),
        ("a X Y b c d", "a Y X b c d", ["wrong"]),
        ("a X b c d", "a Y c d", ["wrong"]),
        ("a b X c d", 'a """ b """ c d', ["wrong"]),
    ],
)
def test_a_region_is_cut_and_named_three_ways(workspace, end, wanted, kinds):
    texts = ((f"{each}\n".replace(" ", "\n").encode(), PLAIN) for each in ("a b c d", end, wanted))
    changes, history, *_ = changes_between(workspace, "/app/f", *texts)
    assert [kind_of(each, history) for each in changes] == kinds


def test_a_patch_whose_lines_are_not_there_does_not_fit(workspace):
    texts = [(text, PLAIN) for text in (b"a\n", b"b\n", b"a\n")]
    changes, *_ = changes_between(workspace, "/app/f", *texts)
    with pytest.raises(DoesNotFit, match="line 1"):
        apply(changes, lambda path: workspace.new_file(b"c\n", PLAIN), workspace)
    with pytest.raises(DoesNotFit, match="names no file"):
        read_patch(b"rubbish", workspace)
