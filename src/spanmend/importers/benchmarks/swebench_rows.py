"""SWE-bench's instances, from a data set's files or from swebench 5's task folders."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spanmend.errors import InputError, describe_invalid
from spanmend.importers.benchmarks.swebench import Instance, Refused
from spanmend.importers.contents import UNREADABLE, describe_unreadable, opened
from spanmend.importers.documents import read_documents, read_value, suffix_of
from spanmend.importers.nesting import TOO_DEEP
from spanmend.importers.protocol import Rejected
from spanmend.logs import warn
from spanmend.text import count

SweBenchTask = Instance | Refused

_FIELDS_IN = ("task.yaml", "tests.json")
_TEXT_IN = {
    "patch": "gold.patch",
    "test_patch": "test.patch",
    "eval_script": "eval.sh",
    "problem_statement": "problem_statement.md",
}


def is_instance_folder(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _FIELDS_IN)


def holds_instances(entry: Path) -> bool:
    """Say whether an entry of a folder is to be read. A data set keeps its files in `data`, and
    swebench 5 keeps its folders in `tasks`."""
    if not entry.is_dir():
        return suffix_of(entry) in (".json", ".jsonl", ".parquet") and entry.is_file()
    if entry.name == "data" and not entry.is_symlink():
        return any(entry.glob("*.parquet"))
    if entry.name == "tasks" and not entry.is_symlink():
        return any(map(is_instance_folder, entry.iterdir()))
    return is_instance_folder(entry)


def read_instances(path: Path) -> Iterator[SweBenchTask]:
    """Read a file of rows, or one instance's folder. A bad row costs only its own cases.

    Raises InputError if the file cannot be read to its end, or if all its rows are bad.
    """
    if path.is_dir():
        yield _from_folder(path.resolve())
        return
    rows = list(_from_file(path))
    refused = [row for row in rows if isinstance(row, Refused)]
    if refused and len(refused) == len(rows):
        raise InputError(f"task: {refused[0].why}")
    if unnamed := [row.why for row in refused if not row.name]:
        warn(f"task: left out {count(len(unnamed), 'row')} with no instance_id: {unnamed[0]}")
    yield from (row for row in rows if row.name)


def _from_file(path: Path) -> Iterator[SweBenchTask]:
    for read in read_documents(path):
        if isinstance(read, Rejected):
            raise InputError(f"task: {read.where}: {read.problem}")
        if read.problem:
            yield Refused("", f"{read.where}: {read.problem}")
        else:
            for row in read.value if isinstance(read.value, list) else [read.value]:
                yield _instance(read.where, row)


def _from_folder(folder: Path) -> SweBenchTask:
    row: dict[str, Any] = {"instance_id": folder.name}
    try:
        for name in _FIELDS_IN:
            if not isinstance(fields := read_value(_inside(folder, name)), dict):
                raise InputError(f"{folder / name}: should be an object with named fields")
            row |= fields
        row |= {field: _text(_inside(folder, name)) for field, name in _TEXT_IN.items()}
    except InputError as error:
        return Refused(folder.name, str(error))
    except (*UNREADABLE, RuntimeError) as error:
        return Refused(folder.name, f"{folder}: {describe_unreadable(error)}")
    task = _instance(str(folder), row)
    return task if isinstance(task, Instance) or task.name else Refused(folder.name, task.why)


def _inside(folder: Path, name: str) -> Path:
    if not (path := (folder / name).resolve()).is_relative_to(folder):
        raise InputError(f"{folder / name} leads outside its folder")
    return path


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    with opened(path) as content:
        return content.text(whole=True)


def _instance(where: str, row: Any) -> SweBenchTask:
    name = ""
    if isinstance(row, dict):  # Parquet gives null for a field that only other rows have
        row = {field: value for field, value in row.items() if value is not None}
        name = named if isinstance(named := row.get("instance_id"), str) else ""
        if other := _other_data_set(row):
            return Refused(name, f"{where}: this row is from {other}")
    try:
        return Instance.model_validate(row)
    except ValidationError as error:
        return Refused(name, f"{where}: no SWE-bench instance: {describe_invalid(error)}")
    except RecursionError:
        return Refused(name, f"{where}: {TOO_DEEP}")


def _other_data_set(row: dict[str, Any]) -> str | None:
    """Name a data set whose rows look like SWE-bench's and mean something else, and say how."""
    if "before_repo_set_cmd" in row or ("fail_to_pass" in row and "FAIL_TO_PASS" not in row):
        return "SWE-bench Pro, which is not read, since its rows hold no script that runs the tests"
    if {"image_name", "FAIL_TO_PASS"} <= row.keys() and "test_patch" not in row:
        return "SWE-smith, which is not read, since its patch makes the bug and does not fix it"
    config = row.get("install_config")
    if isinstance(config, dict) and isinstance(config.get("install"), list):
        return "SWE-rebench V2, which is not read, since it is graded by other rules"
    return None
