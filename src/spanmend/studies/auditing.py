"""The units and audits for one case of an earlier run, with that run's finite proposers."""

from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.measures import Measures
from spanmend.records.result import Result
from spanmend.records.shards import CaseInShard, Line
from spanmend.runs.donors import load_donors
from spanmend.runs.proposing import finite_proposers
from spanmend.runs.reopening import failing_again
from spanmend.runs.settings import RepairSettings
from spanmend.runs.supplied import redactor_for
from spanmend.search.bench import BothVerdicts
from spanmend.studies.audits import measure
from spanmend.studies.controlled import has_quick_trials, trials_for
from spanmend.studies.settings import AuditSettings
from spanmend.studies.trials import BenchTrials


def audit_case(folder: CaseFolder, searched: RepairSettings, settings: AuditSettings) -> Line:
    """A case that was not searched is kept, unmeasured, so that the rates can say so."""
    case, result = folder.case(), folder.result()
    measures = None
    if result.search and case.re_executable:
        try:
            measures = _measure(RunFolder(folder.path.parents[1]), case, result, searched, settings)
        except (EnvironmentFailure, BothVerdicts) as failure:
            warnings = (*result.warnings, f"it could not be audited: {failure}")
            result = result.model_copy(update={"warnings": warnings})
            measures = Measures.unsettled()
    provenance = folder.line().provenance if isinstance(folder, CaseInShard) else None
    stored = folder.stored_case()
    return Line(id=case.id, case=stored, result=result, provenance=provenance, measures=measures)


def _measure(
    run: RunFolder, case: Case, result: Result, searched: RepairSettings, settings: AuditSettings
) -> Measures:
    lengths = range(searched.min_span_length, searched.max_span_length + 1)
    if has_quick_trials(case, searched):
        return measure(trials_for(case), lengths, case.id)
    redactor = redactor_for(case, settings)
    with failing_again(case, searched, settings.sandbox_options(), redactor) as bench:
        donors = load_donors(run, result.donors, case.id)
        proposers = finite_proposers(searched, case, bench.player.environment, donors)
        bench.audit(snapshots=not searched.no_snapshots)
        return measure(BenchTrials(bench, proposers, settings.max_attempts), lengths, case.id)
