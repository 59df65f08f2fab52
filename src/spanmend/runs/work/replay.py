"""The work of `replay`."""

from typing import TypeVar

from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment
from spanmend.replay.compare import summarise, why_it_does_not_hold
from spanmend.runs.settings import ReplaySettings
from spanmend.runs.work.case import CaseWork
from spanmend.search.bench import BothVerdicts
from spanmend.search.player import Played, Player

S = TypeVar("S", bound=ReplaySettings)


class ReplayWork(CaseWork[S]):
    def _work(self) -> None:
        self.stages.replay_prefix(self.replay_prefix)

    def replay_prefix(self) -> None:
        case = self.job.folder.case()
        self._replay_whole(case, self._open(case))
        self.ended = self.ended or "reproduced"

    def _replay_whole(self, case: Case, player: Player) -> Played:
        """Ends the case if the replay does not hold."""
        replayed = self._rechecker(case, player).play(case.actions)
        comparisons = self._compare(
            case, replayed.observations, player.environment.fidelity, strict=self.settings.strict
        )
        self._replay = summarise(comparisons, replayed.verdict)
        if reason := why_it_does_not_hold(case, self._replay, self._tolerance(player.environment)):
            self._end("diverged", reason)
        else:
            require_steady(replayed)
        return replayed

    def _tolerance(self, environment: Environment) -> float:
        return 0 if environment.fidelity.exact else self.settings.max_divergence


def require_steady(replayed: Played) -> None:
    if replayed.verdict and replayed.verdict.flaky:
        raise BothVerdicts("the check gave both verdicts on the recorded end state")
