"""The stage `verify`, for an explanation: confirm it by a straight replay, and store it."""

from functools import partial
from itertools import filterfalse

from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure, FlakyCheck
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.execution.states import States
from spanmend.explaining.changes import Changes, DoesNotFit
from spanmend.explaining.confirming import replay_with
from spanmend.explaining.files import Finding
from spanmend.explaining.mending import changed_files
from spanmend.explaining.patches import read_patch, write_patch
from spanmend.explaining.signatures import signature_of
from spanmend.explaining.wording import describe
from spanmend.logs import tell_early
from spanmend.records.donors import OF_A_DONOR
from spanmend.records.explanation import Explanation, mended_run
from spanmend.records.trace import Confirmed
from spanmend.redaction.patches import changed_lines, redact_patch
from spanmend.redaction.redactor import PLACEHOLDER, Redactor, holds_lost_secret
from spanmend.settings.flows import ExplainingSettings, RepairSettings
from spanmend.stages.explanation_secrets import redactor_for_explaining, secret_paths, withholding
from spanmend.stages.open_case import OpenCase
from spanmend.stages.patch_file import store_patch
from spanmend.stages.results import End, Explained
from spanmend.text import clip

_LONGEST_TEXT = 20_000
_WITHOUT_CAUSES = {
    "kind": "unexplained",
    "causes": (),
    "mends": (),
    "also_breaks": (),
    "complete": False,
    "least": True,
}


def verify_explanation(case: OpenCase[ExplainingSettings], found: Finding) -> Explained | None:
    """None means that the replay contradicted it, and that a second one will know better."""
    explanation, states = found.explanation, case.states
    redactor = redactor_for_explaining(case)
    if states and found.changes:
        history = states.history
        patch = write_patch(
            found.changes, lambda p: history.file(p, history.steps), history.workspace
        )
        try:
            if not _is_confirmed(case, states, found, read_patch(patch, history.workspace)):
                return None
            explanation = _with_its_patch(case, found, patch, redactor)
        except EnvironmentFailure as fault:
            if not isinstance(fault, DoesNotFit) and not isinstance(case.settings, RepairSettings):
                raise
            why = f"a change was found, but a second replay could not confirm it ({fault})"
            explanation = explanation.model_copy(update={**_WITHOUT_CAUSES, "reason": why})
    if (
        case.changed_runs
        and explanation.causes
        and not _calls_hold(case, case.changed_runs, explanation)
    ):
        if case.changed_runs.stop_trusting_snapshots():
            return None
        why = "a changed run passed, and then failed when it was replayed again"
        if not isinstance(case.settings, RepairSettings):
            raise FlakyCheck(why)
        explanation = explanation.model_copy(update={**_WITHOUT_CAUSES, "reason": why})
    if _needs_a_lost_secret(explanation, case.stored):
        explanation = explanation.model_copy(update={"re_executable": False})
    explanation = _clipped(redactor.redact_model(explanation))
    explanation = explanation.model_copy(update={"signature": signature_of(explanation)})
    if not isinstance(case.settings, RepairSettings):
        return Explained(_end(explanation, states or case.changed_runs), explanation)
    if states and case.runner.timeline:  # the same, unless the writes were found to mislead
        case.runner.timeline = states.timeline()
    if explanation.failing and explanation.causes and not case.job.small:
        tell_early(f"{case.stored.id}: {describe(explanation)} The search for a span begins.")
    return Explained(None, explanation)


def _needs_a_lost_secret(explanation: Explanation, case: Case) -> bool:
    """A donor's call may hold a password of the case's. A token that a tool gave is made anew."""
    outputs = "".join(step.output or "" for step in case.steps)
    held = PLACEHOLDER.finditer("".join(str(each.call) for each in explanation.call_causes))
    return any(
        holds_lost_secret(e[0]) and e[0] not in outputs for e in held if OF_A_DONOR not in e[1]
    )


def _is_confirmed(
    case: OpenCase[ExplainingSettings], states: States, found: Finding, changes: Changes
) -> bool:
    states.replayer.stage = "confirmation"
    try:
        states.expect_no_more()
        ready = case.second_replay.take() if case.second_replay and states.files_suffice else None
        files = changed_files(states, found.changes)
        begin_a_control = partial(states.begin_a_control, files)
        verdict = replay_with(states.replayer, states.actions, changes, ready, begin_a_control)
        both = filter(None, (verdict, states.control(files)))
        if not (against := next(filterfalse(found.is_borne_out_by, both), None)):
            return True
        states.replayer.stage = "explanation"
        states.learn_from(against, files)
        return False
    finally:
        states.replayer.stage = "search"


def _calls_hold(case: OpenCase[ExplainingSettings], runs: ChangedRuns, found: Explanation) -> bool:
    runs.replayer.stage = "confirmation"
    played = runs.confirm(tuple(action for _, action in mended_run(runs.actions, found)))
    runs.replayer.stage = "search"
    if played and not isinstance(case.settings, RepairSettings):
        case.trace.write(Confirmed(seen=played.observations))
    return played is not None


def _end(explanation: Explanation, states: States | ChangedRuns | None) -> End:
    if explanation.causes:
        return End("explained")
    return End("out_of_budget" if states and states.stopped else "unexplained", explanation.reason)


def _with_its_patch(
    case: OpenCase[ExplainingSettings], found: Finding, patch: bytes, redactor: Redactor
) -> Explanation:
    assert case.states
    history, secret = case.states.history, secret_paths(case, found, redactor)
    redacted = redact_patch(patch, [*secret, *map(history.relative, secret)], redactor)
    store_patch(case, patch, redacted)
    explanation = withholding(found.explanation, secret)
    is_withheld = any(each.withheld for each in explanation.file_causes)
    is_whole = not is_withheld and not holds_lost_secret(changed_lines(redacted))
    return explanation.model_copy(update={"re_executable": is_whole})


def _clipped(explanation: Explanation) -> Explanation:
    """It is cut after it is redacted, since a part of a secret would not be recognised."""
    causes = tuple(
        cause.model_copy(
            update={
                name: clip(text, _LONGEST_TEXT)
                for name, text in cause
                if isinstance(text, str) and len(text) > _LONGEST_TEXT
            }
        )
        for cause in explanation.causes
    )
    return explanation.model_copy(update={"causes": causes})
