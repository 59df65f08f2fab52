"""A case as JSON, one step at a time, so that a large case is never in memory twice."""

import hashlib
import json
from collections.abc import Iterator

from pydantic import TypeAdapter

from spanmend.cases.case import Case, Step

_STEP = TypeAdapter(Step)


def json_pieces(case: Case, *, exclude_none: bool = False) -> Iterator[str]:
    """Gives texts that, once joined, equal `case.model_dump_json()`."""
    names = list(type(case).model_fields)
    at = names.index("steps")
    before, after = (
        case.model_dump_json(include=set(part), exclude_none=exclude_none)
        for part in (names[:at], names[at + 1 :])
    )
    yield before.removesuffix("}") + ',"steps":['
    for index, step in enumerate(case.steps):
        yield ("," if index else "") + _STEP.dump_json(step, exclude_none=exclude_none).decode()
    yield "]," + after.removeprefix("{")


def case_digest(case: Case) -> str:
    """Gives `digest_of(case.model_dump_json())`, without what only describes it. Ids end in it,
    so it must never change."""
    steps = tuple(step.model_copy(update=dict.fromkeys(step.labels)) for step in case.steps)
    case = case.model_copy(update={"steps": steps, **dict.fromkeys(case.labels)})
    digest = hashlib.sha256(b'"')
    for piece in json_pieces(case):
        digest.update(json.dumps(piece)[1:-1].encode())
    digest.update(b'"')
    return digest.hexdigest()
