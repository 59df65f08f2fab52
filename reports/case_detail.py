"""What report.js draws when a case is opened, clipped so that the page's size is bounded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.environments.protocol import Verdict
from spanmend.models.questions import PICK
from spanmend.records import trace
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.result import Result
from spanmend.reports.case_view import FILES_CHANGED, CaseView
from spanmend.reports.diffs import Pieces, marked
from spanmend.reports.output_view import diff_of_outputs, entries_of
from spanmend.reports.span_map import Mark, mark_attempts, span_map
from spanmend.seal.encoding import RecordFault, decode
from spanmend.seal.keys import public_from_hex
from spanmend.seal.record import read_checkpoint
from spanmend.text import clip

_CHARACTERS_IN_A_PAGE = 30_000_000
_MOST_STARTS = 400
_MOST_FACTS = 60
_MOST_PICKS = 20
_A_FACT = 1000
_A_REPLACEMENT_TRIED = 240


class Room(NamedTuple):
    """What one case may take. The more cases a run has, the less."""

    characters: int
    steps: int
    rows: int
    """Of attempts, rollouts or files."""

    @classmethod
    def among(cls, cases: int) -> Self:
        characters = _within(_CHARACTERS_IN_A_PAGE // max(cases, 1), 3000, 300_000)
        return cls(characters, _within(characters // 150, 30, 400), min(characters // 300, 300))

    def each_of(self, texts: int) -> int:
        return _within(self.characters // max(texts, 1), 80, 4000)


class Side(NamedTuple):
    ending: str
    output: str | None


class StepRow(NamedTuple):
    number: int
    action: str
    status: str
    recorded: Side
    replayed: Side | None = None
    """It has an output only if none was recorded. Otherwise `diff` says how that differs."""
    note: str = ""
    diff: Sequence[Pieces] = ()


@dataclass
class _Traced:
    replayed: dict[int, trace.Replayed] = field(default_factory=dict)
    attempts: list[tuple[trace.Attempted, Actions]] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """The first of the replay, and the last of a confirmation."""


def detail_case(
    folder: CaseFolder, case: Case, result: Result | None, view: CaseView, room: Room
) -> dict[str, Any]:
    """Without the parts that the case lacks. An unfinished one has only its recording."""
    shown = _around(_focus(result), range(1, len(case.steps) + 1), room.steps)
    traced = _read_trace(folder, shown) if result else _Traced()
    length, is_live = room.each_of(3 * len(shown)), bool(result and result.agent)
    parts: dict[str, Any] = {
        "check": clip(view.check, room.each_of(3)),
        "steps": [_step_row(case, n, traced.replayed.get(n), length, is_live) for n in shown],
    }
    if result:
        parts |= _told(result, view, room) | _tried(case, result, traced, room)
        parts |= {"checks": _checks(result, traced, room), "seal": _seal(folder)}
    return {name: part for name, part in parts.items() if part}


def _within(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def _focus(result: Result | None) -> int:
    if result and result.repair:
        return result.repair.start
    if result and (found := result.explanation) and found.blamed_steps:
        return min(found.blamed_steps)
    if result and result.fix:
        return result.fix.step
    return min(result.replay.diverged, default=1) if result and result.replay else 1


def _around(focus: int, whole: range, most: int) -> range:
    first = max(whole.start, min(focus - most // 2, whole.stop - most))
    return range(first, min(first + most, whole.stop))


def _read_trace(folder: CaseFolder, steps: range) -> _Traced:
    traced, offered = _Traced(), {}
    for entry in entries_of(folder):
        match entry:
            case trace.Offered():
                offered[entry.replacement] = entry.actions
            case trace.Attempted():
                traced.attempts.append((entry, offered.get(entry.replacement, ())))
            case trace.Replayed() if entry.step in steps:
                traced.replayed[entry.step] = entry
            case trace.Checked(stage="replay"):
                traced.verdicts.setdefault(entry.stage, entry.verdict)
            case trace.Checked(stage="confirmation"):
                traced.verdicts[entry.stage] = entry.verdict
    return traced


def _step_row(
    case: Case, number: int, again: trace.Replayed | None, length: int, is_live: bool
) -> StepRow:
    step = case.steps[number - 1]
    action = clip(str(step.action), length)
    output = None if step.output is None else clip(step.output, length)
    recorded = Side(_ending(step.exit_code, step.timed_out), output)
    if again is None:
        return StepRow(number, action, "not replayed", recorded)
    seen, how = again.seen, again.comparison
    output = clip(seen.output, length) if step.output is None else None
    replayed = Side(_ending(seen.exit_code, seen.timed_out), output)
    if is_live:  # an agent's steps ran once, so there is nothing that they could match
        return StepRow(number, action, "ran", Side(replayed.ending, output or recorded.output))
    status = "output differs" if how.output_equal is False else "matches"
    status = "diverged" if how.divergence else status if how.compared else "not compared"
    note = f"Equal after normalising {', '.join(how.normalisers)}." if how.normalisers else ""
    note = f"It diverged: {clip(how.divergence, _A_FACT)}" if how.divergence else note
    diff = marked(diff_of_outputs(case, again, length))
    return StepRow(number, action, status, recorded, replayed, note, diff)


def _ending(exit_code: int | None, timed_out: bool) -> str:
    return "timed out" if timed_out else "" if exit_code is None else f"exit {exit_code}"


def _told(result: Result, view: CaseView, room: Room) -> dict[str, Any]:
    """What result.json and the trail say."""
    diverged = result.replay.diverged if result.replay else ()
    drawn = {"task", FILES_CHANGED, *(f"step {number}" for number in diverged)}
    for trial in result.regeneration.trials if result.regeneration else ():
        drawn |= {trial.method, f"{trial.method} {trial.sample}"}
    facts = [fact for fact in view.facts if fact[0] not in drawn and fact not in view.answers]
    pick, error, length = result.answers.get(PICK), result.exception, room.each_of(len(view.trail))
    odds = sorted(((pick and pick.probabilities) or {}).items(), key=lambda each: -each[1])
    return {
        "span": result.repair and (result.repair.start, result.repair.length),
        "picture": view.picture,
        "headline": view.explanation and view.headline,
        "explanation": [
            (clip(text, _A_FACT), marked(lines))
            for text, lines in (view.paragraphs[: room.rows] if view.explanation else ())
        ],
        "facts": _clipped(facts),
        "answers": _clipped(view.answers),
        "picks": [(clip(step, 20), round(share, 4)) for step, share in odds[:_MOST_PICKS]],
        "error": error and (error.type, clip(error.traceback, room.each_of(2))),
        "files": _files(result, room),
        "trail": _some(
            [(clip(a.heading, _A_FACT), clip(a.transcript, length), a.file) for a in view.trail],
            room,
        ),
        "rollouts": _some(_rollouts(result), room),
    }


def _clipped(facts: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    rest = [("left out", f"{len(facts) - _MOST_FACTS} more")] if len(facts) > _MOST_FACTS else []
    return [(name, clip(fact, _A_FACT)) for name, fact in facts[:_MOST_FACTS]] + rest


def _some(rows: Sequence[object], room: Room) -> tuple[Sequence[object], int] | None:
    """With how many there are in all."""
    return (rows[: room.rows], len(rows)) if rows else None


def _files(result: Result, room: Room) -> tuple[Sequence[object], int] | None:
    if (changed := result.changed_files) is None:
        return None
    rows = [(how, clip(path, _A_FACT)) for path, how in changed.paths.items()]
    return rows[: room.rows], len(rows) + changed.more


def _rollouts(result: Result) -> list[tuple[object, ...]]:
    marks = {True: Mark.PASSED, False: Mark.FAILED, None: Mark.UNJUDGED}
    return [
        (marks[r.recovered], trial.method, trial.sample, r.kept, r.steps, clip(r.stopped, _A_FACT))
        for trial in (result.regeneration.trials if result.regeneration else ())
        for r in trial.rollouts
    ]


def _tried(case: Case, result: Result, traced: _Traced, room: Room) -> dict[str, Any]:
    # A case with no check is replayed only as far as the step to fix.
    steps = min(len(case.steps), result.replay.steps) if result.replay else len(case.steps)
    starts = _around(_focus(result), range(1, steps + 2), _MOST_STARTS)
    made = [entry.attempt for entry, _ in traced.attempts]
    marks = mark_attempts(made, result)
    passes_first = sorted(range(len(made)), key=lambda index: marks[index] != Mark.PASSED)
    rows = [_attempt_row(*traced.attempts[i], marks[i]) for i in sorted(passes_first[: room.rows])]
    return {
        "map": span_map(made, result, steps, starts),
        "attempts": rows and (rows, len(made)),
    }


def _attempt_row(entry: trace.Attempted, actions: Actions, mark: Mark) -> tuple[object, ...]:
    made = entry.attempt
    replacement = clip("\n".join(map(str, actions)), _A_REPLACEMENT_TRIED)
    by = made.proposer if made.purpose == "search" else f"{made.proposer}, {made.purpose}"
    why = clip(made.reason, _A_REPLACEMENT_TRIED)
    return mark, entry.number, made.start, made.length, by.replace("_", " "), replacement, why


def _checks(result: Result, traced: _Traced, room: Room) -> list[tuple[str, str, str]]:
    runs = {"replay": "The replay"}
    if result.repair or result.agent:
        runs["confirmation"] = "The repaired run" if result.repair else "The agent's run"
    length = room.each_of(8)
    return [
        (
            run,
            "passed" if it.passed else clip(it.reason, length) or "failed",
            clip(it.output, length),
        )
        for stage, run in runs.items()
        if (it := traced.verdicts.get(stage))
    ]


def _seal(folder: CaseFolder) -> tuple[str, str, int] | None:
    """What the record's checkpoint says of itself. Checking it against the files is `verify`'s."""
    try:
        match decode((folder.path / RECORD).read_bytes()):
            case {"checkpoint": bytes(signed)}:
                found = read_checkpoint(signed, lambda key: public_from_hex(key.decode("latin-1")))
                return found.signer, found.root.hex(), found.size
    except (OSError, RecordFault):
        pass
    return None
