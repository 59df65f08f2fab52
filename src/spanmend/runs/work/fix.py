"""The work of `fix`."""

from collections.abc import Sequence
from typing import Any

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case
from spanmend.comparison import Comparison, summarise, why_it_does_not_hold
from spanmend.environments.protocol import Environment
from spanmend.errors import EnvironmentFailure, InputError
from spanmend.fixing import failure
from spanmend.fixing.failure import Reproduction, Target
from spanmend.fixing.fixers import UserFixer
from spanmend.fixing.loop import Fixer
from spanmend.fixing.notation import Unusable, notation_for
from spanmend.proposers.protocol import Span
from spanmend.runs.selection import NO_STEP
from spanmend.runs.settings import FixSettings
from spanmend.runs.work.attempting import AttemptingWork
from spanmend.runs.work.replay import require_steady
from spanmend.search.bench import Bench
from spanmend.search.claims import Repair
from spanmend.search.finding import count
from spanmend.search.player import Played


class FixWork(AttemptingWork[FixSettings]):
    _fix: Reproduction | None = None

    def replay_prefix(self) -> None:
        """Reproduce the step. The later steps and the check run only if attempts will need them."""
        case = self.job.folder.case()
        player = self._open(case)
        environment = player.environment
        attempting = self.settings.attempts > 0 and self.job.sampled
        if attempting and (reason := environment.beyond_repair()):
            return self._end("excluded", reason)
        player.judges = attempting and environment.can_judge
        target = failure.choose_target(case, self.settings.at)
        played = case.actions[: target.step] if target and not player.judges else case.actions
        rechecker = self._rechecker(case, player)
        replayed = rechecker.play(played)
        if not (target := target or failure.choose_target(case, 0, replayed.observations)):
            return self._end("excluded", NO_STEP)
        if not player.judges:
            replayed = Played(replayed.observations[: target.step], None)
        if reason := self._judge_replay(case, target, replayed, environment):
            return self._end("diverged", reason)
        require_steady(replayed)
        if not attempting:
            return self._end("reproduced", None if self.job.sampled else "outside the sample")
        return self._audit(rechecker, case.actions[: len(replayed.observations)], replayed, "keep")

    def _judge_replay(
        self, case: Case, target: Target, replayed: Played, environment: Environment
    ) -> str | None:
        """Why it does not hold. The step to fix must match, however many others do."""
        comparisons = self._compare(
            case, replayed.observations, environment.fidelity, strict=self.settings.strict
        )
        self._replay = summarise(comparisons, replayed.verdict, case.outcome)
        tolerance = self._tolerance(environment)
        reason = _why_not_reproduced(case, comparisons[: target.step], tolerance)
        seen = replayed.observations[target.step - 1]
        self._fix = self._reproduction(case, target, seen, environment, reproduced=not reason)
        return reason or why_it_does_not_hold(case, self._replay, tolerance)

    def _reproduction(
        self,
        case: Case,
        target: Target,
        seen: Observation,
        environment: Environment,
        *,
        reproduced: bool,
    ) -> Reproduction:
        step, fidelity = case.steps[target.step - 1], environment.fidelity
        output = seen.output if step.output is None else step.output
        signature = self._redactor.redact(self.settings.signature) or failure.find_signature(
            output, fidelity
        )
        return Reproduction(
            **target.model_dump(),
            failed=bool(failure.has_failed(step, seen)),
            signature=signature,
            reproduced=reproduced,
            signature_reproduced=not signature or failure.shows(signature, seen, fidelity),
        )

    def _attempt(self, bench: Bench) -> None:
        assert self._fix
        fixer = self._fixer(self.job.folder.case(), bench)
        loop = self._loop(bench, fixer, self.settings.attempts, self._fix.signature)
        winner = loop.run(Span(self._fix.step, 1))
        trail = loop.trail.read()
        if winner and bench.player.judges:
            self._end_repaired(
                Repair(
                    start=self._fix.step,
                    length=1,
                    replacement=winner.replacement,
                    tied_starts=(self._fix.step,),
                    proposer=winner.proposer,
                    certificate="shortest_found",
                )
            )
        elif winner:
            self._end("flipped")
        elif all(tried.ended == "unjudged" for tried in trail):
            raise EnvironmentFailure(f"no attempt could be judged: {trail[0].problem}")
        else:
            self._end(
                "not_repaired", f"{count(len(trail), 'attempt')} failed, which is not exhaustive"
            )

    def _fixer(self, case: Case, bench: Bench) -> Fixer:
        if not self.settings.fix_command:
            return self._model(case, bench)
        try:
            return UserFixer(
                notation_for(case).read(self._redactor.redact(self.settings.fix_command), most=None)
            )
        except Unusable as problem:
            raise InputError(f"--fix-command: {problem}") from None

    def _more_of_the_result(self) -> dict[str, Any]:
        flips = (tried.number for tried in self.job.folder.trail.read() if tried.flipped)
        more = {"fix": self._fix, "flipped_at_attempt": next(flips, None)}
        return {**super()._more_of_the_result(), **more}


def _why_not_reproduced(case: Case, upto: Sequence[Comparison], tolerance: float) -> str | None:
    if how := upto[-1].divergence:
        return f"step {len(upto)}, the one to fix, diverged: {how}"
    return why_it_does_not_hold(case, summarise(upto[:-1], None), tolerance)
