"""The work of `repair --suffix regenerate`."""

from functools import partial
from itertools import product
from typing import Any

from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment
from spanmend.errors import EnvironmentFailure
from spanmend.fixing.notation import notation_for
from spanmend.fixing.prompts import Templates
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.regeneration.claims import Method, Regeneration, Route, Signals
from spanmend.regeneration.conversation import ConversationPolicy
from spanmend.regeneration.policies import ModelPolicy, Planner, Policy
from spanmend.regeneration.router import progress_gained, route
from spanmend.regeneration.trials import Hint, Trials
from spanmend.runs.model_access import blank_request
from spanmend.runs.selection import OUTSIDE_THE_SAMPLE, why_no_policy
from spanmend.runs.work.repair import RepairWork
from spanmend.search.bench import Bench
from spanmend.search.claims import Repair
from spanmend.search.finding import finding_kind
from spanmend.search.spans import Candidate, OutOfBudget

_COMPARED: tuple[Method, ...] = ("keep", "restart", "continue")


class RegenerateWork(RepairWork):
    _regeneration: Regeneration | None = None

    def _beyond_repair(self, environment: Environment) -> str | None:
        assert isinstance(environment, RedactingEnvironment)
        if not self.job.sampled:
            return OUTSIDE_THE_SAMPLE
        return why_no_policy(self.settings, environment)

    def _attempt(self, bench: Bench) -> None:
        trials = Trials(
            bench=bench,
            policy=self._policy(self.job.folder.case(), bench.player.environment),
            terms=self.settings.terms(),
            ask=lambda asking: self._ask(asking),
            stop=self._decisions.stops.at,
            spend_attempt=self._budget.spend_model_attempt,
            confirm=self._confirm,
        )
        self.stages.span_search(partial(self._run_trials, trials))
        if trials.winner:
            self.stages.verify(partial(self._settle, trials.winner))

    def _policy(self, case: Case, environment: Environment) -> Policy:
        assert isinstance(environment, RedactingEnvironment)
        if self.settings.policy == "planner":
            return Planner()
        templates, blank = Templates(self.settings.prompts), blank_request(self.settings)
        if dialogue := environment.dialogue():
            return ConversationPolicy(templates, blank, dialogue)
        task = case.task or "Carry on with the work."
        return ModelPolicy(templates, blank, notation_for(case), task, environment.instructions())

    def _run_trials(self, trials: Trials) -> None:
        routed = stopped = None
        try:
            hint = self._hint()
            routed = None if self.settings.method == "search" else self._route(trials.bench, hint)
            methods = (routed.choice if routed else "search",)
            for sample, method in product(
                range(1, self.settings.samples + 1),
                _COMPARED if self.settings.method == "compare" else methods,
            ):
                trials.run(method, sample, hint)
        except OutOfBudget as cap:
            stopped = str(cap)
        self._regeneration = Regeneration(
            **trials.terms.model_dump(),
            samples=self.settings.samples,
            route=routed,
            trials=tuple(trials.finished),
            stopped=stopped,
        )
        if trials.winner:
            return
        made = [each for trial in trials.finished for each in trial.rollouts]
        if made and all(each.recovered is None for each in made):
            raise EnvironmentFailure(f"no rollout could be judged: {made[0].stopped}")
        if stopped:
            self._end("out_of_budget", f"it stopped at {stopped}")
        else:
            self._end("not_repaired", "no rollout recovered, which is not exhaustive")

    def _hint(self) -> Hint:
        before = self._budget.spent.tokens
        picked = self._pick() if self.settings.has_model else []
        return Hint(next(iter(picked), None), self._budget.spent.tokens - before)

    def _route(self, bench: Bench, hint: Hint) -> Route:
        assert self._replay
        return route(
            Signals(
                steps=len(bench.actions),
                first_divergence=min(self._replay.diverged, default=None),
                progress_gained=progress_gained(bench),
                pick=hint.step,
            )
        )

    def _settle(self, winner: Candidate) -> None:
        """Once more, since the seal binds a success to the last check, and others have run."""
        self._confirm(winner)
        self._end_repaired(
            Repair(
                start=winner.span.start,
                length=winner.span.length,
                replacement=winner.replacement,
                tied_starts=(winner.span.start,),
                proposer=winner.proposer,
                certificate="recovered",
            )
        )

    def _more_of_the_result(self) -> dict[str, Any]:
        fields = super()._more_of_the_result()
        if self._bench and self.ended not in ("error", "flaky_check"):
            kind = finding_kind(None, self._bench.passed_after, len(self._bench.actions))
            fields |= {"regeneration": self._regeneration, "finding_kind": kind}
        return fields
