"""The first message that an explanation changes, and the calls that take its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spanmend.cases.actions import ToolCall
from spanmend.cases.case import Case
from spanmend.learning.sources import LeftOut
from spanmend.learning.transcript import Round, is_a_dialogue, rounds_of
from spanmend.records.explanation import CallCause, Explanation, mended_run


class MendedCall(NamedTuple):
    step: int | None
    """Its step in the recording. A missing call has none."""
    call: ToolCall


@dataclass(frozen=True)
class Correction:
    cause: CallCause
    rounds: Sequence[Round]
    """They end with the wrong one. The mended run is the recorded one up to there."""
    chosen: Sequence[MendedCall]
    """These come next in the mended run."""
    in_a_dialogue: bool
    """The user may then have agreed to the wrong call, or have asked for the right one later."""

    @property
    def wrong(self) -> Round:
        return self.rounds[-1]


def first_correction(case: Case, explanation: Explanation) -> Correction:
    """Raises LeftOut if the mended run does not go on with a call of the agent's."""
    rounds, causes = rounds_of(case), explanation.call_causes
    cause = min(causes, key=lambda each: _place(each, case))
    index = max(n for n, each in enumerate(rounds) if each.first <= _place(cause, case))
    wrong = rounds[index]
    if "user" in (cause.caller, wrong.caller):
        raise LeftOut("its first cause is a call of the user's, or has to come before one")
    mended = [
        MendedCall(step, call)
        for step, call in mended_run(case.actions, explanation)[wrong.first - 1 :]
        if isinstance(call, ToolCall)
    ]
    in_a_dialogue = is_a_dialogue(case.environment.turns)
    for each in rounds[index:]:
        if each is not wrong and (each.heard or each.caller == "user"):
            break
        added = (e for e in causes if not e.steps and _place(e, case) in (*each.steps, each.first))
        if size := len([*added]) + sum(step in each.steps for step, _ in mended):
            chosen = mended[: size if len(each.calls) > 1 else 1]
            if in_a_dialogue and [step for step, _ in chosen] != [*wrong.steps]:
                raise LeftOut("a call is missing or harmful in a dialogue, which would change too")
            if each is not wrong and chosen[0].step and any(step is None for step, _ in mended):
                raise LeftOut("its next call may take for granted a call that is missing")
            return Correction(cause, rounds[: index + 1], chosen, in_a_dialogue)
    raise LeftOut("words should take the place of its harmful call, and no execution shows which")


def _place(cause: CallCause, case: Case) -> int:
    return cause.steps[0] if cause.steps else cause.before or len(case.steps) + 1
