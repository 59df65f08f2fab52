"""Run the demo's cases in the sandbox, and record what each step gives."""

from contextlib import closing
from pathlib import Path

import yaml

from spanmend.cases.case import Case
from spanmend.environments.protocol import open_environment
from spanmend.sandboxes.protocol import SandboxOptions

FILES = "src/spanmend/demo/cases/*.yaml"
HEADER = """\
# scripts/record_examples.py recorded the exit codes and outputs by running the steps.
"""


class Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


def record(document: dict) -> dict:
    case = Case.model_validate(document)
    with (
        closing(open_environment(case, SandboxOptions())) as environment,
        closing(environment.start()) as live,
    ):
        for step, action in zip(document["steps"], case.actions, strict=True):
            seen = live.step(action)
            step.update(exit_code=seen.exit_code, output=seen.output)
        return {**document, "outcome": "passed" if live.judge().passed else "failed"}


if __name__ == "__main__":
    Dumper.add_representer(str, Dumper.represent_text)
    for path in Path(__file__).parents[1].glob(FILES):
        recorded = [record(document) for document in yaml.safe_load_all(path.read_text())]
        path.write_text(HEADER + yaml.dump_all(recorded, Dumper=Dumper, sort_keys=False, width=200))
