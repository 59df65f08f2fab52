"""The stage `run_agent`: an agent's steps become a case, and the check judges its claim."""

from contextlib import closing

from spanmend.cases.actions import Action, Observation
from spanmend.cases.case import Step
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.live import LiveShell
from spanmend.errors import EnvironmentFailure
from spanmend.execution.comparison import summarise
from spanmend.execution.replayer import CountingLive, Playback
from spanmend.fixing.agent import Agent
from spanmend.models.failures import ModelFailure
from spanmend.records.fixing import AgentEnding
from spanmend.redaction.environment import RedactingLive
from spanmend.redaction.patches import redact_patch
from spanmend.redaction.redactor import holds_lost_secret
from spanmend.settings.flows import RunSettings
from spanmend.stages.comparing import compare
from spanmend.stages.model_access import blank_request
from spanmend.stages.open_case import OpenCase
from spanmend.stages.patch_file import store_patch
from spanmend.stages.results import End, Replay, keeping_on_failure

Done = list[tuple[Action, Observation]]


def run_agent(case: OpenCase[RunSettings]) -> Replay:
    """Let the agent work, and judge its end state. Its steps are stored also if the stage fails."""
    replayer, ending = case.replayer, None
    done: Done = []
    with (
        closing(replayer.start()) as position,
        keeping_on_failure(lambda: _record(case, done, ending, None, None)),
    ):
        ending = _let_work(case, position, done)
        replayer.stage = "confirmation"
        # Its steps may have had effects outside, so they are never run again for a recheck.
        verdict = replayer.judge_repeatedly(position, again=None) if replayer.judges else None
        if verdict and (accepted := replayer.accept(verdict, None)) is not verdict:
            replayer.note(verdict := accepted)  # the seal holds its claim against the last check
    return _record(case, done, ending, verdict, _end_by(verdict))


def _let_work(case: OpenCase[RunSettings], position: CountingLive, done: Done) -> AgentEnding:
    def step(action: Action) -> Observation:
        done.append((action, position.step(action)))
        return done[-1][1]

    agent = Agent(case.templates, blank_request(case.settings), case.ask, step)
    instructions = case.replayer.environment.instructions()
    try:
        ending = agent.work(case.stored.task or "", instructions, case.settings.max_steps)
    except ModelFailure:
        _write_patch(case, position)
        raise
    _write_patch(case, position)
    return ending


def _record(
    case: OpenCase[RunSettings],
    done: Done,
    agent: AgentEnding | None,
    verdict: Verdict | None,
    end: End | None,
) -> Replay:
    lost_a_secret = any(holds_lost_secret(action.key) for action, _ in done)
    recorded = {
        "steps": tuple(Step.of(action, seen) for action, seen in done),
        "outcome": {"succeeded": "passed", "failed": "failed"}.get(end.ended) if end else None,
        "re_executable": case.stored.re_executable and not lost_a_secret,
    }
    case.store(case.stored.model_copy(update=recorded))
    seen, comparisons = compare(
        case, Playback((*(seen for _, seen in done),), verdict), strict=False
    )
    return Replay(end, summarise(comparisons, verdict), seen, agent=agent)


def _end_by(verdict: Verdict | None) -> End:
    if verdict is None:
        return End("unverified")
    if verdict.flaky:
        return End("flaky_check", "the check gave both verdicts on the end state")
    return End("succeeded" if verdict.passed else "failed", verdict.reason or None)


def _write_patch(case: OpenCase[RunSettings], position: CountingLive) -> None:
    assert isinstance(position.live, RedactingLive)
    assert isinstance(position.live.inner, LiveShell)
    try:
        patch = position.live.inner.patch()
    except EnvironmentFailure as failure:
        case.warnings.append(f"there is no patch: {case.redactor.redact(str(failure))}")
        return
    withheld = [file.path for file in case.stored.withheld_files]
    store_patch(case, patch, redact_patch(patch, withheld, case.redactor))
