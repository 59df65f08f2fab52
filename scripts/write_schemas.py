"""Write the JSON Schema of each file that spanmend stores, into docs/reference/schemas."""

import json
from functools import reduce
from operator import or_
from pathlib import Path

from pydantic import TypeAdapter, create_model

from spanmend import plugins
from spanmend.cases.case import Case
from spanmend.models.exchange import Exchange
from spanmend.records.donors import Donors
from spanmend.records.manifest import Manifest
from spanmend.records.result import Result
from spanmend.records.shards import Line
from spanmend.records.trace import ENTRY
from spanmend.records.trail import Tried
from spanmend.settings.questions_file import QUESTIONS

KINDS = ("shell", "tau2", "intercode", "tools", "booking")
KINDS += ("alfworld", "appworld", "toolsandbox", "bridge")
FOLDER = Path(__file__).parents[1] / "docs/reference/schemas"


def schemas():
    """By file name. That of a JSON Lines file describes one line."""
    specs = reduce(or_, (plugins.load("environment", kind) for kind in KINDS))
    case = create_model("Case", __base__=Case, environment=(specs, ...))
    models = {"case": case, "run": Manifest, "result": Result, "requests": Exchange}
    models |= {"attempt": Tried, "donors": Donors}
    models["shard"] = create_model("Line", __base__=Line, case=(case, ...))
    adapters = {name: TypeAdapter(model) for name, model in models.items()}
    for name, adapter in {**adapters, "trace": ENTRY, "questions": QUESTIONS}.items():
        schema = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **adapter.json_schema(),
        }
        yield f"{name}.schema.json", json.dumps(schema, indent=1) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in schemas():
        (FOLDER / name).write_text(text)
