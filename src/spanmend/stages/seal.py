"""The stage `seal`: make a case's Result from what its stages found, and sign its files."""

from typing import Literal

from spanmend.cases.actions import keys_of
from spanmend.environments.protocol import Fidelity
from spanmend.execution.runner import AttemptRunner
from spanmend.files import write_model
from spanmend.fixing.fixers import spans_asked_in
from spanmend.fixing.prompts import describe_evidence
from spanmend.records.explanation import Explanation
from spanmend.records.fixing import Shown
from spanmend.records.regeneration import Regeneration
from spanmend.records.result import NotTried, Result
from spanmend.records.seal import is_sealed, seal_case
from spanmend.records.search import SearchSummary
from spanmend.records.trace import Ended
from spanmend.redaction.redactor import holds_lost_secret
from spanmend.redaction.withholding import ask_for, lacking
from spanmend.settings.flows import AttemptSettings, Settings
from spanmend.stages.budget import THE_RUNS_CAP
from spanmend.stages.decisions import decisions_in
from spanmend.stages.drift import drift
from spanmend.stages.open_case import OpenCase
from spanmend.stages.results import (
    Answers,
    Confirmation,
    Explained,
    Replay,
    SearchResult,
    StageResult,
    latest,
)
from spanmend.stages.wording import Facts, describe
from spanmend.text import without_home


def seal(case: OpenCase[Settings], results: tuple[StageResult, ...]) -> Result:
    """Write the case's result, and sign its files.

    On a cluster only the result is written, since the signing key stays with the flow.
    """
    result = _result(case, results)
    case.trace.write(Ended(ended=result.ended))
    case.trace.close()
    if case.job.elsewhere:
        write_model(case.folder.result_file, result)
    else:
        seal_case(case.folder, result, case.vault.signing_key(case.settings))
    return result


def _result(case: OpenCase[Settings], results: tuple[StageResult, ...]) -> Result:
    end = next(each.end for each in reversed(results) if each.end)
    replay, answers = latest(results, Replay) or Replay(None), latest(results, Answers)
    # After an error or a flaky check, nothing that the attempts showed can be trusted.
    trusted = end.ended not in ("error", "flaky_check")
    runner = case.audited if trusted else None
    search = latest(results, SearchResult) if trusted else None
    confirmation = latest(results, Confirmation) if trusted else None
    explained = latest(results, Explained) if trusted else None
    explanation = explained.explanation if explained else replay.explanation
    summary, timeline = search and search.summary, runner and runner.timeline
    trail = case.folder.trail.read()
    facts = Facts(
        ended=end.ended,
        reason=end.reason and case.redactor.redact(end.reason),
        replay=replay.summary,
        agent=replay.agent,
        fix=replay.fix,
        flipped_at_attempt=next((e.number for e in trail if e.flipped and replay.fix), None),
        passed_after=timeline.passed_after if timeline else _steps(case, explanation, "passed"),
        explanation=explanation,
        search=summary if isinstance(summary, SearchSummary) else None,
        regeneration=summary if isinstance(summary, Regeneration) else None,
        repair=confirmation.repair if confirmation else None,
        newly_failing=confirmation.newly_failing if confirmation else (),
        lost_calls=tuple(f"{e.count} {e.tool}" for e in case.stored.not_replayed if e.may_matter),
    )
    if (drifted := _drift(case, facts)) and lacking(case.stored, case.redactor):
        return _for_lack_of_files(case, facts)
    replacement = keys_of(facts.repair.replacement) if facts.repair else ()
    return Result(
        **vars(facts),
        id=case.job.case_id,
        exception=end.exception,
        finding=describe(facts, drifted),
        finding_kind=facts.kind,
        changed_files=confirmation.changed_files if confirmation else None,
        shown=_shown(case),
        answers=dict(answers.by_question) if answers else {},
        drift=drifted,
        not_tried=_why_not_tried(case, facts),
        donors=case.job.donors,
        re_executable=case.stored.re_executable and not any(map(holds_lost_secret, replacement)),
        unjudged_after=(*timeline.unjudged,)
        if timeline
        else _steps(case, explanation, "unjudged") or (),
        snapshots_misled=bool(runner and runner.snapshots_misled),
        steps_executed=case.opened.steps_executed if case.opened else 0,
        ran_on=_ran_on(case),
        check_shown=_check_without_home(case),
        warnings=_warnings(case, runner),
    )


def _steps(
    case: OpenCase[Settings], found: Explanation | None, which: Literal["passed", "unjudged"]
) -> tuple[int, ...] | None:
    """List such steps of an explanation's timeline. `--no-snapshots` leaves them out."""
    if case.settings.no_snapshots or not (found and found.timeline):
        return None
    ends = [*(state.after for state in found.timeline[1:]), len(case.stored.steps) + 1]
    lasting = zip(found.timeline, ends, strict=True)
    chosen = (
        (s, end) for s, end in lasting if (s.passed if which == "passed" else s.known == which)
    )
    return tuple(step for state, end in chosen for step in range(state.after, end))


def _for_lack_of_files(case: OpenCase[Settings], found: Facts) -> Result:
    """What a repeated case found without its withheld files is a finding about the sandbox."""
    files = lacking(case.stored, case.redactor)
    reason = f"it did not repeat its original, and may need {ask_for(files)}"
    facts = Facts(ended="diverged", reason=reason, replay=found.replay)
    return Result(
        **vars(facts),
        id=case.job.case_id,
        finding=describe(facts),
        re_executable=case.stored.re_executable,
        steps_executed=case.opened.steps_executed if case.opened else 0,
        ran_on=_ran_on(case),
        check_shown=_check_without_home(case),
    )


def _check_without_home(case: OpenCase[Settings]) -> str | None:
    command = case.stored.check.command.strip() if case.stored.check else ""
    return None if without_home(command) == command else without_home(command)


def _why_not_tried(case: OpenCase[Settings], facts: Facts) -> NotTried | None:
    if facts.ended == "out_of_budget" and THE_RUNS_CAP in (facts.reason or ""):
        return "stopped by the run's cap"
    return "outside the sample" if case.settings.uses_model and not case.job.sampled else None


def _ran_on(case: OpenCase[Settings]) -> dict[str, str]:
    return dict(case.opened.environment.ran_on) if case.opened else {}


def _drift(case: OpenCase[Settings], facts: Facts) -> tuple[str, ...] | None:
    source, earlier = case.job.source, case.job.earlier_folder
    if not (source and earlier and source.obeys_stops and is_sealed(earlier)):
        return None
    fidelity = case.opened.environment.fidelity if case.opened else Fidelity({})
    return tuple(drift(earlier, case.folder, facts, _ran_on(case).get("image"), fidelity))


def _shown(case: OpenCase[Settings]) -> Shown | None:
    if not isinstance(settings := case.settings, AttemptSettings):
        return None
    if not (asked := spans_asked_in(decisions_in(case.folder))):
        return None
    found = case.evidence if settings.shows_evidence else None
    evidence = bool(found and describe_evidence(found, settings.show_check_output))
    return Shown(
        suffix=any(each.start + each.length <= len(case.stored.steps) for each in asked),
        feedback=not settings.no_feedback,
        check_output=settings.show_check_output and (evidence or not settings.no_feedback),
        evidence=evidence,
    )


def _warnings(case: OpenCase[Settings], runner: AttemptRunner | None) -> tuple[str, ...]:
    warnings = [*case.stored.warnings]
    if lost := [str(each) for each in case.stored.not_replayed if each.may_matter]:
        warnings.append(f"the log has calls that are no steps: {', '.join(lost)}")
    warnings += case.opened.warnings if case.opened else ()
    warnings += dict.fromkeys(case.warnings)  # a second search may have said the same again
    if runner and runner.snapshots_misled:
        warnings.append(f"{runner.snapshots_misled}, so the case was searched without snapshots")
    if runner and runner.timeline:
        unjudged = runner.timeline.unjudged.items()
        warnings += (f"the timeline has no verdict after step {n}: {why}" for n, why in unjudged)
    return tuple(map(without_home, warnings))
