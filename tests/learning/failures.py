"""Failures that differ in their tasks and share one repair, so that a tiny model can learn it."""

from contextlib import closing
from itertools import product
from pathlib import Path

from spanmend.cases.actions import ToolCall
from spanmend.environments.protocol import open_environment
from spanmend.learning.dataset import build_dataset
from spanmend.learning.files import DatasetFolder
from spanmend.learning.settings import DatasetSettings
from spanmend.sandboxes.protocol import SandboxOptions
from tests.helpers import parse

ANSWER = "start 3, length 1\nv3 = clean(table=v1)\nv4 = save(table=v3)"


def saved_it_uncleaned(source, summary):
    calls = [[source, []], [summary, [1]], ["clean", [1]], ["save", [3]]]
    case = {
        "id": f"{source}-{summary}",
        "task": f"Take the {summary} of {source}, then clean {source} and save it",
        "environment": {"kind": "tools", "calls": calls},
        "steps": [],
    }
    reference, outputs = [], []
    with closing(open_environment(parse(case), SandboxOptions())) as environment:
        live = environment.start()
        for name, inputs in calls:
            call = ToolCall(
                name=name, arguments={"table": outputs[inputs[0] - 1]} if inputs else {}
            )
            reference.append(call.model_dump())
            outputs.append(live.step(call).output)
    steps = [*reference[:2], {**reference[3], "arguments": {"table": outputs[0]}}]
    return case | {"steps": [{"action": each} for each in steps], "reference": reference}


def alike_failures():
    sources, summaries = ("orders", "users", "stock"), ("count", "total", "plot")
    return [saved_it_uncleaned(*each) for each in product(sources, summaries)]


def dataset_of(folder, *runs, **settings):
    paths = [str(getattr(run, "path", run)) for run in runs]
    build_dataset(DatasetSettings(runs=paths, out=str(folder / "dataset"), **settings))
    return DatasetFolder(Path(folder, "dataset"))
