"""No command replaces or removes a file that it did not write, or that has changed since."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import duckdb
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import spanmend
from spanmend.cli import reading
from spanmend.errors import InputError
from spanmend.learning.dataset import build_dataset
from spanmend.learning.settings import DatasetSettings
from spanmend.records.folder import RunFolder
from spanmend.seal.keys import to_pem
from spanmend.settings.common import SandboxSettings
from spanmend.settings.flows import RepairSettings, ReplaySettings
from tests.helpers import DATA, SPANMEND, run, shell_case

TINY = DATA / "defaults/tiny.yaml"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    (start := tmp_path_factory.mktemp("start")).joinpath("notes").write_text("a\n")
    return run(RepairSettings, tmp_path_factory.mktemp("made"), TINY, files=str(start)), start


@pytest.fixture
def made(original, tmp_path):
    return RunFolder(shutil.copytree(original[0].path, tmp_path / "run"))


@pytest.fixture
def again(original, made, tmp_path):
    """The same command, with one more case, so that it has work to do."""
    more = shell_case("ls", id="more", check="true")
    options = {"files": str(original[1]), "out": str(made.path)}
    return lambda **others: run(RepairSettings, tmp_path, TINY, more, **options, **others)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refuses(folder, command, naming):
    before = contents(folder)
    with pytest.raises(InputError, match=naming):
        command()
    assert contents(folder) == before


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def to_crlf(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def dataset(made, out, **settings):
    return build_dataset(DatasetSettings(runs=[str(made.path)], out=str(out), **settings))


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize(
    "name", ["cases/tiny/notes.md", "cases/notes.md", "cases/mine/case.json", "inputs/.gitkeep"]
)
def test_a_file_among_a_runs_own_stops_a_resume_and_is_named(made, again, name, finished):
    write(made.path / name)
    if not finished:
        for path in (*made.path.rglob("record.cbor"), *made.derived_files):
            path.unlink()
    refuses(made.path, again, name.removesuffix("/case.json"))


def test_files_beside_a_runs_own_stay(made, again):
    for name in ("notes.md", ".2026.notes", "cases/.DS_Store", "cases/tiny/._result.json"):
        write(made.path / name)
    mine = {path for path, content in contents(made.path).items() if content == b"mine"}
    again()
    assert (len(mine), all(map(Path.exists, mine))) == (4, True)
    assert spanmend.verify(made.path).ok


@pytest.mark.parametrize("name", ["report.md", "results.duckdb"])
def test_an_edited_report_or_database_is_not_rebuilt(made, again, name):
    with duckdb.connect(made.database) as notebook:
        notebook.execute("FROM cases")
    reading.report([made.path], [], None)
    reading.report([made.path], [], None)
    if name == "report.md":
        write(made.path / name)
    else:
        with duckdb.connect(made.database) as notebook:
            notebook.execute("CREATE TABLE notes AS SELECT 1")
    refuses(made.path, again, name)
    refuses(made.path, lambda: reading.report([made.path], [], None), name)
    (made.path / name).unlink()
    reading.report([made.path], [], None)
    assert spanmend.verify(made.path).ok


def test_a_run_whose_line_ends_git_changed_is_not_redone(made, again, tmp_path):
    for path in made.path.rglob("*.json*"):
        to_crlf(path)
    faults = spanmend.verify(made.path).faults["integrity"]
    assert len(faults) == 4 and all("line ends" in fault for fault in faults)
    refuses(made.path, again, "line ends")
    (other := tmp_path / "other.pem").write_bytes(to_pem(Ed25519PrivateKey.generate()))
    refuses(made.path, lambda: again(key=str(other)), "one signer")


def test_a_report_whose_line_ends_changed_is_named_as_that(made):
    to_crlf(made.path / "report.md")
    assert "line ends" in spanmend.verify(made.path).faults["integrity"][0]


def test_a_cases_folder_does_not_verify_with_other_start_files(made):
    assert spanmend.verify(made.case_folder("tiny").path).ok
    write(stored := next(made.inputs.iterdir()))
    (fault,) = spanmend.verify(made.case_folder("tiny").path).faults["integrity"]
    assert str(stored) in fault


def test_a_strangers_run_with_nothing_to_re_execute_is_not_ok(tmp_path):
    (other := tmp_path / "other.pem").write_bytes(to_pem(Ed25519PrivateKey.generate()))
    theirs = run(ReplaySettings, tmp_path, shell_case("ls"), key=str(other))
    assert "--public-key" in spanmend.verify(theirs.path, re_execute=True).faults["signer"][0]


@pytest.mark.parametrize("name", ["result.json", "trace.jsonl"])
def test_nothing_is_made_from_an_altered_or_cut_file(made, tmp_path, name):
    path = made.case_folder("tiny").path / name
    path.write_text(path.read_text().replace("repaired", "diverged")[: -20 * ("l" in name) or None])
    for command in (
        lambda: reading.report([made.path], [], None),
        lambda: reading.report([made.path], ["csv"], None),
        lambda: reading.show(made.path, "tiny", "text", SandboxSettings()),
        lambda: reading.sql([made.path, made.path / "."], "FROM cases", "json"),
        lambda: dataset(made, tmp_path / "data"),
        lambda: run(RepairSettings, tmp_path, made.path),
        lambda: run(ReplaySettings, tmp_path, path.parent),
    ):
        refuses(tmp_path, command, f"{name}: it has changed")
    for record in made.path.rglob("record.cbor"):
        record.unlink()
    refuses(tmp_path, lambda: reading.report([made.path], ["csv"], None), "cbor: it is missing")


@pytest.mark.slow
def test_tables_replace_only_our_own_and_leave_none_of_another_run(made, tmp_path):
    def report(run):
        reading.report([run.path], ["csv"], out)

    write(table := (out := tmp_path / "paper") / "csv/rates.csv")
    refuses(out, lambda: report(made), "rates.csv")
    table.rename(out / "csv/mine.csv")
    report(made)
    write(only_of_repair := out / "csv/span_lengths.csv", (was := only_of_repair.read_text()) + "x")
    other = run(ReplaySettings, tmp_path, shell_case("ls"))
    refuses(out, lambda: report(other), "span_lengths.csv has changed")
    write(only_of_repair, was)
    report(other)
    assert (only_of_repair.exists(), (out / "csv/mine.csv").read_text()) == (False, "mine")


@pytest.mark.slow
def test_an_edit_of_main_tex_is_kept(made):
    reading.report([made.path], ["latex"], None)
    main = made.path / "paper/main.tex"
    write(main, main.read_text() + "% mine\n")
    refuses(made.path, lambda: reading.report([made.path], ["latex"], None), "main.tex has changed")


def test_a_dataset_replaces_only_its_own_files(made, tmp_path):
    write((out := tmp_path / "data") / "dataset.json")
    refuses(out, lambda: dataset(made, out), "dataset.json")
    (out / "dataset.json").unlink()
    dataset(made, out, sets=["mrs"], eval_share=0)
    write(mine := out / "full_restart/train.jsonl")
    dataset(made, out, sets=["mrs"], eval_share=0, output_chars=50)
    assert mine.read_text() == "mine"
    write(out / "mrs/train.jsonl", json.dumps({"edited": True}))
    refuses(out, lambda: dataset(made, out, sets=["mrs"]), "train.jsonl has changed")


def test_a_zip_of_a_run_is_named_as_that(made, tmp_path):
    packed = Path(shutil.make_archive(tmp_path / "run", "zip", tmp_path, "run"))
    assert zipfile.is_zipfile(packed)
    for command in (spanmend.verify, spanmend.open_run, spanmend.load_cases):
        with pytest.raises(InputError, match=r"run\.zip.*unpack it"):
            command(packed)


def test_a_read_only_run_is_named_as_that(made):
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", made.path, made.path]
    ran = subprocess.run(
        [*read_only, SPANMEND, "report", made.path], capture_output=True, text=True
    )
    assert (ran.returncode, f"{made.path} is read-only" in ran.stderr) == (2, True)
