"""The tasks that `--task` names, and which of them is a case's."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.importers.benchmarks import swebench_rows
from spanmend.importers.benchmarks.harbor import HarborTask, is_task

Task = swebench_rows.SweBenchTask | HarborTask
_LONGEST_ID = 200


class BenchmarkTasks:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.by_name: dict[str, Task] = {}
        for path in paths:
            if not (tasks := list(_read(path))):
                raise InputError(f"task: {path} holds no SWE-bench instance and no Harbor task")
            for task in tasks:
                if self.by_name.setdefault(task.name, task) != task:
                    raise InputError(f"task: two different tasks are called {task.name}")
        folders = [task for task in self.by_name.values() if isinstance(task, HarborTask)]
        self.paths = [path for task in folders for path in task.paths]
        """Those that its tasks may put into a case."""
        uses = Counter(name for task in folders for name in task.other_names)
        others = {name: task for task in folders for name in task.other_names if uses[name] == 1}
        self._by_any_name = {**others, **self.by_name}

    def find(self, case: Case) -> Task | None:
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


def _read(path: Path) -> Iterator[Task]:
    if is_task(path):
        yield HarborTask(path.resolve())
    elif path.is_dir() and not swebench_rows.is_instance_folder(path):
        for entry in sorted(path.iterdir()):
            is_data = swebench_rows.holds_instances(entry)
            if not entry.name.startswith(".") and (is_task(entry) or is_data):
                yield from _read(entry)
    else:
        yield from swebench_rows.read_instances(path)
