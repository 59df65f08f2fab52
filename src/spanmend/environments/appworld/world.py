"""The guest that runs the agent's code in AppWorld's engine. It cannot see the ground truth."""

import gc
from pathlib import Path
from typing import Any

_FAILED = "Execution failed. Traceback:\n"
_INSTRUCTIONS = """\
Each action is Python, run in one interpreter whose variables last. Print what you want to see.
Call an app as apis.APP.API(name=value). To learn the APIs, print
apis.api_docs.show_app_descriptions(), apis.api_docs.show_api_descriptions(app_name=...) and
apis.api_docs.show_api_doc(app_name=..., api_name=...). The supervisor app has the passwords.
Finish with apis.supervisor.complete_task(), and pass answer=... only if the task is a question.
You work for {first_name} {last_name} ({email}, {phone_number}), who asks: {instruction}"""


class AppWorldGuest:
    def __init__(self, config: dict[str, Any]) -> None:
        gc.disable()  # collecting takes a third of the start, and frees next to nothing
        import appworld

        # The engine's root is this folder, since it writes its output beside its data.
        Path("data").symlink_to(config["data"])
        self._version: str = appworld.__version__
        self._engine = appworld.AppWorld(
            config["task"],
            load_ground_truth=False,
            random_seed=config["random_seed"],
            raise_on_failure=config["raise_on_failure"],
            timeout_seconds=config["timeout"],
        )
        gc.freeze()
        gc.enable()

    def instructions(self) -> str:
        task = self._engine.task
        return _INSTRUCTIONS.format(**task.supervisor, instruction=task.instruction)

    def versions(self) -> dict[str, str]:
        return {"appworld": f"AppWorld {self._version}"}

    def step(self, action: dict[str, Any]) -> tuple[int, str]:
        output = self._engine.execute(action["source"])
        return int(output.startswith(_FAILED)), output

    def save(self) -> dict[str, str]:
        """The changes to the databases, which the engine writes after each step."""
        folder = Path(self._engine.output_db_home_path_on_disk)
        return {file.name: file.read_text() for file in folder.iterdir()}


if __name__ == "__main__":
    from spanmend_bridge import serve  # type: ignore[import-not-found]

    serve(AppWorldGuest)
