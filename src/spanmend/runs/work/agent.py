"""The work of `run`: an agent's steps become a case, and the check judges its claim."""

from contextlib import closing
from typing import Any

from spanmend.cases.actions import Action, Observation
from spanmend.cases.case import Case, Step
from spanmend.comparison import summarise
from spanmend.environments.protocol import Verdict
from spanmend.environments.shell.environment import LiveShell
from spanmend.errors import EnvironmentFailure
from spanmend.files import replacing, write_model
from spanmend.fixing.agent import Agent, AgentEnding
from spanmend.fixing.prompts import Templates
from spanmend.models.failures import ModelFailure
from spanmend.redaction.environment import RedactingLive
from spanmend.redaction.patches import keep_privately, redact_patch
from spanmend.redaction.redactor import holds_lost_secret
from spanmend.runs.model_access import blank_request
from spanmend.runs.settings import RunSettings
from spanmend.runs.work.case import CaseWork
from spanmend.search.player import Counted
from spanmend.search.steady import Rechecked


class AgentWork(CaseWork[RunSettings]):
    _agent: AgentEnding | None = None

    def _work(self) -> None:
        self.stages.run_agent(self._run_agent)

    def _run_agent(self) -> None:
        case = self.job.folder.case()
        player = self._open(case)
        done: list[tuple[Action, Observation]] = []
        verdict = None
        with closing(player.start()) as position:

            def step(action: Action) -> Observation:
                done.append((action, position.step(action)))
                return done[-1][1]

            blank = blank_request(self.settings)
            agent = Agent(Templates(self.settings.prompts), blank, self._ask, step)
            try:
                self._let_work(agent, case, position)
                self._trace.stage = "confirmation"
                # Its steps may have had effects outside, so they are never run again for a recheck.
                rechecked = Rechecked(self._rechecker(case, player), position, again=None)
                verdict = rechecked.judge() if player.judges else None
            finally:
                recorded = self._record(done, verdict)
                seen = [each for _, each in done]
                comparisons = self._compare(
                    recorded, seen, player.environment.fidelity, strict=False
                )
                self._replay = summarise(comparisons, verdict)
        if verdict is None:
            self._end("unverified")
        elif verdict.flaky:
            self._end("flaky_check", "the check gave both verdicts on the end state")
        else:
            self._end("succeeded" if verdict.passed else "failed", verdict.reason or None)

    def _let_work(self, agent: Agent, case: Case, position: Counted) -> None:
        instructions = position.player.environment.instructions()
        try:
            self._agent = agent.work(case.task or "", instructions, self.settings.max_steps)
        except ModelFailure:
            self._write_patch(position)
            raise
        self._write_patch(position)

    def _record(self, done: list[tuple[Action, Observation]], verdict: Verdict | None) -> Case:
        case = self.job.folder.stored_case()
        steady = verdict is not None and not verdict.flaky
        recorded = case.model_copy(
            update={
                "steps": tuple(Step.of(action, seen) for action, seen in done),
                "outcome": ("passed" if verdict and verdict.passed else "failed")
                if steady
                else None,
                "re_executable": case.re_executable
                and not any(holds_lost_secret(a.key) for a, _ in done),
            }
        )
        write_model(self.job.folder.case_file, recorded)
        return recorded

    def _write_patch(self, position: Counted) -> None:
        assert isinstance(position.live, RedactingLive)
        assert isinstance(position.live.inner, LiveShell)
        try:
            patch = position.live.inner.patch()
        except EnvironmentFailure as failure:
            self._warnings.append(f"there is no patch: {self._redactor.redact(str(failure))}")
            return
        folder = self.job.folder
        withheld = [file.path for file in folder.stored_case().withheld_files]
        is_whole = (redacted := redact_patch(patch, withheld, self._redactor)) == patch
        with replacing(folder.patch_file if is_whole else folder.redacted_patch_file) as draft:
            draft.write_bytes(redacted)
        if not is_whole:
            self._warnings.append(
                f"the patch holds a secret, so it is outside the run: {keep_privately(patch)}. "
                f"{folder.redacted_patch_file.name} is only for reading"
            )

    def _more_of_the_result(self) -> dict[str, Any]:
        return {"agent": self._agent}
