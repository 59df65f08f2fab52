"""How each case of a run ended, as a comparison and a gate count it."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Manifest
from spanmend.sql.database import Database, open_rebuilt
from spanmend.text import printable

Opener = Callable[[RunFolder], AbstractContextManager[Database]]


class CaseVerdict(NamedTuple):
    """A row of sql/verdicts.sql."""

    id: str
    model: str | None
    task: str
    ended: str
    failed: bool | None
    """None if the case was not judged."""
    kind: str | None
    signature: str | None


@dataclass(frozen=True)
class RunVerdicts:
    run: RunFolder
    manifest: Manifest
    cases: list[CaseVerdict]

    @property
    def name(self) -> str:
        return printable(self.run.path.resolve().name)

    @property
    def finished(self) -> bool:
        manifest, endings = self.manifest, {case.ended for case in self.cases}
        return bool(manifest.finished) and not manifest.stopped and "unfinished" not in endings


def seeks_explanations(run: RunFolder) -> bool:
    """Say whether the run tried to explain its failures. An older `repair` did not."""
    definition = run.manifest().definition
    return definition.flow in ("explain", "repair") and "max_checks" in definition.settings


def read_verdicts(run: RunFolder, open_run: Opener = open_rebuilt) -> RunVerdicts:
    """Read them from the run's sealed files, unless another way to its database is given."""
    with open_run(run) as database:
        rows = database.rows(files("spanmend.sql").joinpath("verdicts.sql").read_text("utf-8"))
    return RunVerdicts(run, run.manifest(), [CaseVerdict(**row) for row in rows])


def tally(cases: Iterable[CaseVerdict]) -> str:
    """Count the cases by their endings, as in `3 error, 1 diverged`."""
    endings = Counter(sorted(case.ended for case in cases)).most_common()
    return ", ".join(f"{number} {ended.replace('_', ' ')}" for ended, number in endings)


def one_line(text: str, most: int | None = None) -> str:
    """Put text from a log on one printable line, and cut it after `most` characters."""
    line = " ".join(printable(text).split())
    return line if most is None or len(line) <= most else f"{line[:most]}..."
