"""Run a sealed run's successes again, from its folder alone and with no model."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from spanmend.cases.case import Case
from spanmend.errors import SpanmendError
from spanmend.proposers.protocol import Span
from spanmend.records.folder import RunFolder
from spanmend.records.result import Result
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.redaction.redactor import Redactor, secret_variables
from spanmend.redaction.withholding import ask_for, lacking
from spanmend.runs.donors import load_donors
from spanmend.runs.proposing import finite_proposers
from spanmend.runs.settings import RepairSettings, SandboxSettings
from spanmend.runs.supplied import redactor_for
from spanmend.search.bench import Bench, BothVerdicts
from spanmend.search.investigation import Investigation
from spanmend.search.player import Player
from spanmend.search.spans import Candidate
from spanmend.search.steady import Rechecker


@dataclass(frozen=True)
class ReExecuted:
    id: str
    unpinned: bool
    """It names no image, so it runs on whatever programs the sandbox has."""
    exact: bool
    fault: str | None
    without: tuple[str, ...]
    """The withheld files that it was not given."""


@dataclass(frozen=True)
class ReExecution:
    """The grants are the verifier's own. The run's are not reused: it may be a stranger's."""

    run: RunFolder
    grants: SandboxSettings

    def __iter__(self) -> Iterator[ReExecuted]:
        settings = self.run.manifest().definition.settings
        for folder in self.run.case_folders():
            if (result := folder.result()).ended in ("repaired", "succeeded"):
                case = folder.case()
                exact = result.repair is not None and result.repair.certificate == "exact"
                redactor = redactor_for(case, self.grants)
                fault = self._fault(case, result, settings, redactor)
                unpinned = not getattr(case.environment, "image", True)
                without = tuple(file.path for file in lacking(case, redactor))
                yield ReExecuted(case.id, unpinned, exact, fault, without)

    def _fault(
        self, case: Case, result: Result, settings: Mapping[str, object], redactor: Redactor
    ) -> str | None:
        if not result.re_executable:
            return "a secret was taken out of its actions, so it cannot be re-executed"
        try:
            options = self.grants.sandbox_options()
            with closing(RedactingEnvironment(case, options, redactor)) as environment:
                player = Player(environment, on_check=lambda verdict: None)
                runs = settings.get("check_runs") or case.default_check_runs
                rechecker = Rechecker(player, int(str(runs)), may_fork=True)
                fault = self._contradiction(case, result, settings, rechecker)
                if fault and environment.ran_on != result.ran_on:
                    fault += (
                        f". It ran on {_named(environment.ran_on)}, not {_named(result.ran_on)}"
                    )
        except (SpanmendError, BothVerdicts, ValueError) as failure:
            fault = f"it could not be re-executed: {failure}"
        if fault and (files := lacking(case, redactor)):
            fault += f". It may need {ask_for(files)}"
        missing = [name for name in secret_variables(case) if name not in self.grants.secret]
        return f"{fault}. It may need --secret {missing[0]}" if fault and missing else fault

    def _contradiction(
        self, case: Case, result: Result, settings: Mapping[str, object], rechecker: Rechecker
    ) -> str | None:
        replayed = rechecker.play(case.actions)
        if replayed.verdict is None or replayed.verdict.flaky:
            return "the check gives no steady verdict"
        if (repair := result.repair) is None:
            return None if replayed.passed else f"the check fails: {replayed.verdict.reason}"
        if replayed.passed:
            return "the recorded steps pass the check with no repair"
        suffix = result.search.suffix if result.search else "keep"
        with closing(Bench(rechecker, case.actions, replayed, suffix, lambda *_: None)) as bench:
            winner = Candidate(Span(repair.start, repair.length), repair.replacement, "sealed")
            if not (confirmed := bench.replay(winner)).passed:
                return f"the repair fails: {confirmed.verdict and confirmed.verdict.reason}"
            if repair.certificate != "exact":
                return None
            searched = RepairSettings.of_a_run(settings)
            return self._shorter_repair(case, result, searched, bench, repair.length)

    def _shorter_repair(
        self, case: Case, result: Result, settings: RepairSettings, bench: Bench, length: int
    ) -> str | None:
        if length <= settings.min_span_length:
            return None
        donors = load_donors(self.run, result.donors, case.id)
        proposers = finite_proposers(settings, case, bench.player.environment, donors)
        limits = settings.limits().model_copy(update={"max_span_length": length - 1})
        investigation = Investigation(bench, proposers, limits, spend_attempt=lambda: None)
        bench.audit(snapshots=not settings.no_snapshots)
        investigation.search()
        while winner := investigation.winner:
            if bench.confirm(winner):
                span = winner.span
                return f"it is not minimal: length {span.length} from step {span.start} passes too"
            investigation.search()
        doubts = investigation.doubts()
        return f"`exact` could not be shown again: {'; '.join(doubts)}" if doubts else None


def _named(ran_on: Mapping[str, str]) -> str:
    return " with ".join(ran_on.values())
