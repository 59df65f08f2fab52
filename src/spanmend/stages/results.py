"""The values that a case's stages return, and how a stage's failure ends the case."""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self, TypeVar

from spanmend.cases.actions import Observation
from spanmend.errors import FlakyCheck, OutOfBudget, SpanmendError
from spanmend.files import is_full_disk
from spanmend.models.questions import Answer
from spanmend.records.explanation import Explanation
from spanmend.records.fixing import AgentEnding, Reproduction
from spanmend.records.regeneration import Regeneration
from spanmend.records.replay import ReplaySummary
from spanmend.records.result import ChangedFiles, Ending, Failure
from spanmend.records.search import Repair, SearchSummary
from spanmend.settings.flows import Settings
from spanmend.stages.decisions import OffTheRecord
from spanmend.stages.exclusions import Diverged, Excluded
from spanmend.stages.open_case import OpenCase
from spanmend.text import without_home

_FOUND = "found_before_it_failed"
_FULL_PATH = re.compile(r'File "[^"\n]*/([^/"\n]+/[^/"\n]+)"')


@dataclass(frozen=True)
class End:
    ended: Ending
    reason: str | None = None
    exception: Failure | None = None


@dataclass(frozen=True)
class StageResult:
    """Every stage returns one of these."""

    end: End | None
    """How the case ends, or None if the next stage is to go on."""


@dataclass(frozen=True)
class Replay(StageResult):
    """The result of `replay_prefix` and `run_agent`. An excluded case has no summary."""

    summary: ReplaySummary | None = None
    seen: tuple[Observation, ...] = ()
    fix: Reproduction | None = None
    agent: AgentEnding | None = None
    unwatched: str | None = None
    """Why the steps' writes could not be kept."""
    explanation: Explanation | None = None
    """What the record alone shows of an excluded case."""

    @property
    def holds(self) -> bool:
        """Say whether it is the recorded run, with a verdict that can be built on."""
        return not self.end or self.end.ended == "already_passing"


@dataclass(frozen=True)
class Explained(StageResult):
    """The result of `verify` for an explanation."""

    explanation: Explanation


@dataclass(frozen=True)
class SearchResult(StageResult):
    """The result of `span_search` and `regenerate`. Its repair holds only once it is confirmed."""

    summary: SearchSummary | Regeneration
    repair: Repair | None


@dataclass(frozen=True)
class Confirmation(StageResult):
    """The result of `verify`."""

    repair: Repair
    changed_files: ChangedFiles | None
    newly_failing: tuple[int, ...]


@dataclass(frozen=True)
class Answers(StageResult):
    """The result of `answer_questions`."""

    by_question: Mapping[str, Answer] = field(default_factory=dict)


F = TypeVar("F", bound=StageResult)


@contextmanager
def keeping_on_failure(found: Callable[[], StageResult]) -> Iterator[None]:
    """If the block fails, what the stage had found goes with the error into the case's result."""
    try:
        yield
    except BaseException as error:
        vars(error)[_FOUND] = found()  # not wrapped, so that Prefect shows the error itself
        raise


class ResultCollector:
    """A collector of what a case's stages return, in order.

    As a context manager it turns whatever a stage raises into the case's end, so that a failure of
    the sandbox or the model, or a bug, ends this case and no other.
    """

    def __init__(self, case: OpenCase[Settings]) -> None:
        self._case = case
        self.all: tuple[StageResult, ...] = ()

    def add(self, *found: StageResult | None) -> None:
        self.all += tuple(filter(None, found))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, lines: object) -> bool:
        if not isinstance(error, Exception):
            return False
        self.add(vars(error).pop(_FOUND, None), StageResult(end_by(error, self._case)))
        return True


def latest(results: tuple[StageResult, ...], kind: type[F]) -> F | None:
    return next((each for each in reversed(results) if isinstance(each, kind)), None)


def end_by(error: Exception, case: OpenCase[Settings]) -> End:
    """Say how a case ends whose stage raised this. A full disk is raised again."""
    if is_full_disk(error):
        raise error
    match error:
        case Excluded():
            return End("excluded", str(error))
        case OutOfBudget():
            return End("out_of_budget", f"it stopped at {error}")
        case FlakyCheck():
            return End("flaky_check", str(error))
        case OffTheRecord() | Diverged():
            return End("diverged", str(error))
    case.stop_run_if_refused(error)
    kind = type(error).__name__
    # A run is passed on to others, and need not say where its owner installed spanmend.
    lines = _FULL_PATH.sub(r'File "\1"', "".join(traceback.format_exception(error)))
    message, lines = (without_home(case.redactor.redact(text)) for text in (str(error), lines))
    is_a_bug = not isinstance(error, SpanmendError)
    reason = f"{kind}: {message} (result.json has the traceback)" if is_a_bug else message
    return End("error", reason, Failure(type=kind, message=message, traceback=lines))
