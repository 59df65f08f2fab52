"""The finding of a case in plain words, however it ended."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from spanmend.explaining import wording as explaining
from spanmend.records.explanation import Explanation
from spanmend.records.fixing import AgentEnding, Reproduction
from spanmend.records.regeneration import Regeneration
from spanmend.records.replay import ReplaySummary
from spanmend.records.result import Ending, Result
from spanmend.records.search import FindingKind, Repair, SearchSummary
from spanmend.regeneration.wording import describe_regeneration
from spanmend.search import wording
from spanmend.text import count, name_numbers, name_some

_WITH_A_REASON = {
    "excluded": "The case was left out",
    "diverged": "The replay does not hold",
    "flaky_check": "No verdict can be trusted",
    "error": "The case met an error, and has no finding",
}


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The fields of a Result from which its finding and its drift are worked out."""

    ended: Ending
    reason: str | None = None
    replay: ReplaySummary | None = None
    agent: AgentEnding | None = None
    fix: Reproduction | None = None
    flipped_at_attempt: int | None = None
    passed_after: tuple[int, ...] | None = None
    explanation: Explanation | None = None
    search: SearchSummary | None = None
    regeneration: Regeneration | None = None
    repair: Repair | None = None
    newly_failing: tuple[int, ...] = ()
    lost_calls: tuple[str, ...] = ()

    @property
    def kind(self) -> FindingKind | None:
        """A regenerated suffix blames no step."""
        repair = None if self.regeneration else self.repair
        steps = self.replay.steps if self.replay else 0
        return wording.finding_kind(repair, self.passed_after, steps)


def describe(facts: Facts, drift: Sequence[str] | None = None) -> str:
    drifted = f" It drifted from the original: {'; '.join(drift)}." if drift else ""
    return " ".join(filter(None, (_explanation(facts), _describe(facts)))) + drifted


def is_told(facts: Facts | Result) -> bool:
    """Say whether the finding is led by the explanation. `repair`'s is only if there is a cause."""
    if not facts.explanation or facts.ended in _WITH_A_REASON:
        return False
    return bool(facts.explanation.causes) or not (facts.search or facts.regeneration)


def describe_besides_the_explanation(result: Result) -> str:
    """Give the rest of a finding, for a reader who is shown the explanation at length."""
    facts = Facts(**{each.name: getattr(result, each.name) for each in fields(Facts)})
    return describe(facts, result.drift).removeprefix(_explanation(facts)).strip()


def _explanation(facts: Facts) -> str:
    return explaining.describe(facts.explanation) if facts.explanation and is_told(facts) else ""


def _describe(facts: Facts) -> str:
    if facts.ended in _WITH_A_REASON or facts.replay is None:
        return f"{_WITH_A_REASON.get(facts.ended, 'The case was not started')}: {facts.reason}"
    if facts.agent:
        return _describe_agent(facts, facts.agent, facts.replay.steps)
    steps = facts.replay.steps
    told = facts.explanation if is_told(facts) else None
    broke = "" if told else _describe_timeline(facts, steps)
    if facts.regeneration:
        main = describe_regeneration(facts.regeneration, facts.repair, steps)
    elif facts.repair:
        blamed = bool(broke) or bool(told and told.blames_a_step)
        main = wording.describe_repair(facts.repair, steps, a_step_is_blamed=blamed)
    elif facts.search:
        main = wording.describe_no_repair(facts.search)
    elif told:
        main = ""
    elif facts.ended == "already_passing":
        main = "The check passes with nothing changed."
    elif facts.fix:
        main = _describe_fix(facts, facts.fix)
    else:
        main = _describe_reproduced(facts.replay)
    caveats = _newly_failing(facts.newly_failing), _caveat(facts.replay), _lost(facts)
    return " ".join(filter(None, ("" if told else _tampering(facts.replay), broke, main, *caveats)))


def _lost(facts: Facts) -> str:
    if not (facts.lost_calls and (facts.explanation or facts.search)):
        return ""
    return (
        f"The log is incomplete, so the fault may instead lie in calls that could not be replayed: "
        f"{name_some(facts.lost_calls)}."
    )


def _describe_timeline(facts: Facts, steps: int) -> str:
    if facts.explanation and facts.explanation.broke:
        return " ".join(explaining.describe_tests(facts.explanation))
    return wording.describe_timeline(facts.passed_after, steps)


def _describe_agent(facts: Facts, agent: AgentEnding, steps: int) -> str:
    stopped = f"The agent stopped after {count(steps, 'step')}: {agent.stopped}."
    if facts.ended == "unverified":
        return f"{stopped} There is no check, so no success is claimed."
    if facts.ended == "succeeded":
        return f"{stopped} The check passed."
    unbacked = ", so its claim is unbacked" if agent.claimed else ""
    return f"{stopped} The check failed{unbacked}: {facts.reason}."


def _tampering(replay: ReplaySummary) -> str:
    if replay.check_reason and replay.check_reason.startswith("tampering"):
        return f"The recorded run fails by {replay.check_reason}."
    return ""


def _describe_fix(facts: Facts, fix: Reproduction) -> str:
    flip = f"Step {fix.step} flipped at attempt {facts.flipped_at_attempt}"
    if facts.ended == "reproduced":
        but = "" if fix.signature_reproduced else ", but without its signature"
        return f"Step {fix.step} reproduces{but}."
    if facts.ended == "flipped":
        weak = "" if fix.failed else " The recorded step had exited 0 too."
        return f"{flip}. The case has no check, so that is no repair.{weak}"
    if facts.flipped_at_attempt:
        return f"{flip}, but the check still failed: {facts.reason}."
    return f"Step {fix.step} was not fixed: {facts.reason}."


def _describe_reproduced(replay: ReplaySummary) -> str:
    text = "The replay holds" if replay.was_compared else "The replay was not compared"
    if replay.normalisers:
        text += f" (outputs match after normalising {', '.join(replay.normalisers)})"
    if replay.check_passed is not None:
        text += f", and the check {'passes' if replay.check_passed else 'fails'}"
    return f"{text}."


def _newly_failing(steps: tuple[int, ...]) -> str:
    if not steps:
        return ""
    which = f"step {steps[0]} fails" if len(steps) == 1 else f"steps {name_numbers(steps)} fail"
    return f"With this repair {which}, which had succeeded."


def _caveat(replay: ReplaySummary) -> str:
    if replay.diverged:
        equal = ", but ended in the recorded state" if replay.end_state_differs == () else ""
        return f"The replay diverged at step {name_numbers(replay.diverged)}{equal}."
    if replay.steps and not replay.compared:
        return "The recording has no exit code or output to compare the replay with."
    return ""
