"""A failure's signature: what went wrong, without the step, the line or the value.

So it is equal for failures of one kind in different runs, and a nightly run can be gated on it.
Stored runs are compared by it, so its form must not change.
"""

from spanmend.records.explanation import CallCause, Explanation, FileCause


def signature_of(explanation: Explanation) -> str:
    parts = {part for cause in explanation.causes for part in _parts(cause)}
    prefix = "changed_its_tests " if explanation.kind == "changed_its_tests" else ""
    return prefix + " + ".join(sorted(parts)) if parts else explanation.kind


def _parts(cause: FileCause | CallCause) -> list[str]:
    if isinstance(cause, FileCause):
        return [f"{cause.kind} {cause.path}{f':{cause.within}' if cause.within else ''}"]
    tool = cause.tool or cause.verb or "action"
    return [f"{cause.kind} {tool}.{name}" for name in cause.argument_names] or [
        f"{cause.kind} {tool}"
    ]
