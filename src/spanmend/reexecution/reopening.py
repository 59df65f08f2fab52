"""Open a sealed run's cases again, for `verify --re-execute`, an audit, a dataset or a score."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import count

from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure, OutOfBudget
from spanmend.execution.opening import open_case
from spanmend.execution.replayer import Replayer
from spanmend.execution.runner import AttemptRunner
from spanmend.execution.twinning import in_the_ids_of
from spanmend.proposers.protocol import Material
from spanmend.records.donors import load_donors
from spanmend.records.folder import RunFolder
from spanmend.records.result import Result
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.supplied import redactor_for
from spanmend.redaction.withholding import ask_for, lacking
from spanmend.search.candidates import Candidates, load_candidates
from spanmend.settings.common import CheckSettings, SandboxSettings
from spanmend.settings.methods import SearchSettings


class SealedRun:
    """A sealed run says how to check and to search.

    Its grants are not used: it may be a stranger's.
    """

    def __init__(self, folder: RunFolder, grants: SandboxSettings) -> None:
        self.folder, self.grants = folder, grants
        manifest = folder.manifest()
        self._stored, self._plans = manifest.definition.settings, manifest.plans

    @cached_property
    def search(self) -> SearchSettings:
        return SearchSettings.of_a_run(self._stored)

    def open(self, case: Case, redactor: Redactor) -> AbstractContextManager[Replayer]:
        options = CheckSettings.of_a_run(self._stored).execution_options(self.grants)
        plan = self._plans.get(case.id)
        donors = load_donors(self.folder, plan.donors if plan else None, case.id).donors
        return open_case(case, options, redactor, donors=donors)

    @contextmanager
    def failing_again(self, case: Case, max_attempts: int = 0) -> Iterator[AttemptRunner]:
        """Give a runner, not yet audited. Raises EnvironmentFailure unless the failure is back."""
        if files := lacking(case, redactor := redactor_for(case, self.grants)):
            raise EnvironmentFailure(f"it needs {ask_for(files)}")
        made = count()

        def charge() -> None:
            if 0 < max_attempts <= next(made):
                raise OutOfBudget(f"the cap of {max_attempts} attempts")

        with self.open(case, redactor) as replayer:
            played = replayer.replay(case.actions)
            if played.verdict is None or played.verdict.passed or played.verdict.flaky:
                raise EnvironmentFailure("the recorded steps no longer fail the check")
            yield AttemptRunner(replayer, case.actions, played, self.search.limits().suffix, charge)

    def candidates(self, case: Case, result: Result, replayer: Replayer) -> Candidates:
        """Offer what the run's finite proposers did. No `exact` rests on a model or an adapter."""
        donors = in_the_ids_of(
            replayer.environment, load_donors(self.folder, result.donors, case.id).donors
        )
        reference, longest = replayer.environment.reference(), self.search.max_replacement_length
        material = Material(case, reference, donors, longest)
        return load_candidates(self.search.finite_proposers, material)
