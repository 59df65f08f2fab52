"""The work of `repair`."""

from functools import partial
from typing import Any

from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment
from spanmend.fixing.judge import picked_steps
from spanmend.fixing.model_search import ModelSearch
from spanmend.models.failures import ModelFailure
from spanmend.models.questions import PICK
from spanmend.records.folder import RunFolder
from spanmend.runs.decisions import OffTheRecord
from spanmend.runs.donors import load_donors
from spanmend.runs.proposing import search_proposers
from spanmend.runs.selection import NO_CHECK
from spanmend.runs.settings import RepairSettings
from spanmend.runs.work.attempting import AttemptingWork
from spanmend.search.bench import Bench
from spanmend.search.claims import SearchSummary
from spanmend.search.investigation import Investigation
from spanmend.search.spans import OutOfBudget


class RepairWork(AttemptingWork[RepairSettings]):
    _search: SearchSummary | None = None

    def replay_prefix(self) -> None:
        """Replay every recorded step and, if that holds, prepare the prefix states."""
        case = self.job.folder.case()
        player = self._open(case)
        if reason := self._beyond_repair(player.environment) or (
            None if player.judges else NO_CHECK
        ):
            self._end("excluded", reason)
            return
        replayed = self._replay_whole(case, player)
        if not self.ended:
            suffix = self.settings.limits().suffix
            self._audit(self._rechecker(case, player), case.actions, replayed, suffix)

    def _beyond_repair(self, environment: Environment) -> str | None:
        return environment.beyond_repair()

    def _attempt(self, bench: Bench) -> None:
        case = self.job.folder.case()
        investigation = self._investigation(case, bench)
        model = None
        if self.settings.uses_model and self.job.sampled:
            loop = self._loop(bench, self._model(case, bench), self.settings.fix_attempts)
            model = ModelSearch(case, loop, self.settings.max_model_spans, self._pick)
        elif self.settings.uses_model:
            self._warnings.append("the model was not asked: the case is outside the sample")
        # A winner that fails its confirmation turns snapshots off, so this runs at most twice.
        while not self.ended:
            self.stages.span_search(partial(self._span_search, investigation, model))
            if investigation.winner:
                self.stages.verify(partial(self._verify, investigation))
        if self.settings.pick == "always" and self.job.sampled:
            self._pick_afterwards()

    def _pick(self) -> list[int]:
        assert self._bench
        if self.settings.pick == "never" or len(self._bench.actions) < 2:
            return []
        if PICK not in self._answers:
            self._answers[PICK] = self._judge().pick()
        return picked_steps(self._answers[PICK])

    def _pick_afterwards(self) -> None:
        """Only to be scored, so its failure leaves the ending as it is."""
        try:
            self._pick()
        except (ModelFailure, OutOfBudget, OffTheRecord) as failure:
            self._answers[PICK] = self._unanswered(failure)

    def _span_search(self, investigation: Investigation, model: ModelSearch | None) -> None:
        investigation.search()
        if model:
            lengths = range(self.settings.min_span_length, self.settings.max_span_length + 1)
            model.improve(investigation, lengths)
        self._search = investigation.summary(lambda: self._budget.spent.attempts)
        if not investigation.winner:
            reason = "; ".join(self._search.doubts) or "the search was exhaustive"
            self._end("out_of_budget" if investigation.searched.stopped else "not_repaired", reason)

    def _verify(self, investigation: Investigation) -> None:
        if investigation.winner and self._confirm(investigation.winner):
            self._end_repaired(investigation.repair())

    def _investigation(self, case: Case, bench: Bench) -> Investigation:
        donors = load_donors(RunFolder(self.job.run), self.job.donors, case.id)
        proposers = search_proposers(self.settings, case, bench, donors)
        return Investigation(bench, proposers, self.settings.limits(), self._budget.spend_attempt)

    def _more_of_the_result(self) -> dict[str, Any]:
        settled = self.ended not in ("error", "flaky_check")
        return {**super()._more_of_the_result(), "search": self._search if settled else None}
