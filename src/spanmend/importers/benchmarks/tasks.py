"""The tasks that `--task` names, and which of them is a case's."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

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
    """A bad row that has a name costs only the cases of that name."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.by_name: dict[str, Task | Rejected] = {}
        for path in paths:
            for name, task in _named(path):
                if self.by_name.setdefault(name, task) != task:
                    raise InputError(f"task: two different tasks are called {name}")
        folders = [task for task in self.by_name.values() if isinstance(task, HarborTask)]
        self.paths = [path for task in folders for path in task.paths]
        """Those that its tasks may put into a case."""
        uses = Counter(name for task in folders for name in task.other_names)
        others = {name: task for task in folders for name in task.other_names if uses[name] == 1}
        self._by_any_name = {**others, **self.by_name}

    def find(self, case: Case) -> Task | None:
        """Raises InputError if the case's task could not be read."""
        if isinstance(task := self._find(case), Rejected):
            raise InputError(f"task: {task}")
        return task

    def _find(self, case: Case) -> Task | Rejected | None:
        """By its task_id, or if it has none, by the longest name in its id. An `owner/` is left
        out only where one side has none, since two owners may have tasks of one name."""
        known = self._by_any_name
        if named := case.task_id:
            return known.get(named) or self.by_name.get(named.rpartition("/")[2])
        if task := known.get(case.id):
            return task
        named = case.id[:_LONGEST_ID]
        starts = [found.start() for found in re.finditer(r"(?<![^\W_])\w", named)]
        ends = [found.end() for found in re.finditer(r"\w(?![^\W_]|-)", named)]
        if names := {named[start:end] for start in starts for end in ends} & known.keys():
            return known[max(sorted(names), key=len)]
        if len(self.by_name) == 1:
            return next(iter(self.by_name.values()))
        return None


def _named(path: Path) -> Iterator[tuple[str, Task | Rejected]]:
    if not (tasks := list(_read(path))):
        raise InputError(f"task: {path} holds no SWE-bench instance and no Harbor task")
    has_a_task = not all(isinstance(task, Rejected) for task in tasks)
    for task in tasks:
        if not isinstance(task, Rejected):
            yield task.name, task
        elif task.id and has_a_task:
            yield task.id, task
        else:
            raise InputError(f"task: {task}")


def _read(path: Path) -> Iterator[Task | Rejected]:
    if is_task(path):
        yield HarborTask(path.resolve())
    elif path.is_dir():
        for entry in sorted(path.iterdir()):
            is_data = suffix_of(entry) in (".json", ".jsonl", ".parquet") and entry.is_file()
            if not entry.name.startswith(".") and (is_task(entry) or is_data):
                yield from _read(entry)
    else:
        yield from _instances(path)


def _instances(path: Path) -> Iterator[Instance | Rejected]:
    for read in read_documents(path):
        if isinstance(read, Rejected) or read.problem:
            yield Rejected(read.where, read.problem)
            return
        for row in read.value if isinstance(read.value, list) else [read.value]:
            yield _instance(read.where, row)


def _instance(where: str, row: Any) -> Instance | Rejected:
    try:
        return Instance.model_validate(row)
    except ValidationError as error:
        problem = f"no SWE-bench instance: {describe_invalid(error)}"
    except RecursionError:
        problem = TOO_DEEP
    name = row.get("instance_id") if isinstance(row, dict) else None
    return Rejected(where, problem, id=name if isinstance(name, str) else None)
