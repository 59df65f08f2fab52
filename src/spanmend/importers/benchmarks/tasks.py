"""The tasks that `--task` names, and which of them is a case's."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from spanmend.cases.case import Case
from spanmend.errors import InputError, describe_invalid
from spanmend.importers.benchmarks.harbor import HarborTask, is_task
from spanmend.importers.benchmarks.swebench import Instance
from spanmend.importers.documents import read_documents, suffix_of
from spanmend.importers.nesting import TOO_DEEP
from spanmend.importers.protocol import Rejected

Task = Instance | HarborTask
_LONGEST_ID = 200


class BenchmarkTasks:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.by_name: dict[str, Task] = {}
        for path in paths:
            if not (tasks := list(_read(path))):
                raise InputError(f"task: {path} holds no SWE-bench instance and no tests/test.sh")
            for task in tasks:
                if self.by_name.setdefault(task.name, task) != task:
                    raise InputError(f"task: two different tasks are called {task.name}")

    def find(self, case: Case) -> Task | None:
        """By its task_id, less any `owner/`; or if it has none, by the longest name in its id."""
        if named := case.task_id:
            return self.by_name.get(named) or self.by_name.get(named.rpartition("/")[2])
        if task := self.by_name.get(case.id):
            return task
        named = case.id[:_LONGEST_ID]
        starts = [found.start() for found in re.finditer(r"(?<![^\W_])\w", named)]
        ends = [found.end() for found in re.finditer(r"\w(?![^\W_]|-)", named)]
        if names := {named[start:end] for start in starts for end in ends} & self.by_name.keys():
            return self.by_name[max(sorted(names), key=len)]
        if len(self.by_name) == 1:
            return next(iter(self.by_name.values()))
        return None


def _read(path: Path) -> Iterator[Task]:
    if is_task(path):
        yield HarborTask(path.resolve())
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            is_data = suffix_of(entry) in (".json", ".jsonl") and entry.is_file()
            if not entry.name.startswith(".") and (is_task(entry) or is_data):
                yield from _read(entry)
    else:
        yield from _instances(path)


def _instances(path: Path) -> Iterator[Instance]:
    for read in read_documents(path):
        if isinstance(read, Rejected) or read.problem:
            raise InputError(f"task: {read.where}: {read.problem}")
        try:
            yield from map(
                Instance.model_validate,
                read.value if isinstance(read.value, list) else [read.value],
            )
        except ValidationError as error:
            problem = f"no SWE-bench instance: {describe_invalid(error)}"
            raise InputError(f"task: {read.where}: {problem}") from None
        except RecursionError:
            raise InputError(f"task: {read.where}: {TOO_DEEP}") from None
