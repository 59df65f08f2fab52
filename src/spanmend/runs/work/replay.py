"""The work of `replay`, and all that every flow does for a case."""

import traceback
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Generic, TypeVar

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment, Fidelity, open_environment
from spanmend.errors import SpanmendError
from spanmend.records.result import Ending, Result
from spanmend.records.seal import seal_case
from spanmend.records.trace import Ended, Replayed, TraceWriter
from spanmend.replay.compare import (
    Comparison,
    ReplaySummary,
    compare_step,
    summarise,
    why_it_does_not_hold,
)
from spanmend.runs.job import Job
from spanmend.runs.settings import ReplaySettings
from spanmend.runs.wording import describe
from spanmend.runs.work.stages import Stages
from spanmend.search.player import Played, Player

S = TypeVar("S", bound=ReplaySettings)


class ReplayWork(Generic[S]):
    """One case in the hands of one worker. `ended` is None until a stage settles it."""

    def __init__(self, job: Job, settings: S, stages: Stages) -> None:
        self.job = job
        self.settings = settings
        self.stages = stages
        self.ended: Ending | None = None
        self._reason: str | None = None
        self._traceback = ""
        self._warnings: list[str] = []
        self._replay: ReplaySummary | None = None
        self._player: Player | None = None
        self._trace = TraceWriter(job.folder.trace_file)
        self._resources = ExitStack()

    def run(self) -> None:
        """Leaves the case ended, or raises."""
        if self.job.excluded:
            self._end("excluded", self.job.excluded)
        else:
            self.stages.replay_prefix(self.replay_prefix)

    def replay_prefix(self) -> None:
        case = self.job.folder.case()
        self._replay_whole(case, self._open(case))
        self.ended = self.ended or "reproduced"

    def fail(self, error: Exception) -> None:
        if isinstance(error, SpanmendError):
            self._end("error", str(error))
        else:
            self._traceback = "".join(traceback.format_exception(error))
            self._end("error", f"{type(error).__name__}: {error} (trace.jsonl has the traceback)")

    def seal(self) -> None:
        assert self.ended
        self._trace.write(Ended(ended=self.ended, traceback=self._traceback))
        self._trace.close()
        result = Result(
            id=self.job.case_id,
            ended=self.ended,
            reason=self._reason,
            finding="",
            replay=self._replay,
            steps_executed=self._player.steps_executed if self._player else 0,
            warnings=self._all_warnings(),
        ).model_copy(update=self._more_of_the_result())
        seal_case(self.job.folder, result.model_copy(update={"finding": describe(result)}))

    def close(self) -> None:
        self._trace.close()
        self._resources.close()

    def _more_of_the_result(self) -> dict[str, Any]:
        return {}

    def _all_warnings(self) -> tuple[str, ...]:
        return (*(self._player.environment.warnings if self._player else ()), *self._warnings)

    def _end(self, ended: Ending, reason: str | None = None) -> None:
        self.ended, self._reason = ended, reason

    def _open(self, case: Case) -> Player:
        environment = open_environment(case, self.settings.sandbox_options())
        self._resources.callback(environment.close)
        self._player = Player(environment, self._trace.checked)
        return self._player

    def _replay_whole(self, case: Case, player: Player) -> Played:
        """Ends the case if the replay does not hold."""
        replayed = player.play(player.start(), case.actions)
        comparisons = self._compare(case, replayed.observations, player.environment.fidelity)
        self._replay = summarise(comparisons, replayed.verdict)
        if reason := why_it_does_not_hold(case, self._replay, self._tolerance(player.environment)):
            self._end("diverged", reason)
        return replayed

    def _compare(
        self, case: Case, seen: Sequence[Observation], fidelity: Fidelity
    ) -> list[Comparison]:
        comparisons = []
        for number, each in enumerate(seen, 1):
            recorded = case.steps[number - 1]
            comparisons.append(compare_step(recorded, each, fidelity, self.settings.strict))
            self._trace.write(Replayed(step=number, seen=each, comparison=comparisons[-1]))
        return comparisons

    def _tolerance(self, environment: Environment) -> float:
        return 0 if environment.fidelity.exact else self.settings.max_divergence
