"""Cases for the bridge's example."""

import pytest
import yaml

from tests.environments.contract import Subject
from tests.helpers import ROOT

EXAMPLE = ROOT / "examples/bridge"


def code(source):
    return {"kind": "code", "source": source}


def bank_case(*sources, reference=(), **environment):
    spec = yaml.safe_load((EXAMPLE / "case.yaml").read_text())["environment"]
    return {
        "id": "bank",
        "environment": {**spec, "files": str(EXAMPLE / "world"), **environment},
        "steps": [{"action": code(source)} for source in sources],
        "reference": list(map(code, reference)),
    }


SOLVE = "transfer('current', 'landlord', 700); transfer('current', 'savings', 130)"
_CASE = bank_case("print(balance('savings'))", SOLVE, reference=[SOLVE])
CONTRACT = [pytest.param(Subject(_CASE, has_keys=False), id="bridge")]
