"""Test reports in CTRF, the JSON format that Harbor's tasks write."""

import json
import re
from xml.etree import ElementTree

from pydantic import BaseModel

from spanmend.environments.shell.runner_output import COLOUR

HARBORS_REPORT = "/logs/verifier/ctrf.json"
"""A Harbor task may write a report here and need not, since its reward is the verdict."""

_RAISED = re.compile(r"^E +(.*)", re.MULTILINE)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Test(BaseModel):
    name: str
    status: str
    message: str | None = None
    trace: str | None = None

    @property
    def said(self) -> str:
        """pytest's message is the same for every test, and its trace marks the exception."""
        trace = COLOUR.sub("", self.trace or "")
        return "\n".join(_RAISED.findall(trace)) or COLOUR.sub("", self.message or trace)


class _Results(BaseModel):
    tests: list[_Test]


class _Report(BaseModel):
    results: _Results


def as_junit(report: str) -> str:
    """Give a CTRF report as JUnit's XML, and any other text as it is."""
    try:
        tests = _Report.model_validate(json.loads(report)).results.tests
    except (ValueError, RecursionError):
        return report
    suite = ElementTree.Element("testsuite")
    for test in tests:
        case = ElementTree.SubElement(suite, "testcase", name=test.name)
        if test.status != "passed":
            tag = "failure" if test.status == "failed" else "skipped"
            ElementTree.SubElement(case, tag, message=test.said)
    return _NOT_IN_XML.sub("", ElementTree.tostring(suite, encoding="unicode"))
