"""What a model may be told of a failure: an explanation that saw no reference and no donor.

The stored explanation will not do. Even a cause that only puts earlier lines back may have been
singled out with the reference's help.
"""

from spanmend.errors import EnvironmentFailure, FlakyCheck
from spanmend.execution.changed_runs import ChangedRuns
from spanmend.explaining.calls.method import explain_calls
from spanmend.explaining.files import explain_files
from spanmend.explaining.targets import Targets
from spanmend.records.explanation import Explanation
from spanmend.settings.flows import AttemptSettings
from spanmend.stages.explain import charging
from spanmend.stages.explanation_secrets import redactor_for_explaining, secret_paths, withholding
from spanmend.stages.open_case import OpenCase

_NONE = Explanation(kind="unexplained")


def evidence_of(case: OpenCase[AttemptSettings]) -> Explanation:
    """Find it once for a case. It is only a hint, so no second replay confirms it."""
    if case.evidence is None:
        try:
            case.evidence = _find(case)
        except (EnvironmentFailure, FlakyCheck) as failure:
            case.warnings.append(f"the model was not told what broke, since {failure}")
            case.evidence = _NONE
    return case.evidence


def _find(case: OpenCase[AttemptSettings]) -> Explanation:
    if not (judge := case.states or case.changed_runs):
        return _NONE
    case.budget.renew_checks()
    judge.forget_changes()  # or a cap would still let it reach what the reference led to
    judge.stopped, redactor = None, redactor_for_explaining(case)
    with charging(case, judge):
        if isinstance(judge, ChangedRuns):
            return redactor.redact_model(explain_calls(case.stored, judge, None, ()))
        targets = Targets(case.stored, judge, reference=(), donors=())
        found = explain_files(case.stored, judge, targets, case.budget.most_checks)
        judge.expect_no_more()
    if not found:
        return _NONE
    return redactor.redact_model(
        withholding(found.explanation, secret_paths(case, found, redactor))
    )
