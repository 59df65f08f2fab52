"""The units and audits for one case of an earlier run, with that run's finite proposers."""

from spanmend.errors import EnvironmentFailure, FlakyCheck
from spanmend.records.case_folder import CaseFolder
from spanmend.records.measures import Causes, Measures
from spanmend.records.result import Result
from spanmend.records.shards import CaseInShard, Line
from spanmend.reexecution.reopening import SealedRun
from spanmend.studies.audits import measure
from spanmend.studies.causes import measure_causes
from spanmend.studies.trials import trials_as_searched


def audit_case(run: SealedRun, folder: CaseFolder, max_attempts: int) -> Line:
    """A case that was not searched is kept, unmeasured, so that the rates can say so."""
    stored, result = folder.stored_case(), folder.result()
    case, measures = folder.with_full_paths(stored), None
    if result.search and case.re_executable:
        try:
            with run.failing_again(case, max_attempts) as runner:
                trials = trials_as_searched(run, case, result, runner)
                measures = measure(trials, run.search.limits().lengths, case.id)
        except (EnvironmentFailure, FlakyCheck) as failure:
            warnings = (*result.warnings, f"it could not be audited: {failure}")
            result = Result.model_validate({**dict(result), "warnings": warnings})
            measures = Measures.unsettled()
        measures = measures.model_copy(update={"causes": _causes(folder)})
    provenance = folder.line().provenance if isinstance(folder, CaseInShard) else None
    return Line(id=case.id, case=stored, result=result, provenance=provenance, measures=measures)


def _causes(folder: CaseFolder) -> Causes | None:
    """The run has found and confirmed them already. Lines of files are no unit of actions."""
    if isinstance(folder, CaseInShard) and (measures := folder.line().measures):
        return measures.causes
    found = folder.result().explanation
    return measure_causes(found) if found and found.checks_run and not found.timeline else None
