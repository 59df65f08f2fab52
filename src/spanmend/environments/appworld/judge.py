"""The guest that sees a task's ground truth, and runs no action. As `appworld evaluate` does, it
judges the changes that a run made to the databases."""

import gc
import re
from pathlib import Path
from typing import Any

_SAVED = re.compile(r"[a-z_]+\.jsonl|model_hashes\.json")


class AppWorldJudge:
    def __init__(self, config: dict[str, Any]) -> None:
        Path("data").symlink_to(config["data"])
        self._task: str = config["task"]

    def reference(self) -> list[dict[str, str]]:
        """As `appworld verify tasks` runs it. A task with minimal ground truth has none."""
        file = Path("data/tasks", self._task, "ground_truth/compiled_solution.py")
        if not file.exists():
            return []
        return [
            {"kind": "code", "source": f"{file.read_text().strip()}\nsolution(apis, requester)"}
        ]

    def judge(self, saved: dict[str, str]) -> tuple[bool, str]:
        gc.disable()  # it ends with this verdict
        from appworld import evaluate_task

        folder = Path("experiments/outputs/judged/tasks", self._task, "dbs")
        folder.mkdir(parents=True)
        for name, content in saved.items():
            if not _SAVED.fullmatch(name):  # the names come from the agent's process
                raise ValueError(f"the engine saves no file called {name!r}")
            (folder / name).write_text(content)
        tests = evaluate_task(self._task, "judged", save_report=False)
        if not tests.num_tests:  # the engine would call that a success
            raise ValueError("the task's evaluation ran no test")
        # Only counts: the tests' words are ground truth, and a model is shown this reason.
        return tests.success, f"{tests.pass_count} of the task's {tests.num_tests} tests passed"


if __name__ == "__main__":
    from spanmend_bridge import serve  # type: ignore[import-not-found]

    serve(AppWorldJudge)
