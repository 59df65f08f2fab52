"""One case as a reader sees it, on the terminal and in the reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import cast

from spanmend.cases.case import Case
from spanmend.environments.protocol import OpenableSpec
from spanmend.explaining.wording import headline
from spanmend.models.questions import Answer
from spanmend.records.case_folder import CaseFolder
from spanmend.records.replay import ReplaySummary
from spanmend.records.result import Result
from spanmend.records.trail import Tried
from spanmend.regeneration.wording import regeneration_facts
from spanmend.reports.call_view import tell_of_calls
from spanmend.reports.file_view import tell_of_files
from spanmend.reports.paragraphs import Paragraph
from spanmend.reports.picture import Picture, picture_of
from spanmend.reports.repair_view import diff_of_repair
from spanmend.search.wording import name_span
from spanmend.stages.wording import describe_besides_the_explanation, is_told
from spanmend.text import clip, count, name_numbers, name_some

FILES_CHANGED = "files changed"
DETAILS = ("certificate", "search", "space", "baselines", "timeline", "checks")
"""The facts that `show` prints only when it is asked to."""

_FILES_SHOWN = 10
_ODDS_SHOWN = 5
_TASK_SHOWN = 600
_OUTPUT_SHOWN = 400
_CHOSEN_BY = {"at": "as asked", "label": "labelled", "first_failure": "the first that failed"}


@dataclass(frozen=True)
class AttemptView:
    heading: str
    transcript: str
    file: str
    """Its result file, within the run folder."""


@dataclass(frozen=True)
class CaseView:
    id: str
    ended: str
    finding: str
    check: str
    """Its command, or what else gives the verdict. Empty if the case has none."""
    facts: list[tuple[str, str]]
    diff: list[str]
    """Lines that begin with a space, `-` or `+`."""
    trail: list[AttemptView]
    answers: list[tuple[str, str]]
    """They are among the facts too."""
    picture: Picture | None = None
    explanation: Sequence[Paragraph] = ()
    headline: str = ""
    paragraphs: Sequence[Paragraph] = ()
    """These two say all that the finding does, with the explanation at length."""


def view_case(folder: CaseFolder) -> CaseView:
    return view_loaded(folder, folder.stored_case(), folder.result())


def read_case(folder: CaseFolder) -> tuple[Case, Result | None]:
    """With no result if it has not finished."""
    return folder.stored_case(), folder.result() if folder.result_file.exists() else None


def view_loaded(folder: CaseFolder, case: Case, result: Result | None) -> CaseView:
    if result is None:
        finding = "The case has not finished. Resuming the run works on it."
        return CaseView(case.id, "unfinished", finding, _check_of(case), [], [], [], [])
    facts = _check_facts(case) + _replay_facts(result) + _search_facts(result) + _fix_facts(result)
    if changed := result.changed_files:
        listed = [f"{path} ({how})" for path, how in changed.paths.items()][:_FILES_SHOWN]
        more = len(changed.paths) + changed.more - len(listed)
        rest = f" and {more} more" if more else ""
        facts.append((FILES_CHANGED, ", ".join(listed) + rest or "none in the workdir"))
    facts += regeneration_facts(result.regeneration) if result.regeneration else []
    if result.repair and result.repair.certificate == "recovered":
        facts.append(("certificate", "recovered: the suffix is new, so nothing is shown minimal"))
    facts += (answers := [(id, _describe_answer(each)) for id, each in result.answers.items()])
    if result.drift == ():
        facts.append(("drift", "none from the original run"))
    facts += [("session", note) for note in case.notes]
    if case.not_replayed:
        facts.append(("not replayed", ", ".join(map(str, case.not_replayed))))
    if "image" in result.ran_on:
        facts.append(("ran on", ", ".join(result.ran_on.values())))
    facts += [("warning", warning) for warning in result.warnings]
    if not result.re_executable:
        facts.append(("warning", "a secret was taken out of its actions; it is not re-executable"))
    if case.task:
        task = " ".join(case.task.split())
        facts.append(("task", task if len(task) <= _TASK_SHOWN else f"{task[:_TASK_SHOWN]}..."))
    trail = [_view_attempt(tried, folder) for tried in folder.trail.read()]
    view = CaseView(
        id=result.id,
        ended=result.ended,
        finding=result.finding,
        check=result.check_shown or _check_of(case) if result else "",
        facts=facts,
        diff=diff_of_repair(case, result.repair) if result.repair else [],
        trail=trail,
        answers=answers,
        picture=picture_of(result, len(case.steps)),
    )
    if not (result.explanation and is_told(result)):
        return replace(view, headline=result.ended, paragraphs=[Paragraph(result.finding)])
    tell = tell_of_files if case.environment.takes_check else tell_of_calls
    told, rest = tell(case, result.explanation), describe_besides_the_explanation(result)
    paragraphs = [*told, Paragraph(rest)] if rest else told
    return replace(
        view, explanation=told, headline=headline(result.explanation), paragraphs=paragraphs
    )


def _check_of(case: Case) -> str:
    spec = cast(OpenableSpec, case.environment)
    return case.check.command.strip() if case.check else "" if spec.takes_check else spec.own_check


def _check_facts(case: Case) -> list[tuple[str, str]]:
    """Give what else than its command's exit code decides the check."""
    if not case.check:
        return []
    facts = {"must pass": case.check.must_pass, "protected": case.check.protect}
    return [(name, name_some(names)) for name, names in facts.items() if names]


def _describe_answer(answer: Answer) -> str:
    if (value := answer.value) is None:
        return f"no answer: {answer.error}"
    text = f"{value:g}" if isinstance(value, float) else str(value)
    text = text.lower() if isinstance(value, bool) else text
    if odds := sorted((answer.probabilities or {}).items(), key=lambda each: -each[1]):
        listed = ", ".join(f"{option}: {share:.0%}" for option, share in odds[:_ODDS_SHOWN])
        return f"{text} (model-labelled; {listed})"
    said = "" if answer.confidence is None else f"; it says it is {answer.confidence:.0%} sure"
    return f"{text} (model-labelled{said})"


def _replay_facts(result: Result) -> list[tuple[str, str]]:
    if (replay := result.replay) is None or result.agent:
        return []
    summary = f"{count(replay.steps, 'step')}, {replay.compared} compared"
    summary += f", {len(replay.diverged)} diverged"
    if replay.normalisers:
        summary += f"; normalised: {', '.join(replay.normalisers)}"
    facts = [("replay", summary), *((f"step {d.step}", str(d)) for d in replay.divergences)]
    facts += _agreement(replay)
    if replay.check_reason:
        facts.append(("as recorded", replay.check_reason))
    if result.passed_after:
        start = " (0 is the start state)" if 0 in result.passed_after else ""
        facts.append(("timeline", f"passed after step {name_numbers(result.passed_after)}{start}"))
    elif result.passed_after is not None:
        facts.append(("timeline", "passed after no step"))
    if (found := result.explanation) and found.checks_run:
        guessed = tuple(state.after for state in found.timeline if state.known == "guessed")
        skipped = f"; those after step {name_numbers(guessed)} were guessed" if guessed else ""
        facts.append(("checks", f"{count(found.checks_run, 'state')} judged{skipped}"))
    return facts


def _agreement(replay: ReplaySummary) -> list[tuple[str, str]]:
    differs = replay.end_state_differs
    verdicts = {True: "as recorded", False: "not as recorded", None: ""}
    facts = {
        "exit codes": replay.exit_codes.of and f"{replay.exit_codes} equal",
        "outputs": replay.outputs.of and f"{replay.outputs} equal",
        "end state": f"differs in {name_some(differs)}"
        if differs
        else differs == () and "as recorded",
        "verdict": verdicts[replay.verdict_equal],
        "repeats": replay.repeats and f"{replay.repeats} held",
    }
    return [(name, str(fact)) for name, fact in facts.items() if fact]


def _search_facts(result: Result) -> list[tuple[str, str]]:
    if (search := result.search) is None:
        return []
    facts = []
    exhausted = (
        f"{count(search.spans_exhausted, 'span')} and "
        f"{count(search.candidates_exhausted, 'candidate')} exhausted"
    )
    audited = f"; {count(search.audited, 'failed attempt')} replayed from the start"
    terms = f"from length {search.min_span_length}, suffix {search.suffix}"
    terms += audited if search.audited else ""
    if repair := result.repair:
        changed = f"{count(repair.length, 'action')} removed, {len(repair.replacement)} inserted"
        facts.append(("repair", f"{changed}, from {repair.proposer}"))
        doubts = "".join(f"; {doubt}" for doubt in search.doubts)
        facts.append(
            ("certificate", f"{repair.certificate}: {exhausted} below it, {terms}{doubts}")
        )
    else:
        facts.append(("search", f"{exhausted}, {terms}"))
    space = "; ".join(f"{name}: {offered}" for name, offered in search.space.items())
    saw = "A" if search.saw_reference else "No"
    facts.append(("space", f"{space}. {saw} reference solution was seen."))
    verdicts = {True: "passes", False: "fails", None: "is unknown"}
    appending, replacing = verdicts[search.append_passes], verdicts[search.replace_all_passes]
    return [*facts, ("baselines", f"appending {appending}; replacing everything {replacing}")]


def _fix_facts(result: Result) -> list[tuple[str, str]]:
    facts = []
    if fix := result.fix:
        signature = f"signature {fix.signature}" if fix.signature else "no signature"
        facts.append(("step to fix", f"{fix.step} ({_CHOSEN_BY[fix.chosen_by]}); {signature}"))
        if result.repair:
            facts.append(("certificate", f"{result.repair.certificate}: no other span was tried"))
    if shown := result.shown:
        parts = (f"{name.replace('_', ' ')}: {'yes' if saw else 'no'}" for name, saw in shown)
        facts.append(("shown", ", ".join(parts)))
    return facts


def _view_attempt(tried: Tried, folder: CaseFolder) -> AttemptView:
    place = name_span(tried.start, tried.length) if tried.length else f"Before step {tried.start}"
    why = tried.problem or (tried.check.reason if tried.check else "")
    lines = []
    for action, seen in zip_longest(tried.replacement, tried.seen):
        lines.append(f"$ {action}")
        if seen:
            lines += [clip(text, _OUTPUT_SHOWN) for text in (seen.output, seen.stderr) if text]
            lines.append("[timed out]" if seen.timed_out else f"[exit code {seen.exit_code}]")
    return AttemptView(
        heading=f"Attempt {tried.number}, {place.lower()}: {tried.ended}{why and f'; {why}'}",
        transcript="\n".join(lines),
        file=f"cases/{folder.path.name}/{folder.trail.folder.name}/{tried.number}.json",
    )
