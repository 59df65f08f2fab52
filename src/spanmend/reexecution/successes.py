"""Run a sealed run's successes and explanations again, from its folder alone and with no model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from spanmend.cases.case import Case
from spanmend.errors import SpanmendError
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.replayer import Replayer
from spanmend.execution.runner import AttemptRunner
from spanmend.records.case_folder import CaseFolder
from spanmend.records.result import Result
from spanmend.records.search import Repair
from spanmend.redaction.redactor import Redactor, secret_variables
from spanmend.redaction.supplied import redactor_for
from spanmend.redaction.withholding import ask_for, lacking
from spanmend.reexecution import explanations
from spanmend.reexecution.reopening import SealedRun
from spanmend.sandboxes.protocol import HOST_IMAGE
from spanmend.search.candidates import Candidates
from spanmend.search.conclusion import find_repair

_SUCCESSES = ("repaired", "succeeded")


@dataclass(frozen=True)
class ReExecuted:
    id: str
    unpinned: bool
    """It names no image, so it runs on whatever programs the sandbox has."""
    exact: bool
    fault: str | None
    without: tuple[str, ...]
    """The withheld files that it was not given."""
    passed: bool = True
    """It has a repair, or an agent's success."""
    explained: bool = False


def re_execute(run: SealedRun) -> Iterator[ReExecuted]:
    for folder in run.folder.case_folders():
        result = folder.result()
        explained = bool(result.explanation and result.explanation.causes)
        if (passed := result.ended in _SUCCESSES) or explained:
            case = folder.case()
            exact = result.repair is not None and result.repair.certificate == "exact"
            redactor = redactor_for(case, run.grants)
            fault = _fault(run, folder, result, redactor)
            unpinned = getattr(case.environment, "image", "") in (None, HOST_IMAGE)
            without = tuple(file.path for file in lacking(case, redactor))
            yield ReExecuted(case.id, unpinned, exact, fault, without, passed, explained)


def _fault(run: SealedRun, folder: CaseFolder, result: Result, redactor: Redactor) -> str | None:
    case, claims_success = folder.case(), result.ended in _SUCCESSES
    found = result.explanation if result.explanation and result.explanation.causes else None
    if found and not found.re_executable and not claims_success:
        return "a secret was taken out of its causes, so it cannot be re-executed"
    if not result.re_executable:
        return "a secret was taken out of its actions, so it cannot be re-executed"
    try:
        with run.open(case, redactor) as replayer:
            fault = _contradiction(run, case, result, replayer) if claims_success else None
            if found and found.re_executable and not fault:
                fault = explanations.contradiction(
                    case, found, _patch(folder, redactor) if found.file_causes else b"", replayer
                )
            if fault and (ran_on := replayer.environment.ran_on) != result.ran_on:
                fault += f". It ran on {_named(ran_on)}, not {_named(result.ran_on)}"
    except (SpanmendError, ValueError, FileNotFoundError) as failure:
        fault = f"it could not be re-executed: {failure}"
    if fault and (files := lacking(case, redactor)) and ask_for(files) not in fault:
        fault += f". It may need {ask_for(files)}"
    missing = [name for name in secret_variables(case) if name not in run.grants.secret]
    return f"{fault}. It may need --secret {missing[0]}" if fault and missing else fault


def _patch(folder: CaseFolder, redactor: Redactor) -> bytes:
    if folder.patch_file.exists() or not folder.redacted_patch_file.exists():
        return folder.patch_file.read_bytes()
    text = folder.redacted_patch_file.read_bytes().decode(errors="surrogateescape")
    return redactor.restore(text).encode(errors="surrogateescape")


def _contradiction(run: SealedRun, case: Case, result: Result, replayer: Replayer) -> str | None:
    played = replayer.replay(case.actions)
    if played.verdict is None or played.verdict.flaky:
        return "the check gives no steady verdict"
    if (repair := result.repair) is None:
        verdict = replayer.accept(played.verdict, None)
        return None if verdict.passed else f"the check fails: {verdict.reason}"
    if played.passed:
        return "the recorded steps pass the check with no repair"
    suffix = result.search.suffix if result.search else "keep"
    runner = AttemptRunner(replayer, case.actions, played, suffix)
    if not (confirmed := runner.replay((SpanReplacement.of(repair),))).passed:
        return f"the repair fails: {confirmed.verdict and confirmed.verdict.reason}"
    if repair.certificate != "exact" or repair.length <= run.search.min_span_length:
        return None
    return _shorter_repair(run, runner, run.candidates(case, result, replayer), repair)


def _shorter_repair(
    run: SealedRun, runner: AttemptRunner, candidates: Candidates, repair: Repair
) -> str | None:
    runner.audit()
    limits = run.search.limits().model_copy(update={"max_span_length": repair.length - 1})
    found = find_repair(runner, candidates, limits, baselines=False)
    if shorter := found.repair:
        return f"it is not minimal: length {shorter.length} from step {shorter.start} passes too"
    doubts = found.summary.doubts
    return f"`exact` could not be shown again: {'; '.join(doubts)}" if doubts else None


def _named(ran_on: Mapping[str, str]) -> str:
    return " with ".join(ran_on.values())
