"""The stages of one case: replay_prefix, span_search, verify and seal."""

import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from spanmend import plugins
from spanmend.cases.case import Case
from spanmend.environments.protocol import Fidelity, open_environment
from spanmend.errors import SpanmendError
from spanmend.proposers.protocol import Material
from spanmend.records.result import Ending, Result
from spanmend.records.seal import seal_case
from spanmend.records.trace import Confirmed, Ended, Replayed, TraceWriter
from spanmend.replay.compare import ReplaySummary, compare_step, summarise, why_it_does_not_hold
from spanmend.runs.donors import load_donors
from spanmend.runs.job import Job
from spanmend.runs.settings import RepairSettings
from spanmend.runs.wording import describe
from spanmend.search.claims import Repair, SearchSummary
from spanmend.search.finding import finding_kind
from spanmend.search.investigation import BothVerdicts, Investigation
from spanmend.search.player import Played, Player


class CaseWork:
    """One case in the hands of one worker. `ended` is None until a stage settles it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.ended: Ending | None = None
        self._reason: str | None = None
        self._traceback = ""
        self._warnings: list[str] = []
        self._replay: ReplaySummary | None = None
        self._repair: Repair | None = None
        self._search: SearchSummary | None = None
        self._player: Player | None = None
        self._investigation: Investigation | None = None
        self._trace = TraceWriter(job.folder.trace_file)
        self._resources = ExitStack()

    def replay_prefix(self) -> None:
        """Replay every recorded step. If the case is to be searched, prepare its prefix states."""
        case, settings = self.job.folder.case(), self.job.settings
        if case.excluded:
            return self._end("excluded", case.excluded)
        environment = open_environment(case, settings.sandbox_options())
        self._resources.callback(environment.close)
        self._warnings += environment.warnings
        if isinstance(settings, RepairSettings):
            no_check = None if environment.can_judge else "the case has no check"
            if reason := environment.beyond_repair() or no_check:
                return self._end("excluded", reason)
        player = self._player = Player(environment, self._trace.checked)
        replayed = player.play(player.start(), case.actions)
        self._replay = self._compare(case, replayed, environment.fidelity)
        allowed = 0 if environment.fidelity.exact else settings.max_divergence
        if reason := why_it_does_not_hold(case, self._replay, allowed):
            return self._end("diverged", reason)
        if not isinstance(settings, RepairSettings):
            return self._end("reproduced")
        return self._audit(case, player, replayed, settings)

    def span_search(self) -> None:
        assert self._investigation
        self._trace.stage = "search"
        if not self._investigation.search():
            search = self._search = self._investigation.summary()
            ended: Ending = "out_of_budget" if self._investigation.cut_short else "not_repaired"
            self._end(ended, "; ".join(search.doubts) or "the search was exhaustive")

    def verify(self) -> None:
        """Leaves the case open if it has to be searched again."""
        assert self._investigation
        self._trace.stage = "confirmation"
        try:
            confirmed = self._investigation.confirm()
        except BothVerdicts as both:
            return self._end("flaky_check", str(both))
        if confirmed:
            self._trace.write(Confirmed(seen=confirmed.observations))
            self._repair, self._search = self._investigation.repair(), self._investigation.summary()
            self._end("repaired")
        return None

    def seal(self) -> Ending:
        assert self.ended
        self._trace.write(Ended(ended=self.ended, traceback=self._traceback))
        self._trace.close()
        settled = None if self.ended in ("error", "flaky_check") else self._investigation
        passed_after = settled.passed_after if settled else None
        steps = self._replay.steps if self._replay else 0
        result = Result(
            id=self.job.case_id,
            ended=self.ended,
            reason=self._reason,
            finding="",
            finding_kind=finding_kind(self._repair, passed_after, steps),
            replay=self._replay,
            repair=self._repair,
            search=self._search,
            passed_after=passed_after,
            steps_executed=self._player.steps_executed if self._player else 0,
            warnings=(*self._warnings, *(settled.warnings if settled else ())),
        )
        seal_case(self.job.folder, result.model_copy(update={"finding": describe(result)}))
        return self.ended

    def fail(self, error: Exception) -> None:
        if isinstance(error, SpanmendError):
            self._end("error", str(error))
        else:
            self._traceback = "".join(traceback.format_exception(error))
            self._end("error", f"{type(error).__name__}: {error} (trace.jsonl has the traceback)")

    def close(self) -> None:
        self._trace.close()
        self._resources.close()

    def _end(self, ended: Ending, reason: str | None = None) -> None:
        self.ended, self._reason = ended, reason

    def _compare(self, case: Case, replayed: Played, fidelity: Fidelity) -> ReplaySummary:
        comparisons = []
        for number, seen in enumerate(replayed.observations, 1):
            recorded = case.steps[number - 1]
            comparisons.append(compare_step(recorded, seen, fidelity, self.job.settings.strict))
            self._trace.write(Replayed(step=number, seen=seen, comparison=comparisons[-1]))
        return summarise(comparisons, replayed.verdict)

    def _audit(
        self, case: Case, player: Player, replayed: Played, settings: RepairSettings
    ) -> None:
        material = Material(
            case=case,
            reference=player.environment.reference(),
            donors=load_donors(self.job),
            max_replacement_length=settings.max_replacement_length,
        )
        proposers = {name: plugins.load("proposer", name)(material) for name in settings.proposer}
        self._investigation = Investigation(
            player, case.actions, replayed, proposers, settings.limits(), self._trace.attempted
        )
        self._resources.callback(self._investigation.close)
        self._trace.stage = "audit"
        try:
            self._investigation.audit(snapshots=not settings.no_snapshots)
        except BothVerdicts as both:
            return self._end("flaky_check", str(both))
        return self._end("already_passing") if replayed.passed else None


@dataclass(frozen=True)
class Stages:
    """The stages as plain functions, or as the Prefect tasks that wrap them."""

    replay_prefix: Callable[[CaseWork], object] = CaseWork.replay_prefix
    span_search: Callable[[CaseWork], object] = CaseWork.span_search
    verify: Callable[[CaseWork], object] = CaseWork.verify
    seal: Callable[[CaseWork], Ending] = CaseWork.seal


def work_on(job: Job, stages: Stages) -> Ending:
    """A failure of the sandbox or of a bug ends this case in `error`, and touches no other."""
    with closing(CaseWork(job)) as work:
        try:
            stages.replay_prefix(work)
            while not work.ended:
                stages.span_search(work)
                if not work.ended:
                    stages.verify(work)
        except Exception as error:
            work.fail(error)
        return stages.seal(work)
