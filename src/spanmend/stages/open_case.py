"""The open case: what one worker holds for a case from its first stage to its seal."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Generic, TypeVar

from spanmend.cases.case import Case
from spanmend.errors import InputError
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.execution.opening import open_case
from spanmend.execution.replayer import Replayer
from spanmend.execution.runner import AttemptRunner
from spanmend.execution.second_replay import SecondReplay
from spanmend.execution.states import States
from spanmend.execution.twinning import in_the_ids_of
from spanmend.files import write_model
from spanmend.fixing.prompts import Templates
from spanmend.models.exchange import Ask, Asking, Exchange
from spanmend.models.failures import Refused
from spanmend.models.questions import Answer
from spanmend.proposers.protocol import Donor
from spanmend.records.donors import load_donors
from spanmend.records.explanation import Explanation
from spanmend.records.folder import RunFolder
from spanmend.records.ledger import Ledger
from spanmend.records.trace import TraceWriter
from spanmend.redaction.redactor import needs_a_file, secret_variables
from spanmend.redaction.withholding import ask_for, lacking
from spanmend.settings.flows import Settings
from spanmend.settings.vault import Vault
from spanmend.stages.ask_model import AskModel
from spanmend.stages.budget import Budget
from spanmend.stages.decisions import Decisions
from spanmend.stages.exclusions import Excluded
from spanmend.stages.job import Job
from spanmend.stages.model_access import open_model
from spanmend.text import without_home

S = TypeVar("S", bound=Settings, covariant=True)


class OpenCase(Generic[S]):
    """A case's files, sandbox, model and budget. What its stages find is in their own values.

    The sandbox and the model are opened on first use. This is no dataclass, since Prefect would
    walk through every field of one.
    """

    def __init__(self, job: Job, kind: type[S], vault: Vault, ask_model: AskModel) -> None:
        assert isinstance(job.settings, kind)
        self.job, self.folder, self.vault = job, job.folder, vault
        self.settings: S = job.settings
        self.redactor = job.redactor()
        self.trace = TraceWriter(self.folder.trace_file)
        self.decisions = Decisions(job, self.trace.write, self.redactor)
        self.budget = Budget(job, self.decisions.stops)
        self.warnings: list[str] = []
        self.pick: Answer | None = None
        """The model's answer to which step went wrong. It is paid for only once."""
        self.opened: Replayer | None = None
        self.audited: AttemptRunner | None = None
        """`replay_prefix` leaves it here, with the snapshots that later stages start from."""
        self.states: States | None = None
        """It leaves these too, with their verdicts, if it kept what the steps wrote."""
        self.changed_runs: ChangedRuns | None = None
        """Or these, for an environment that keeps no files."""
        self.second_replay: SecondReplay | None = None
        """It begins this, if a core is idle, for `verify` to confirm an explanation with."""
        self.evidence: Explanation | None = None
        """What a model may be told of the failure. It is looked for only once."""
        self._ask_model = ask_model
        self._resources = ExitStack()

    @cached_property
    def stored(self) -> Case:
        return self.folder.stored_case()

    @property
    def recording(self) -> Case:
        """The stored case, with full paths to its files."""
        return self.folder.with_full_paths(self.stored)

    @property
    def replayer(self) -> Replayer:
        if not self.opened:
            options = replace(self.settings.execution_options(self.settings), cores=self.job.cores)
            opening = open_case(self.recording, options, self.redactor, self.trace, self._donors)
            self.opened = self._resources.enter_context(opening)
            for name in secret_variables(self.stored):
                if name not in self.job.secrets:
                    self.warnings.append(f"{name} held a placeholder; --secret {name} supplies it")
        return self.opened

    def donors(self, most: int | None = None) -> tuple[Donor, ...]:
        """Their calls have this case's own ids, so `replay_prefix` comes first."""
        return in_the_ids_of(self.replayer.environment, self._donors[:most])

    @cached_property
    def _donors(self) -> tuple[Donor, ...]:
        found = load_donors(RunFolder(self.job.run), self.job.donors, self.stored.id)
        for id in found.withheld:
            why = "its calls hold a secret that this run does not"
            self.warnings.append(f"the passing run {id} was not used, since {why}")
        return found.donors

    @property
    def runner(self) -> AttemptRunner:
        assert self.audited, "replay_prefix comes first"
        return self.audited

    @cached_property
    def templates(self) -> Templates:
        return Templates(self.settings.prompts)

    @cached_property
    def ask(self) -> Ask:
        """Take a decision from the record if it is there, and otherwise ask the model."""
        live = open_model(
            self.settings,
            redactor=self.redactor,
            key=partial(self.vault.api_key, self.settings),
            folder=self.folder,
            budget=self.budget,
            ask_model=self._ask_model,
            resources=self._resources,
        )

        def ask(asking: Asking) -> Exchange:
            made = self.decisions.ask(asking, live, self.budget.add_usage)
            self.budget.answered.add(asking.key)
            return made

        return ask

    def begin(self) -> None:
        """Raise Excluded or OutOfBudget, unless the first stage may start."""
        if reason := self.job.excluded or self._why_it_cannot_be_judged():
            raise Excluded(reason)
        if self.settings.asks_model:  # a step may print the model's key, from a mounted folder
            with suppress(InputError):  # an exact replay needs none
                self.redactor.hide_key(self.vault.api_key(self.settings).get_secret_value())
        self.budget.begin()

    def store(self, case: Case) -> None:
        write_model(self.folder.case_file, case)
        self.stored = case

    def stop_run_if_refused(self, error: BaseException) -> None:
        if isinstance(error, Refused):
            Ledger(self.job.run).stop(without_home(self.redactor.redact(str(error))))

    def close(self) -> None:
        self.trace.close()
        self._resources.close()

    def _why_it_cannot_be_judged(self) -> str | None:
        """Without a start file, a search would mend our own sandbox. A replay may go ahead, since
        it is compared with a recording, and an exact one with its original."""
        if not (files := lacking(self.stored, self.redactor)):
            return None
        is_a_replay = self.settings.flow == "replay" or (self.job.source and self.job.source.exact)
        may_go_ahead = is_a_replay and not needs_a_file(self.redactor.restore_case(self.stored))
        return None if may_go_ahead else f"it needs {ask_for(files)}"
