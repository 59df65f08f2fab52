"""The stage `attempt_fix`: one attempt of the fix loop, with the earlier ones as feedback."""

from spanmend.errors import EnvironmentFailure, InputError
from spanmend.fixing.fixers import ModelFixer, UserFixer
from spanmend.fixing.loop import Fix, Fixer, try_a_fix
from spanmend.fixing.notation import Unusable, notation_for
from spanmend.fixing.prompts import Prompter
from spanmend.proposers.protocol import Span
from spanmend.settings.flows import AttemptSettings, FixSettings
from spanmend.stages.evidence import evidence_of
from spanmend.stages.model_access import blank_request
from spanmend.stages.open_case import OpenCase
from spanmend.stages.results import End, Replay, StageResult
from spanmend.stages.verify import confirmed
from spanmend.text import count


def attempt_fix(case: OpenCase[AttemptSettings], replay: Replay, span: Span) -> Fix:
    """Make one attempt. If it fails, put it on the trail for the next, and raise TryAgain."""
    case.budget.spend_model_attempt()
    fixer = _fixer(case, span)
    signature = replay.fix.signature if replay.fix else None
    return try_a_fix(case.runner, fixer, case.folder.trail, span, signature)


def end_of_fix(case: OpenCase[FixSettings], fix: Fix | None) -> StageResult:
    """Say how `fix` ends. `fix` is None if every attempt failed."""
    if fix and fix.confirmation:
        return confirmed(case, fix.replacement.as_repair("shortest_found"), fix.confirmation)
    if fix:
        return StageResult(End("flipped"))
    trail = case.folder.trail.read()
    if all(tried.ended == "unjudged" for tried in trail):
        raise EnvironmentFailure(f"no attempt could be judged: {trail[0].problem}")
    reason = f"{count(len(trail), 'attempt')} failed, which is not exhaustive"
    return StageResult(End("not_repaired", reason))


def _fixer(case: OpenCase[AttemptSettings], span: Span) -> Fixer:
    settings, notation = case.settings, notation_for(case.stored)
    if isinstance(settings, FixSettings) and settings.fix_command:
        try:
            return UserFixer(notation.read(case.redactor.redact(settings.fix_command), most=None))
        except Unusable as problem:
            raise InputError(f"--fix-command: {problem}") from None
    # The first request of `fix` is the published one, whether or not a loop follows.
    is_first = isinstance(settings, FixSettings) and not case.folder.trail.at(span)
    shows_evidence = settings.shows_evidence and not is_first
    prompter = Prompter(
        templates=case.templates,
        case=case.stored,
        replayed=case.runner.recorded.observations,
        notation=notation,
        instructions=case.replayer.environment.instructions(),
        feedback=not settings.no_feedback,
        check_output=settings.show_check_output,
        evidence=evidence_of(case) if shows_evidence else None,
    )
    return ModelFixer(prompter, blank_request(settings), case.ask, settings.ask_again)
