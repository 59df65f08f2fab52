"""The names that the user docs show, each read as a user's program would reach it."""

import pkgutil
import re
from importlib import import_module

import yaml

import spanmend
from tests.helpers import ROOT, cli

COMMANDS = [
    *("demo", "import", "replay", "repair", "fix", "run", "show", "verify", "sql", "report"),
    *(
        "study controlled",
        "study audit",
        "dataset",
        "train",
        "evaluate",
        "learn",
        "serve",
        "doctor",
    ),
]
_COLUMNS = (
    "SELECT table_name, list(column_name) AS names FROM information_schema.columns GROUP BY 1"
)


def flags(command):
    listed = cli(*command.split(), "--help", env={"COLUMNS": "200"}).stdout
    return sorted({*re.findall(r"^\W{1,8}?(--[a-z][a-z-]+)", listed, re.MULTILINE)})


def tables(run):
    return {row["table_name"]: sorted(row["names"]) for row in spanmend.open_run(run).sql(_COLUMNS)}


def in_prefect():
    from prefect import Task
    from prefect.blocks.core import Block

    names = {}
    for deployment in yaml.safe_load((ROOT / "deployments/prefect.yaml").read_text())[
        "deployments"
    ]:
        flow = pkgutil.resolve_name(deployment["entrypoint"])
        form = flow.parameters.model_dump_for_openapi()
        settings = form["definitions"][form["properties"]["settings"]["$ref"].rpartition("/")[2]]
        entry = f"deployment {deployment['name']}: flow {flow.name} at {deployment['entrypoint']}"
        names[entry] = sorted(settings["properties"])
    for each in vars(import_module("spanmend.blocks.named")).values():
        if isinstance(each, type) and issubclass(each, Block) and each is not Block:
            names[f"block {each.get_block_type_slug()}"] = sorted(each.model_fields)
    modules = pkgutil.iter_modules(import_module("spanmend.tasks").__path__, "spanmend.tasks.")
    values = (value for module in modules for value in vars(import_module(module.name)).values())
    return names | {"tasks": sorted({each.name for each in values if isinstance(each, Task)})}
