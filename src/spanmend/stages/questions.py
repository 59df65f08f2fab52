"""Ask a model about a case: which step went wrong, and the user's own questions."""

from spanmend.errors import OutOfBudget
from spanmend.fixing.questioner import Questioner, in_requests, picked_steps
from spanmend.models.failures import ModelFailure
from spanmend.models.questions import PICK, Answer
from spanmend.records.search import SearchSummary
from spanmend.settings.flows import ExplainSettings, RepairSettings, Settings
from spanmend.stages.decisions import OffTheRecord
from spanmend.stages.model_access import blank_request
from spanmend.stages.open_case import OpenCase
from spanmend.stages.results import (
    Answers,
    Explained,
    Replay,
    SearchResult,
    StageResult,
    end_by,
    latest,
)

_UNANSWERED = (ModelFailure, OutOfBudget, OffTheRecord)


def pick_steps(case: OpenCase[RepairSettings], replay: Replay) -> list[int]:
    """Return the steps at which the model thinks that the run went wrong, likeliest first."""
    return picked_steps(pick) if (pick := _pick(case, case.settings, replay)) else []


def answer_questions(case: OpenCase[Settings], results: tuple[StageResult, ...]) -> Answers:
    """Ask however the case ended. A question that gets no answer leaves the ending as it is."""
    replay = latest(results, Replay)
    answers = {PICK: case.pick} if case.pick else {}
    if not (case.job.wanted and case.job.sampled):
        return Answers(None, answers)
    try:
        if _can_score_a_pick(case.settings, results):
            answers |= _pick_to_be_scored(case, replay)
        for key, questions in in_requests(case.job.questions, case.decisions.known).items():
            try:
                answers |= _questioner(case, replay).decide(key, questions)
            except _UNANSWERED as failure:
                answers |= dict.fromkeys(questions, _no_answer(case, failure))
    except Exception as error:
        return Answers(end_by(error, case), answers)
    return Answers(None, answers)


def _pick(
    case: OpenCase[Settings], settings: RepairSettings | ExplainSettings, replay: Replay | None
) -> Answer | None:
    if settings.pick != "never" and len(case.stored.steps) > 1 and not case.pick:
        case.pick = _questioner(case, replay).pick()
    return case.pick


def _can_score_a_pick(settings: Settings, results: tuple[StageResult, ...]) -> bool:
    """Say whether the case got as far as its flow's search for a span, or for an explanation."""
    if isinstance(settings, ExplainSettings):
        explained = latest(results, Explained)
        # The question says that the run failed, and one that changed its tests did not.
        return explained is not None and explained.explanation.kind != "changed_its_tests"
    search = latest(results, SearchResult)
    return search is not None and isinstance(search.summary, SearchSummary)


def _pick_to_be_scored(case: OpenCase[Settings], replay: Replay | None) -> dict[str, Answer]:
    settings = case.settings
    if not isinstance(settings, RepairSettings | ExplainSettings) or settings.pick != "always":
        return {}
    try:
        return {PICK: pick} if (pick := _pick(case, settings, replay)) else {}
    except _UNANSWERED as failure:
        return {PICK: _no_answer(case, failure)}


def _questioner(case: OpenCase[Settings], replay: Replay | None) -> Questioner:
    seen = replay.seen if replay else ()
    return Questioner(case.templates, case.stored, seen, blank_request(case.settings), case.ask)


def _no_answer(case: OpenCase[Settings], failure: Exception) -> Answer:
    case.stop_run_if_refused(failure)
    return Answer(error=str(failure), ask_again=isinstance(failure, ModelFailure))
