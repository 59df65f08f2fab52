"""The work of `replay`."""

from dataclasses import replace
from typing import TypeVar

from spanmend.cases.case import Case
from spanmend.comparison import ReplaySummary, Share, summarise, why_it_does_not_hold
from spanmend.environments.protocol import Environment
from spanmend.runs.settings import InputSettings
from spanmend.runs.work.case import CaseWork
from spanmend.search.bench import BothVerdicts
from spanmend.search.player import Played, Player
from spanmend.search.steady import Rechecker

S = TypeVar("S", bound=InputSettings)


class ReplayWork(CaseWork[S]):
    def _work(self) -> None:
        self.stages.replay_prefix(self.replay_prefix)

    def replay_prefix(self) -> None:
        case = self.job.folder.case()
        self._replay_whole(case, self._open(case))
        self.ended = self.ended or "reproduced"

    def _replay_whole(self, case: Case, player: Player) -> Played:
        """Ends the case if the replay does not hold."""
        rechecker = self._rechecker(case, player)
        replayed, self._replay, reason = self._replay_once(case, rechecker, traced=True)
        if (times := self.settings.repeat) > 1:
            once = replace(rechecker, runs=1)
            others = [self._replay_once(case, once, traced=False)[1:] for _ in range(times - 1)]
            reasons = [reason, *(why for _, why in others)]
            held = Share.among(why is None for why in reasons)
            self._replay = self._replay.model_copy(update={"repeats": held})
            if (reason := next(filter(None, reasons), None)) and held.equal:
                reason = f"it held in only {held} replays; in another, {reason}"
            elif not reason and any(each.check_passed != replayed.passed for each, _ in others):
                require_steady(replayed, varied=True)
        if reason:
            self._end("diverged", reason)
        else:
            require_steady(replayed)
        return replayed

    def _replay_once(
        self, case: Case, rechecker: Rechecker, *, traced: bool
    ) -> tuple[Played, ReplaySummary, str | None]:
        """With why it does not hold."""
        environment, strict = rechecker.player.environment, self.settings.strict
        ends: list[tuple[str, ...] | None] = []
        played = rechecker.play(case.actions, at_end=lambda live: ends.append(live.differences()))
        comparisons = self._compare(
            case, played.observations, environment.fidelity, strict=strict, traced=traced
        )
        summary = summarise(comparisons, played.verdict, case.outcome, ends[0])
        tolerance = self._tolerance(environment)
        whole = strict or environment.fidelity.exact
        return played, summary, why_it_does_not_hold(case, summary, tolerance, whole)

    def _tolerance(self, environment: Environment) -> float:
        return 0 if environment.fidelity.exact else self.settings.max_divergence


def require_steady(replayed: Played, *, varied: bool = False) -> None:
    if replayed.verdict and (replayed.verdict.flaky or varied):
        raise BothVerdicts("the check gave both verdicts on the recorded end state")
