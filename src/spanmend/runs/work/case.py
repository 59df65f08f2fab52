"""All that every flow does for a case: open it, end it, and seal it."""

import re
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from spanmend.cases.actions import Observation, keys_of
from spanmend.cases.case import Case, WithheldFile
from spanmend.comparison import Comparison, ReplaySummary, compare_step
from spanmend.environments.protocol import Fidelity
from spanmend.errors import InputError, SpanmendError
from spanmend.files import write_model
from spanmend.fixing.judge import Judge, in_requests
from spanmend.fixing.prompts import Templates
from spanmend.models.exchange import Ask
from spanmend.models.failures import ModelFailure, Refused
from spanmend.models.questions import Answer
from spanmend.records.result import Ending, Failure, Result
from spanmend.records.seal import is_sealed, seal_case
from spanmend.records.trace import Ended, Replayed, Stopped, TraceWriter
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.redaction.redactor import holds_lost_secret, needs_a_file, secret_variables
from spanmend.redaction.withholding import ask_for, lacking
from spanmend.runs.budget import START, Budget
from spanmend.runs.decisions import Decisions, OffTheRecord
from spanmend.runs.drift import drift
from spanmend.runs.job import Job
from spanmend.runs.ledger import Ledger
from spanmend.runs.model_access import blank_request, open_model
from spanmend.runs.settings import Settings
from spanmend.runs.wording import describe
from spanmend.runs.work.stages import Stages
from spanmend.search.bench import BothVerdicts
from spanmend.search.player import Player
from spanmend.search.spans import OutOfBudget
from spanmend.search.steady import Rechecker
from spanmend.text import without_home

_FULL_PATH = re.compile(r'File "[^"\n]*/([^/"\n]+/[^/"\n]+)"')
S = TypeVar("S", bound=Settings)


class CaseWork(Generic[S]):
    """One case in the hands of one worker. `ended` is None until a stage settles it."""

    def __init__(self, job: Job, settings: S, stages: Stages) -> None:
        self.job = job
        self.settings = settings
        self.stages = stages
        self.ended: Ending | None = None
        self._reason: str | None = None
        self._exception: Failure | None = None
        self._answers: dict[str, Answer] = {}
        self._seen: Sequence[Observation] = ()
        self._warnings: list[str] = []
        self._replay: ReplaySummary | None = None
        self._player: Player | None = None
        self._trace = TraceWriter(job.folder.trace_file)
        self._resources = ExitStack()
        self._redactor = job.redactor()
        self._decisions = Decisions(job, self._trace.write, self._redactor)
        self._budget = Budget(job, self._decisions.stops)

    def run(self) -> None:
        """Leaves the case ended, or raises."""
        try:
            if self.job.excluded:
                self._end("excluded", self.job.excluded)
            elif reason := self._why_it_cannot_be_judged():
                self._end("excluded", reason)
            else:
                self._hide_the_models_key()
                self._budget.begin()
                self._work()
        except OutOfBudget as cap:
            self._end("out_of_budget", f"it stopped at {cap}")
        except BothVerdicts as both:
            self._end("flaky_check", str(both))
        except OffTheRecord as missing:
            self._end("diverged", str(missing))

    def answer_questions(self) -> None:
        """However the case ended. One that cannot be answered leaves the ending as it is."""
        if not (self.job.wanted and self.job.sampled):
            return
        for key, questions in in_requests(self.job.questions, self._decisions.known).items():
            try:
                self._answers |= self._judge().decide(key, questions)
            except (ModelFailure, OutOfBudget, OffTheRecord) as failure:
                self._answers |= dict.fromkeys(questions, self._unanswered(failure))

    def abandon(self, why: str) -> None:
        """For a case that no worker finished. An exact replay will not begin it either."""
        lost = Answer(error=why, ask_again=True)
        self._answers = dict.fromkeys(self.job.questions if self.job.wanted else (), lost)
        if self.job.excluded:
            return self._end("excluded", self.job.excluded)
        self._trace.write(Stopped(at=START, kind="failure", message=why))
        return self._end("error", why)

    def fail(self, error: Exception) -> None:
        self._stop_if_refused(error)
        kind = type(error).__name__
        # A run is passed on to others, and need not say where its owner installed spanmend.
        lines = _FULL_PATH.sub(r'File "\1"', "".join(traceback.format_exception(error)))
        message, lines = (without_home(self._redactor.redact(t)) for t in (str(error), lines))
        self._exception = Failure(type=kind, message=message, traceback=lines)
        is_a_bug = not isinstance(error, SpanmendError)
        self._end(
            "error", f"{kind}: {message} (result.json has the traceback)" if is_a_bug else message
        )

    def seal(self) -> None:
        assert self.ended
        self._stored = self.job.folder.stored_case()
        result = Result(
            id=self.job.case_id,
            ended=self.ended,
            reason=self._reason,
            exception=self._exception,
            finding="",
            answers=self._answers,
            replay=self._replay,
            donors=self.job.donors,
            steps_executed=self._player.steps_executed if self._player else 0,
            ran_on=dict(self._player.environment.ran_on) if self._player else {},
            warnings=self._all_warnings(),
        ).model_copy(update=self._more_of_the_result())
        result = result.model_copy(update={"drift": self._drift(result)})
        if (files := lacking(self._stored, self._redactor)) and result.drift:
            result = _for_lack_of(files, result)
        self._trace.write(Ended(ended=result.ended))
        self._trace.close()
        replacement = keys_of(result.repair.replacement) if result.repair else ()
        whole = self._stored.re_executable and not any(map(holds_lost_secret, replacement))
        result = result.model_copy(update={"finding": describe(result), "re_executable": whole})
        if self.job.elsewhere:
            write_model(self.job.folder.result_file, result)
        else:
            seal_case(self.job.folder, result, self.stages.vault.signing_key(self.settings))

    def close(self) -> None:
        self._trace.close()
        self._resources.close()

    def _work(self) -> None:
        raise NotImplementedError

    def _more_of_the_result(self) -> dict[str, Any]:
        return {}

    def _all_warnings(self) -> tuple[str, ...]:
        met = self._player.environment.warnings if self._player else ()
        return tuple(map(without_home, (*_of_its_import(self._stored), *met, *self._warnings)))

    def _why_it_cannot_be_judged(self) -> str | None:
        """Without a start file, a search would mend our own sandbox. A replay may go ahead, since
        it is compared with a recording, and an exact one with its original."""
        if not (files := lacking(case := self.job.folder.stored_case(), self._redactor)):
            return None
        is_a_replay = self.settings.flow == "replay" or (self.job.source and self.job.source.exact)
        may_go_ahead = is_a_replay and not needs_a_file(self._redactor.restore_case(case))
        return None if may_go_ahead else f"it needs {ask_for(files)}"

    def _hide_the_models_key(self) -> None:
        """A step may print it, from a mounted folder."""
        if self.settings.asks_model:
            with suppress(InputError):  # an exact replay needs none
                self._redactor.hide_key(self.stages.vault.api_key(self.settings).get_secret_value())

    def _end(self, ended: Ending, reason: str | None = None) -> None:
        self.ended, self._reason = ended, reason and self._redactor.redact(reason)

    def _open(self, case: Case) -> Player:
        environment = RedactingEnvironment(case, self.settings.sandbox_options(), self._redactor)
        self._resources.callback(environment.close)
        for name in secret_variables(case):
            if name not in self.job.secrets:
                self._warnings.append(f"{name} held a placeholder; --secret {name} supplies it")
        self._player = Player(environment, self._trace.checked)
        return self._player

    def _rechecker(self, case: Case, player: Player) -> Rechecker:
        runs = self.settings.check_runs or case.default_check_runs
        return Rechecker(player, runs, may_fork=not self.settings.no_snapshots)

    @cached_property
    def _ask(self) -> Ask:
        live = open_model(
            self.settings,
            redactor=self._redactor,
            key=partial(self.stages.vault.api_key, self.settings),
            folder=self.job.folder,
            budget=self._budget,
            repeat=self.stages.ask_model,
            resources=self._resources,
        )
        return partial(self._decisions.ask, live=live, charge=self._budget.add_usage)

    def _judge(self) -> Judge:
        templates, case = Templates(self.settings.prompts), self.job.folder.case()
        return Judge(templates, case, self._seen, blank_request(self.settings), self._ask)

    def _unanswered(self, failure: Exception) -> Answer:
        self._stop_if_refused(failure)
        return Answer(error=str(failure), ask_again=isinstance(failure, ModelFailure))

    def _stop_if_refused(self, error: Exception) -> None:
        if isinstance(error, Refused):
            Ledger(self.job.run).stop(without_home(self._redactor.redact(str(error))))

    def _drift(self, result: Result) -> tuple[str, ...] | None:
        source, earlier = self.job.source, self.job.earlier_folder
        if not (source and earlier and source.obeys_stops and is_sealed(earlier)):
            return None
        fidelity = self._player.environment.fidelity if self._player else Fidelity({})
        return tuple(drift(earlier, self.job.folder, result, fidelity))

    def _compare(
        self,
        case: Case,
        seen: Sequence[Observation],
        fidelity: Fidelity,
        *,
        strict: bool,
        traced: bool = True,
    ) -> list[Comparison]:
        comparisons = []
        # A later step may have shown more of an output to be secret.
        seen = [e.model_copy(update={"output": self._redactor.redact(e.output)}) for e in seen]
        self._seen = seen if traced else self._seen
        for number, each in enumerate(seen, 1):
            recorded = case.steps[number - 1]
            if recorded.output:
                output = self._redactor.redact(recorded.output)
                recorded = recorded.model_copy(update={"output": output})
            comparisons.append(compare_step(recorded, each, fidelity, strict))
            if traced:
                self._trace.write(Replayed(step=number, seen=each, comparison=comparisons[-1]))
        return comparisons


def _for_lack_of(files: Sequence[WithheldFile], result: Result) -> Result:
    """What it found without them is a finding about the sandbox, and not about the run."""
    reason = f"it did not repeat its original, and may need {ask_for(files)}"
    kept = result.model_dump(include={"id", "finding", "replay", "steps_executed", "ran_on"})
    return Result(ended="diverged", reason=reason, **kept)


def _of_its_import(case: Case) -> tuple[str, ...]:
    if lost := [str(each) for each in case.not_replayed if each.may_matter]:
        return (*case.warnings, f"the log has calls that are no steps: {', '.join(lost)}")
    return case.warnings
