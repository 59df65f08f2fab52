"""The finding of a result, however the case ended."""

from spanmend.comparison import ReplaySummary
from spanmend.fixing.agent import AgentEnding
from spanmend.fixing.failure import Reproduction
from spanmend.records.result import Result
from spanmend.regeneration.wording import describe_regeneration
from spanmend.search import finding
from spanmend.text import name_some

_WITH_A_REASON = {
    "excluded": "The case was left out",
    "diverged": "The replay does not hold",
    "flaky_check": "No verdict can be trusted",
    "error": "Nothing was shown",
}


def describe(result: Result) -> str:
    drifted = f" It drifted from the original: {'; '.join(result.drift)}." if result.drift else ""
    return _describe(result) + drifted


def _describe(result: Result) -> str:
    if result.ended in _WITH_A_REASON or result.replay is None:
        return f"{_WITH_A_REASON.get(result.ended, 'The case was not started')}: {result.reason}"
    if result.agent:
        return _describe_agent(result, result.agent, result.replay.steps)
    steps = result.replay.steps
    broke = finding.describe_timeline(result.passed_after, steps)
    if result.regeneration:
        main = describe_regeneration(result.regeneration, result.repair, steps)
    elif result.repair:
        main = finding.describe_repair(result.repair, steps, broke_its_success=bool(broke))
    elif result.search:
        main = finding.describe_no_repair(result.search)
    elif result.ended == "already_passing":
        main = "The check passes with nothing changed."
    elif result.fix:
        main = _describe_fix(result, result.fix)
    else:
        main = _describe_reproduced(result.replay)
    caveats = _caveat(result.replay), _end_state(result.replay)
    return " ".join(filter(None, (_tampering(result.replay), broke, main, *caveats)))


def _describe_agent(result: Result, agent: AgentEnding, steps: int) -> str:
    stopped = f"The agent stopped after {finding.count(steps, 'step')}: {agent.stopped}."
    if result.ended == "unverified":
        return f"{stopped} There is no check, so no success is claimed."
    if result.ended == "succeeded":
        return f"{stopped} The check passed."
    unbacked = ", so its claim is unbacked" if agent.claimed else ""
    return f"{stopped} The check failed{unbacked}: {result.reason}."


def _tampering(replay: ReplaySummary) -> str:
    if replay.check_reason and replay.check_reason.startswith("tampering"):
        return f"The recorded run fails by {replay.check_reason}."
    return ""


def _describe_fix(result: Result, fix: Reproduction) -> str:
    flip = f"Step {fix.step} flipped at attempt {result.flipped_at_attempt}"
    if result.ended == "reproduced":
        but = "" if fix.signature_reproduced else ", but without its signature"
        return f"Step {fix.step} reproduces{but}."
    if result.ended == "flipped":
        weak = "" if fix.failed else " The recorded step had exited 0 too."
        return f"{flip}. The case has no check, so that is no repair.{weak}"
    if result.flipped_at_attempt:
        return f"{flip}, but the check still failed: {result.reason}."
    return f"Step {fix.step} was not fixed: {result.reason}."


def _describe_reproduced(replay: ReplaySummary) -> str:
    text = "The replay holds"
    if replay.normalisers:
        text += f" (outputs match after normalising {', '.join(replay.normalisers)})"
    if replay.check_passed is not None:
        text += f", and the check {'passes' if replay.check_passed else 'fails'}"
    return f"{text}."


def _end_state(replay: ReplaySummary) -> str:
    if differs := replay.end_state_differs:
        return f"The replay's end state differs from the recording in {name_some(differs)}."
    return ""


def _caveat(replay: ReplaySummary) -> str:
    if replay.diverged:
        return f"The replay diverged at step {finding.name_numbers(replay.diverged)}."
    if replay.steps and not replay.compared:
        return "The recording has no exit code or output to compare the replay with."
    return ""
