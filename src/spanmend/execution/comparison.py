"""Does a replayed step match its recording, and does a replay hold?"""

import hashlib
from collections.abc import Collection, Sequence
from itertools import zip_longest

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case, Step
from spanmend.environments.protocol import Fidelity, Verdict
from spanmend.execution.causes import likely_cause, new_trouble, newly_missing
from spanmend.records.replay import Comparison, Divergence, ReplaySummary, Share, Symptoms
from spanmend.text import last_lines, name_some

_EXCERPT = 120


def compare_step(recorded: Step, seen: Observation, fidelity: Fidelity, strict: bool) -> Comparison:
    """Compare by exit code; by output where no code was recorded; by both if strict."""
    has_ending = recorded.timed_out or recorded.exit_code is not None
    needed = None
    if recorded.output is not None:
        needed = _normalisers_needed(recorded.output, seen, fidelity)
    divergence = ""
    was = None if recorded.timed_out else recorded.exit_code
    if has_ending and seen.exit_code != was:
        divergence = f"it {_ending(seen.exit_code)}, and in the recording it {_ending(was)}"
    elif recorded.output is not None and not recorded.timed_out:
        if seen.timed_out:
            divergence = "it timed out, and in the recording it did not"
        elif needed is None and (strict or fidelity.strict or fidelity.exact or not has_ending):
            divergence = _first_difference(recorded.output, seen.output, fidelity)
    missing = None if fidelity.exact else newly_missing(recorded, seen)
    if missing and not divergence:
        divergence = f"it could not find {missing}, and in the recording it could"
    hidden = not divergence and needed is None and not recorded.timed_out  # by an equal exit code
    if hidden and recorded.output is not None and new_trouble(recorded, seen):
        divergence = _first_difference(recorded.output, seen.output, fidelity)
    newly_fails = seen.exit_code != 0 and was == 0
    return Comparison(
        symptoms=_symptoms(recorded, seen) if divergence else None,
        harmful=bool(divergence and (missing or newly_fails or seen.timed_out)),
        compared=has_ending or recorded.output is not None,
        divergence=divergence,
        exit_code_equal=seen.exit_code == was if has_ending else None,
        output_equal=None if recorded.output is None else needed is not None,
        normalisers=needed or (),
    )


def compare_steps(
    steps: Sequence[Step], seen: Sequence[Observation], fidelity: Fidelity, strict: bool
) -> list[Comparison]:
    return [compare_step(*pair, fidelity, strict) for pair in zip(steps, seen, strict=True)]


def same_observation(one: Observation, other: Observation, fidelity: Fidelity) -> bool:
    if one.exit_code != other.exit_code:
        return False
    if one.clipped or other.clipped:
        return one.clipped == other.clipped
    return one.output == other.output or (
        normalise(one.output, fidelity) == normalise(other.output, fidelity)
    )


def summarise(
    comparisons: Sequence[Comparison],
    verdict: Verdict | None,
    outcome: str | None = None,
    end_state_differs: tuple[str, ...] | None = None,
) -> ReplaySummary:
    passed = verdict.passed if verdict and not verdict.flaky else None
    divergences = tuple(
        Divergence(step=number, how=each.divergence, symptoms=each.symptoms, harmful=each.harmful)
        for number, each in enumerate(comparisons, 1)
        if each.divergence
    )
    return ReplaySummary(
        steps=len(comparisons),
        compared=sum(comparison.compared for comparison in comparisons),
        diverged=tuple(divergence.step for divergence in divergences),
        divergences=divergences,
        normalisers=tuple(sorted({name for each in comparisons for name in each.normalisers})),
        check_passed=passed,
        check_reason=(verdict.reason or None) if verdict else None,
        exit_codes=Share.among(each.exit_code_equal for each in comparisons),
        outputs=Share.among(each.output_equal for each in comparisons),
        end_state_differs=end_state_differs,
        verdict_equal=None if None in (outcome, passed) else passed == (outcome == "passed"),
    )


def why_it_does_not_hold(case: Case, replay: ReplaySummary, tolerance: float | None) -> str | None:
    """Say why this is not shown to be the recorded run. A search would repair our own sandbox.

    `tolerance` is the share of the compared steps that may diverge harmlessly. With None, as in an
    environment that replays exactly, no step may diverge at all.
    """
    if replay.end_state_differs:
        paths = name_some(replay.end_state_differs)
        return f"its end state differs from the recording in {paths}{_first_suspect(replay)}"
    if replay.end_state_differs is None or tolerance is None:  # an equal end state settles it
        if replay.diverged and len(replay.diverged) / replay.compared > (tolerance or 0):
            share = f"{len(replay.diverged)} of {replay.compared} compared steps diverged"
            return f"{share}, first step {replay.diverged[0]}, {replay.divergences[0]}"
        if harmful := next((each for each in replay.divergences if each.harmful), None):
            return f"step {harmful.step} may have left another state, {harmful}"
    if replay.verdict_equal is False:
        now = "passed" if replay.check_passed else "failed"
        why = f" ({replay.check_reason})" if replay.check_reason else ""
        return f"the recorded run {case.outcome}, but on its replay the check {now}{why}" + (
            _first_suspect(replay)
        )
    return None


def _first_suspect(replay: ReplaySummary) -> str:
    suspects = sorted(replay.divergences, key=lambda each: not each.harmful)
    return f". See step {suspects[0].step}, {suspects[0]}" if suspects else ""


def _normalisers_needed(
    recorded: str, seen: Observation, fidelity: Fidelity
) -> tuple[str, ...] | None:
    """Name the normalisers that make the outputs equal. None means that not even all do."""
    if seen.clipped:  # its middle is gone, so only the whole can be compared
        return () if hashlib.sha256(recorded.encode()).hexdigest() == seen.clipped.sha256 else None
    if recorded == seen.output:
        return ()

    def equal(without: Collection[str]) -> bool:
        return normalise(recorded, fidelity, without) == normalise(seen.output, fidelity, without)

    if not equal(without=()):
        return None
    spare: list[str] = []
    for name in fidelity.normalisers:
        if equal(without=[*spare, name]):
            spare.append(name)
    return tuple(name for name in fidelity.normalisers if name not in spare)


def normalise(text: str, fidelity: Fidelity, without: Collection[str] = ()) -> str:
    for name, normaliser in fidelity.normalisers.items():
        if name not in without:
            text = normaliser(text)
    return text


def _symptoms(recorded: Step, seen: Observation) -> Symptoms:
    command = " ".join(str(recorded.action).split())
    return Symptoms(
        command=command if len(command) <= _EXCERPT else f"{command[:_EXCERPT]}...",
        printed=last_lines(seen.output),
        cause=likely_cause(recorded, seen),
    )


def _ending(exit_code: int | None) -> str:
    return "timed out" if exit_code is None else f"exited {exit_code}"


def _first_difference(recorded: str, replayed: str, fidelity: Fidelity) -> str:
    lines = (normalise(text, fidelity).split("\n") for text in (recorded, replayed))
    for number, (was, now) in enumerate(zip_longest(*lines), 1):
        if was != now:
            pairs = enumerate(zip(was or "", now or "", strict=False))
            column = next((i for i, (a, b) in pairs if a != b), min(len(was or ""), len(now or "")))
            shown = slice(start := max(0, column - _EXCERPT // 2), start + _EXCERPT)
            was, now = ("nothing" if line is None else repr(line[shown]) for line in (was, now))
            return f"line {number} of its output is {now}, and in the recording {was}"
    return "its output differs from the recording"
