"""Logs as people really have them."""

import gzip
import json

import duckdb
import pytest
import zstandard

from spanmend.cases.case import MAX_STEPS
from spanmend.importers.protocol import Rejected
from spanmend.importers.recording import Calls
from tests.helpers import cli, shell_case
from tests.importers import test_claude_code, test_mini_swe_agent, test_openhands
from tests.importers.reading import LOGS, needs_logs, read, read_path

EVENTS = "".join(json.dumps(event) + "\n" for event in test_claude_code.SAMPLE)


def saved_as(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_path(tmp_path / name)


@pytest.mark.parametrize(
    "name, content",
    [
        ("log.txt", EVENTS),
        ("log.json", EVENTS),
        ("log.jsonl", "\ufeff\r\n" + EVENTS.replace("\n", "\r\n\r\n")),
        ("log.jsonl.zst", b"".join(map(zstandard.compress, EVENTS.encode().partition(b"\n")))),
        ("log.jsonl.gz", gzip.compress(EVENTS.encode(), mtime=0)),
    ],
    ids=lambda value: value[:12],
)
def test_a_log_of_events_is_known_by_its_content(tmp_path, name, content):
    assert saved_as(tmp_path, name, content) == read(tmp_path, test_claude_code.SAMPLE)


@pytest.mark.parametrize(
    "damaged, words",
    [
        (EVENTS.encode() + '{"type": "日本'.encode()[:-1], "last line is cut off"),
        (f"npm warn\n{EVENTS}", "1 of its lines could not be read, first line 1"),
    ],
    ids=["cut off", "stray line"],
)
def test_what_is_whole_is_used_with_a_warning(tmp_path, damaged, words):
    (case,) = saved_as(tmp_path, "log.txt", damaged)
    assert case.steps == read(tmp_path, test_claude_code.SAMPLE)[0].steps
    assert words in case.warnings[0]


def test_a_file_of_runs_that_is_cut_off_is_only_warned_of(tmp_path):
    line = json.dumps(test_mini_swe_agent.SAMPLE)
    (tmp_path / "runs.jsonl").write_text(f"{line}\n{line[:50]}")
    ran = cli("import", tmp_path / "runs.jsonl")
    assert (ran.returncode, len(ran.stdout.splitlines()), "cut off" in ran.stderr) == (0, 1, True)


def test_different_logs_with_one_id_become_different_cases(tmp_path):
    for folder, text in (("a", "ls"), ("b", "pwd"), ("c", "ls")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "run.sh").write_text(text)
    first, second = read_path(*sorted(tmp_path.glob("*/run.sh")))
    assert (first.id, second.id[:4]) == ("run", "run-")


def test_other_files_in_a_folder_are_only_warned_of(tmp_path):
    (tmp_path / "log.txt").write_text(EVENTS)
    (tmp_path / "notes.txt").write_text("words")
    (tmp_path / "config.json").write_text('{"environment": {"type": "docker"}}')
    stray, case = read_path(tmp_path)
    assert (stray.harmless, len(case.steps) > 0) == (True, True)
    assert not read_path(tmp_path / "notes.txt")[0].harmless


def test_a_folder_of_events_is_one_log(tmp_path):
    sample = test_openhands.SAMPLE
    events = sample if isinstance(sample, list) else sample["history"]
    (tmp_path / "run/events").mkdir(parents=True)
    for number, event in enumerate(events, 8):
        (tmp_path / f"run/events/{number}.json").write_text(json.dumps(event))
    (case,) = read_path(tmp_path / "run")
    assert (case.id, case.steps) == ("run", read(tmp_path, events)[0].steps)


def test_too_many_steps_are_refused(tmp_path):
    (rejected,) = read(tmp_path, shell_case(*["ls"] * (MAX_STEPS + 1)))
    assert "at most 100000" in rejected.problem


def test_results_meet_their_calls_in_any_order():
    calls = Calls()
    calls.result("early", 0)
    calls.call("early", "a")
    calls.call("same", "never answered")
    calls.next_turn()
    for id, name in (("same", "b"), ("same", "c"), ("other", "d")):
        calls.call(id, name)
    for id, result in (("other", 3), ("same", 1), ("same", 2)):
        calls.result(id, result)
    assert dict(calls) == {"a": 0, "never answered": None, "b": 1, "c": 2, "d": 3}


@needs_logs
def test_every_public_log_is_read_or_holds_no_steps():
    files = [path for path in LOGS.rglob("*") if path.is_file() and path.name != "reward.txt"]
    found = [each for file in files for each in read_path(file)]
    refused = [each for each in found if isinstance(each, Rejected)]
    assert all("log_formats" in each.where and "no steps" in each.problem for each in refused)
    assert (len(refused), len(found) >= len(files)) == (2, True)


def test_a_zstd_file_that_is_cut_off_is_refused(tmp_path):
    (found,) = saved_as(tmp_path, "log.jsonl.zst", zstandard.compress(EVENTS.encode())[:-9])
    assert "may be truncated" in found.problem


def test_each_row_of_a_parquet_file_is_a_document(tmp_path):
    query = "SELECT i AS id, {'kind': 'shell'} AS environment, [{'action': 'ls'}] AS steps"
    duckdb.sql(f"{query} FROM (VALUES ('a'), ('b')) t(i)").to_parquet(str(tmp_path / "made"))
    content = (tmp_path / "made").read_bytes()
    assert [case.id for case in saved_as(tmp_path, "[cases].parquet", content)] == ["a", "b"]
    (found,) = saved_as(tmp_path, "cut.parquet", content[:-9])
    assert "may be truncated" in found.problem
