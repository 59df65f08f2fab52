import json
from pathlib import Path

import pytest

from spanmend.environments.own_tools.spec import Functions
from spanmend.importers.documents import Script
from spanmend.importers.inputs import read_inputs
from spanmend.importers.overrides import Overrides, OwnTools
from spanmend.importers.protocol import Rejected
from tests.helpers import PUBLIC_DATA

LOGS = PUBLIC_DATA / "logs"
needs_logs = pytest.mark.skipif(not LOGS.is_dir(), reason=f"the public logs are not in {LOGS}")
OF_OWN_TOOLS = {"anthropic-messages", "openai-responses", "opentelemetry"}
"""These importers' logs are cases only with --tools or --mcp."""


def read_path(*paths, own_tools=False):
    tools = OwnTools(Functions(module="tools.py"), Path(__file__).parent) if own_tools else None
    found = read_inputs(paths, overrides=Overrides(own_tools=tools))
    return [each if isinstance(each, Rejected) else each[1] for each in found]


def read(folder, document, name="log.json", *, own_tools=False):
    """Saves it, a list as JSON Lines if the name says so, and gives its cases and rejections."""
    if isinstance(document, Script):
        name, text = "log.sh", document.text
    elif name.endswith(".jsonl"):
        text = "".join(json.dumps(line) + "\n" for line in document)
    else:
        text = json.dumps(document, indent=1)
    (folder / name).write_text(text)
    return read_path(folder / name, own_tools=own_tools)
