"""The stage `verify`: replay a repair from the start, with no snapshot and no memo."""

from collections.abc import Callable
from pathlib import PurePosixPath

from spanmend.environments.protocol import Inventory
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.replayer import Playback
from spanmend.execution.runner import AttemptRunner
from spanmend.records.result import Change, ChangedFiles
from spanmend.records.search import Repair
from spanmend.records.trace import Confirmed
from spanmend.settings.flows import AttemptSettings
from spanmend.stages.open_case import OpenCase
from spanmend.stages.results import Confirmation, End

_MOST_NAMED = 200


def verify(case: OpenCase[AttemptSettings], repair: Repair) -> Confirmation | None:
    """Confirm a repair.

    None means that snapshots misled the search. They are now off, so it can be made again.
    """
    again = repair.certificate != "recovered"  # a policy would not do the same a second time
    played = case.runner.confirm((SpanReplacement.of(repair),), may_search_again=again)
    return confirmed(case, repair, played) if played else None


def confirmed(case: OpenCase[AttemptSettings], repair: Repair, played: Playback) -> Confirmation:
    """End the case as repaired. `played` must be the last check: the seal binds success to it."""
    case.trace.write(Confirmed(seen=played.observations))
    before, after = case.runner.recorded.inventory, played.inventory
    files = None
    if before is not None and after is not None:
        files = changed_files(before, after, case.redactor.redact)
    return Confirmation(End("repaired"), repair, files, _newly_failing(case.runner, repair, played))


def _newly_failing(runner: AttemptRunner, repair: Repair, played: Playback) -> tuple[int, ...]:
    """List the steps after the span that had succeeded, and that fail in the repaired run."""
    first = repair.start + repair.length
    now = played.observations[repair.start - 1 + len(repair.replacement) :]
    pairs = enumerate(zip(runner.recorded.observations[first - 1 :], now, strict=True), first)
    return tuple(step for step, (was, seen) in pairs if was.exit_code == 0 != seen.exit_code)


def changed_files(
    before: Inventory, after: Inventory, redact: Callable[[str], str]
) -> ChangedFiles:
    changes: dict[str, Change] = {
        path: "added" if path not in before else "modified" if path in after else "removed"
        for path, _ in before.items() ^ after.items()
    }
    implied = {f"{folder}/" for path in changes for folder in PurePosixPath(path).parents}
    paths = sorted(p for p, how in changes.items() if how == "modified" or p not in implied)
    named = {redact(path): changes[path] for path in paths[:_MOST_NAMED]}
    return ChangedFiles(paths=named, more=len(paths) - len(named))
