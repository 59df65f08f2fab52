"""Run the demo's cases in the sandbox, and write what each step gave back into their files."""

from contextlib import closing
from pathlib import Path

import yaml

from spanmend.cases.case import Case
from spanmend.environments.protocol import open_environment
from spanmend.sandboxes.protocol import SandboxOptions

HEADER = """\
# An example written for the demo; no model made this run.
# scripts/record_demo.py recorded the exit codes and outputs by running the steps.
"""


class Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


def record(path: Path) -> None:
    document = yaml.safe_load(path.read_text())
    case = Case.model_validate(document)
    with (
        closing(open_environment(case, SandboxOptions())) as environment,
        closing(environment.start()) as live,
    ):
        for step, action in zip(document["steps"], case.actions, strict=True):
            seen = live.step(action)
            step.update(exit_code=seen.exit_code, output=seen.output)
        document["outcome"] = "passed" if live.judge().passed else "failed"
    path.write_text(HEADER + yaml.dump(document, Dumper=Dumper, sort_keys=False, width=200))


if __name__ == "__main__":
    Dumper.add_representer(str, Dumper.represent_text)
    for file in sorted(Path(__file__).parents[1].glob("src/spanmend/demo/cases/*.yaml")):
        record(file)
