"""What is known about SWE-bench, whichever harness ran it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from spanmend.errors import InputError
from spanmend.importers.documents import read_value
from spanmend.importers.protocol import Log
from spanmend.importers.recording import Recording, whole_text

WORKDIR = "/testbed"
IMAGE_ASSUMED = "the log names no image, so SWE-bench's is assumed"

_INSTANCE = re.compile(r"(\w[\w.-]{0,99}__[\w.-]{1,99})-\d{1,9}", re.ASCII)
# Other benchmarks name their instances alike, and publish their images elsewhere.
_REPOSITORIES = {
    "astropy__astropy",
    "django__django",
    "matplotlib__matplotlib",
    "mwaskom__seaborn",
    "pallets__flask",
    "psf__requests",
    "pydata__xarray",
    "pylint-dev__pylint",
    "pytest-dev__pytest",
    "scikit-learn__scikit-learn",
    "sphinx-doc__sphinx",
    "sympy__sympy",
}


def instance_named(name: str) -> str | None:
    """The name, if it has the form OWNER__REPOSITORY-NUMBER."""
    return name if _INSTANCE.fullmatch(name) else None


def public_image(instance: str | None) -> str | None:
    """None unless this is one of SWE-bench's own instances."""
    match = _INSTANCE.fullmatch(instance or "")
    if not match or match[1] not in _REPOSITORIES:
        return None
    return f"swebench/sweb.eval.x86_64.{match[0].replace('__', '_1776_')}:latest"


def git_diff(submission: str | None) -> str | None:
    """The submission, if it is a diff. Harnesses trim its last newline, without which git fails."""
    text = whole_text(submission or "").lstrip()
    return text.removesuffix("\n") + "\n" if text.startswith("diff --git ") else None


def reported_outcome(
    log: Log, instance: str | None, recording: Recording
) -> Literal["passed", "failed"] | None:
    """From NAME.report.json beside the log, or from logs/INSTANCE/report.json beside its `trajs`
    folder. A report that cannot be used becomes a warning."""
    for path in _reports(log, instance):
        try:
            report = read_value(path)
        except InputError as error:
            recording.warnings.append(f"its report could not be read: {error}")
            continue
        if isinstance(report, dict):
            report = report.get(instance or log.name, report)
        if isinstance(report, dict) and isinstance(resolved := report.get("resolved"), bool):
            return "passed" if resolved else "failed"
        recording.warnings.append(f"{path.name} does not say whether this run resolved its task")
    return None


def _reports(log: Log, instance: str | None) -> Iterator[Path]:
    folder = log.path.parent.resolve()
    places = [(folder, f"{log.name}.report.json")]
    if instance and instance_named(instance):
        roots = [each.parent for each in (folder, folder.parent) if each.name == "trajs"]
        places += [(root, f"logs/{instance}/report.json") for root in roots]
    for root, name in places:
        try:
            path = (root / name).resolve(strict=True)
        except (OSError, RuntimeError):
            continue
        if path.is_relative_to(root) and path.is_file():
            yield path
