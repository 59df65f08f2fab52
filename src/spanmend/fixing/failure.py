"""The step to fix, and what its failure looks like."""

import re
from collections.abc import Sequence

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case, Step
from spanmend.environments.protocol import Fidelity
from spanmend.execution.comparison import normalise
from spanmend.records.fixing import Target

_LONGEST_SIGNATURE = 200
# `ValueError: x` gives a signature; the `raise ValueError("x")` above it in a traceback does not.
_ERROR_LINE = re.compile(r"\b(?i:error)\b|\w(?:Error|Exception)(?::|\s*$)")
_JUST_SUBMITS = re.compile(
    r"\s*(submit|echo (COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT"
    r"( *&& *(git add -A|git diff --cached|cat [\w./-]+))*)\s*"
)


def choose_target(case: Case, at: int, seen: Sequence[Observation] = ()) -> Target | None:
    """`seen` is a replay, which stands in for the exit codes that the recording lacks."""
    if at:
        return Target(step=at, chosen_by="at")
    for number in sorted(case.labelled_steps):
        if not _JUST_SUBMITS.fullmatch(str(case.steps[number - 1].action)):
            return Target(step=number, chosen_by="label")
    for index, step in enumerate(case.steps):
        if (failed := has_failed(step, seen[index] if seen else None)) is not False:
            return Target(step=index + 1, chosen_by="first_failure") if failed else None
    return None


def has_failed(step: Step, seen: Observation | None) -> bool | None:
    """Say whether a step failed, as recorded or else as replayed. None means that neither says."""
    if step.timed_out or step.exit_code is not None:
        return step.timed_out or step.exit_code != 0
    return None if seen is None else seen.exit_code != 0


def find_signature(output: str, fidelity: Fidelity) -> str | None:
    lines = normalise(output, fidelity).split("\n")
    return next((ln.strip()[:_LONGEST_SIGNATURE] for ln in lines if _ERROR_LINE.search(ln)), None)


def shows(signature: str, seen: Observation, fidelity: Fidelity) -> bool:
    outputs = seen.output, seen.stderr or ""
    return any(signature in text or signature in normalise(text, fidelity) for text in outputs)


def is_flip(seen: Sequence[Observation], signature: str | None, fidelity: Fidelity) -> bool:
    return all(
        each.exit_code == 0 and not (signature and shows(signature, each, fidelity))
        for each in seen
    )
