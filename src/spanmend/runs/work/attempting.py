"""What `repair` and `fix` share: the bench, the caps, the model and the confirmation."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.fixing.fixers import ModelFixer
from spanmend.fixing.loop import Fixer, FixLoop
from spanmend.fixing.notation import notation_for
from spanmend.fixing.prompts import Prompter, Templates
from spanmend.records.trace import Confirmed
from spanmend.runs.job import Job
from spanmend.runs.model_access import blank_request
from spanmend.runs.settings import AttemptSettings, regenerates
from spanmend.runs.work.replay import ReplayWork
from spanmend.runs.work.stages import Stages
from spanmend.runs.work.surveying import EndStates, Surveying
from spanmend.search.bench import Bench
from spanmend.search.claims import Repair, Suffix
from spanmend.search.finding import finding_kind
from spanmend.search.player import Played, Player
from spanmend.search.spans import Candidate
from spanmend.search.steady import Rechecker

S = TypeVar("S", bound=AttemptSettings)


class AttemptingWork(ReplayWork[S], ABC):
    def __init__(self, job: Job, settings: S, stages: Stages) -> None:
        super().__init__(job, settings, stages)
        self._bench: Bench | None = None
        self._prompter: Prompter | None = None
        self._confirmed: Played | None = None
        self._repair: Repair | None = None
        self._ends = EndStates()

    def _work(self) -> None:
        super()._work()
        if self._bench and not self.ended:
            self._attempt(self._bench)

    @abstractmethod
    def _attempt(self, bench: Bench) -> None:
        """Ends the case."""

    def _rechecker(self, case: Case, player: Player) -> Rechecker:
        plain = super()._rechecker(case, player)
        return Surveying(plain.player, plain.runs, plain.may_fork, self._ends)

    def _audit(
        self, rechecker: Rechecker, actions: Actions, replayed: Played, suffix: Suffix
    ) -> None:
        self._bench = Bench(rechecker, actions, replayed, suffix, self._trace.attempted)
        self._resources.callback(self._bench.close)
        self._trace.stage = "audit"
        self._bench.audit(
            snapshots=not self.settings.no_snapshots, room=self.settings.snapshot_room
        )
        self._trace.stage = "search"
        recorded = set(self.job.folder.case().failed_after)
        if contradicted := recorded.intersection(self._bench.passed_after or ()):
            self._bench = None  # its timeline is a finding about the sandbox, not about the run
            reason = f"the check failed after step {min(contradicted)}, and on its replay it passed"
            self._end("diverged", reason)
        elif replayed.passed:
            self._end("already_passing")

    def _confirm(self, candidate: Candidate) -> Played | None:
        assert self._bench
        self._trace.stage = "confirmation"
        again = not regenerates(self.settings)  # a policy would not do the same again
        self._confirmed = self._bench.confirm(candidate, may_search_again=again)
        self._trace.stage = "search"
        return self._confirmed

    def _end_repaired(self, repair: Repair) -> None:
        """The repair must be the last candidate that was confirmed."""
        assert self._confirmed
        self._trace.write(Confirmed(seen=self._confirmed.observations))
        self._repair = repair
        self._end("repaired")

    def _model(self, case: Case, bench: Bench) -> ModelFixer:
        self._prompter = Prompter(
            templates=Templates(self.settings.prompts),
            case=case,
            replayed=bench.replayed.observations,
            notation=notation_for(case),
            instructions=bench.player.environment.instructions(),
            feedback=not self.settings.no_feedback,
            check_output=self.settings.show_check_output,
        )
        return ModelFixer(self._prompter, blank_request(self.settings), self._ask)

    def _loop(
        self, bench: Bench, fixer: Fixer, attempts: int, signature: str | None = None
    ) -> FixLoop:
        return FixLoop(
            bench=bench,
            fixer=fixer,
            trail=self.job.folder.trail,
            attempts=attempts,
            repeat=self.stages.attempt_fix,
            spend_attempt=self._budget.spend_model_attempt,
            confirm=self._confirm,
            signature=signature,
        )

    def _more_of_the_result(self) -> dict[str, Any]:
        trail = self.job.folder.trail.read()
        fields: dict[str, Any] = {
            "shown": self._prompter.shown(trail) if self._prompter and trail else None
        }
        if self._bench and self.ended not in ("error", "flaky_check"):
            passed_after, steps = self._bench.passed_after, len(self._bench.actions)
            fields |= {
                "repair": self._repair,
                "changed_files": self._repair and self._ends.changed_files(self._redactor.redact),
                "passed_after": passed_after,
                "finding_kind": finding_kind(self._repair, passed_after, steps),
                "warnings": (*self._all_warnings(), *self._bench.warnings),
            }
        return fields
