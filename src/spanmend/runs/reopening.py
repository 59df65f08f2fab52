"""A sealed failure, set up again under its run's own terms and with new grants."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.withholding import ask_for, lacking
from spanmend.runs.settings import RepairSettings
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.search.bench import Bench
from spanmend.search.player import Player
from spanmend.search.steady import Rechecker


@contextmanager
def failing_again(
    case: Case, searched: RepairSettings, options: SandboxOptions, redactor: Redactor
) -> Iterator[Bench]:
    """Raises EnvironmentFailure unless the failure comes back. The bench is not audited yet."""
    if files := lacking(case, redactor):
        raise EnvironmentFailure(f"it needs {ask_for(files)}")
    with closing(RedactingEnvironment(case, options, redactor)) as environment:
        player = Player(environment, on_check=lambda verdict: None)
        runs = searched.check_runs or case.default_check_runs
        rechecker = Rechecker(player, runs, may_fork=not searched.no_snapshots)
        replayed = rechecker.play(case.actions)
        if replayed.verdict is None or replayed.verdict.passed or replayed.verdict.flaky:
            raise EnvironmentFailure("the recorded steps no longer fail the check")
        suffix = searched.limits().suffix
        with closing(Bench(rechecker, case.actions, replayed, suffix, lambda *_: None)) as bench:
            yield bench
