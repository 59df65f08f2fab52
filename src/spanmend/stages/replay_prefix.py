"""The stage `replay_prefix`: show that the recording holds, and prepare its prefix states."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case
from spanmend.environments.file_states import workspace_of
from spanmend.environments.protocol import Verdict
from spanmend.environments.tool_calls import beyond_calls
from spanmend.execution.comparison import summarise, why_it_does_not_hold
from spanmend.execution.replayer import Playback
from spanmend.execution.runner import AttemptRunner
from spanmend.execution.second_replay import SecondReplay
from spanmend.records.explanation import Explanation
from spanmend.records.replay import ReplaySummary, Share
from spanmend.records.search import Suffix
from spanmend.sessions.recorded_tests import untrusted_tests
from spanmend.settings.flows import (
    ExplainingSettings,
    ExplainSettings,
    FixSettings,
    RecordingSettings,
    RepairSettings,
)
from spanmend.stages.comparing import compare, tolerance
from spanmend.stages.exclusions import NO_CHECK
from spanmend.stages.judges import keep_for_explaining
from spanmend.stages.open_case import OpenCase
from spanmend.stages.regenerate import why_not_regenerated
from spanmend.stages.results import End, Replay, keeping_on_failure
from spanmend.stages.step_to_fix import reproduce_step

_FLAKY = End("flaky_check", "the check gave both verdicts on the recorded end state")
_PASSES = End("already_passing")


def replay_prefix(case: OpenCase[RecordingSettings]) -> Replay:
    """Replay the recording, and compare it.

    The result has no end only if an explanation or attempts are to follow. For attempts, the case
    then has an audited runner.
    """
    settings = case.settings
    if reason := _why_not_searched(case):
        kind = beyond_calls(case.replayer.environment) if case.stored.outcome != "passed" else None
        read = kind and Explanation(kind=kind, signature=kind, reason=reason)
        return Replay(End("excluded", reason), explanation=read)
    if isinstance(settings, FixSettings):
        replay, played = reproduce_step(case, settings)
    else:
        replay, played = _replay_whole(case)
    if isinstance(settings, ExplainSettings):
        return _ready_to_explain(case, replay, played)
    if replay.end:
        return replay
    if played.verdict and played.verdict.flaky:
        return replace(replay, end=_FLAKY)
    if isinstance(settings, RepairSettings):
        return _prepare_attempts(case, replay, played, settings.limits().suffix)
    if isinstance(settings, FixSettings) and settings.attempts and case.job.sampled:
        return _prepare_attempts(case, replay, played, "keep")
    return replace(
        replay, end=End("reproduced", None if case.job.sampled else "outside the sample")
    )


def contradiction(case: Case, passed_after: Iterable[int]) -> str | None:
    """Say how a timeline differs from the checks that were run at the time, if it does."""
    if steps := {*case.failed_after}.intersection(passed_after):
        return f"the check failed after step {min(steps)}, and on its replay it passed"
    return None


def _why_not_searched(case: OpenCase[RecordingSettings]) -> str | None:
    if not isinstance(settings := case.settings, ExplainingSettings):
        return None
    environment = case.replayer.environment
    if isinstance(settings, RepairSettings) and settings.regenerates:
        reason = why_not_regenerated(case, settings)
    elif isinstance(settings, ExplainSettings) and workspace_of(environment):
        reason = (
            None  # the check is tested later, and only if no explanation shows that it can pass
        )
    else:
        reason = environment.beyond_repair()
    return reason or (None if environment.can_judge else NO_CHECK)


def _ready_to_explain(
    case: OpenCase[RecordingSettings], replay: Replay, played: Playback
) -> Replay:
    end = replay.end or (_FLAKY if played.verdict and played.verdict.flaky else None)
    if end and (reason := case.replayer.environment.beyond_repair()):
        return Replay(End("excluded", reason))
    return replace(replay, end=end or (_PASSES if played.passed else None))


def _replay_whole(case: OpenCase[RecordingSettings]) -> tuple[Replay, Playback]:
    """Replay every step as many times as `repeat` says. All those replays must hold."""
    actions, strict = case.stored.actions, case.settings.strict
    searches, explains = (
        isinstance(case.settings, e) for e in (RepairSettings, ExplainingSettings)
    )
    replay = partial(
        case.replayer.replay,
        actions,
        differences=True,
        inventory=searches,
        watch=explains,
        recorded=case.stored.steps,
    )
    case.second_replay = second = _second_replay(case) if explains else None
    played = replay(after_a_step=second.lead) if second else replay()
    if second and second.may_have_disturbed(case.stored.steps):
        second.wait()
        played = replay()
        second.keep_if_like(played.observations)
    played = keep_for_explaining(case, played) if explains else played
    seen, comparisons = compare(case, played, strict=strict)
    summaries = [summarise(comparisons, played.verdict, case.stored.outcome, played.differences)]
    so_far = Replay(None, summaries[0], seen)
    for _ in range(case.settings.repeat - 1):
        with keeping_on_failure(lambda: so_far):
            again = case.replayer.replay(actions, recheck=False, differences=True)
        _, comparisons = compare(case, again, strict=strict, traced=False)
        summaries += [summarise(comparisons, again.verdict, case.stored.outcome, again.differences)]
    summary, end = _judge_replays(case, summaries, played)
    if not end and case.stored.end_state is not None and played.verdict:
        end = _set_aside_untrusted_tests(case, played.observations, played.verdict)
    return Replay(end, summary, seen, unwatched=played.unwatched), played


def _second_replay(case: OpenCase[RecordingSettings]) -> SecondReplay | None:
    """It must be able to wait at its end, with no process, and files whose age does not count."""
    replayer, files = case.replayer, workspace_of(case.replayer.environment)
    has_a_lasting_shell = getattr(case.stored.environment, "shell", "fresh") != "fresh"
    if not (replayer.cores and files and files.check_needs_only_files) or has_a_lasting_shell:
        return None
    second = SecondReplay(replayer.environment, case.stored.actions, replayer.cores)
    replayer.resources.callback(second.abandon)
    return second


def _set_aside_untrusted_tests(
    case: OpenCase[RecordingSettings], seen: Sequence[Observation], end: Verdict
) -> End | None:
    if not (found := [*untrusted_tests(case.stored.steps, seen, end)]):
        return None
    tests, why = {test for each, _ in found for test in each}, found[0][1]
    searches = isinstance(case.settings, RepairSettings)
    if searches or not case.states or case.states.failures(end) <= tests:
        return End("diverged", why)
    case.states.flaky |= tests
    case.warnings.append(why)
    return None


def _judge_replays(
    case: OpenCase[RecordingSettings], summaries: list[ReplaySummary], first: Playback
) -> tuple[ReplaySummary, End | None]:
    reasons = [why_it_does_not_hold(case.stored, each, tolerance(case)) for each in summaries]
    summary, *others = summaries
    held = Share.among(reason is None for reason in reasons)
    if others:
        summary = summary.model_copy(update={"repeats": held})
    if reason := next(filter(None, reasons), None):
        sometimes = f"it held in only {held} replays; in another, " if held.equal else ""
        return summary, End("diverged", sometimes + reason)
    varied = first.verdict and any(each.check_passed != first.passed for each in others)
    return summary, _FLAKY if varied else None


def _prepare_attempts(
    case: OpenCase[RecordingSettings], replay: Replay, played: Playback, suffix: Suffix
) -> Replay:
    actions = case.stored.actions[: len(played.observations)]
    runner = AttemptRunner(case.replayer, actions, played, suffix, case.budget.spend_attempt)
    if lost := [str(each) for each in case.stored.not_replayed if each.may_matter]:
        runner.doubts.append(f"the log has calls that were not replayed: {', '.join(lost)}")
    with keeping_on_failure(lambda: replay):
        runner.audit(case.states)
    passed_after = runner.timeline.passed_after if runner.timeline else ()
    # Such a timeline is a finding about the sandbox and not about the run, so it is not kept.
    if reason := contradiction(case.stored, passed_after):
        return replace(replay, end=End("diverged", reason))
    case.audited = runner
    return replace(replay, end=_PASSES) if played.passed else replay
