"""Sort what an inbox holds into new, finished, still being written, and unusable."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from spanmend.cases.case import Case
from spanmend.environments.protocol import OpenableSpec
from spanmend.errors import EnvironmentFailure, InputError
from spanmend.importers.protocol import Rejected
from spanmend.redaction.redactor import Redactor
from spanmend.runs.intake import read_cases
from spanmend.schedules.fingerprints import Fingerprints, without_id
from spanmend.schedules.series import require_present, says_it_is_empty
from spanmend.schedules.settings import InboxSettings
from spanmend.text import count

_PLACE_IN_A_FILE = re.compile(r"(, (line|document|case) \d+)+$")


@dataclass
class Arrivals:
    new: dict[str, Case] = field(default_factory=dict)
    """By fingerprint. No two have the same id."""
    finished: int = 0
    waiting: set[str] = field(default_factory=set)
    """The files that may still be being written."""
    problems: list[str] = field(default_factory=list)

    def describe_waiting(self) -> str:
        files = count(len(self.waiting), "file")
        return f"{files} changed only just now, and will wait for the next run." * bool(
            self.waiting
        )

    def describe_idleness(self) -> str:
        """Say why there is no case to work on."""
        unread = f"{count(len(self.problems), 'part')} of the inbox could not be read."
        said = filter(None, (self.describe_waiting(), unread * bool(self.problems)))
        return " ".join(said) or "the inbox holds nothing new"


def sort_inbox(
    settings: InboxSettings, tries: Mapping[str, int], is_finished: Callable[[str], bool]
) -> Arrivals:
    """Both are by fingerprint. The least tried come first, so that none can block a `limit`."""
    require_present(settings.inputs)
    arrivals, fingerprints = Arrivals(), Fingerprints()
    absent = set(tries)
    for found in read_cases(settings):
        where, case = (found.where, None) if isinstance(found, Rejected) else found
        if says_it_is_empty(found, settings.inputs):
            continue
        id = found.id if isinstance(found, Rejected) else found[1].id
        if id and not re.search(settings.filter, id):
            continue
        fingerprint, problem = "", "" if case else str(found)
        try:
            fingerprint = fingerprints.of(case) if case else ""
        except InputError as error:
            problem = f"{where}: {error}"
        absent.discard(fingerprint)
        source = Path(_PLACE_IN_A_FILE.sub("", where))
        if fingerprint and is_finished(fingerprint):
            arrivals.finished += 1
        # Asked after the reading, so that a write during it shows too.
        elif _is_fresh([source, *(case.paths().values() if case else ())], settings.settle_seconds):
            arrivals.waiting.add(str(source))
        elif case and fingerprint:
            arrivals.new.setdefault(fingerprint, case)
        else:
            arrivals.problems.append(Redactor().redact(problem))
    _drop_renamed(arrivals, absent, is_finished)
    _drop_what_cannot_run(arrivals, settings)
    arrivals.new = dict(sorted(_with_distinct_ids(arrivals.new), key=lambda c: tries.get(c[0], 0)))
    return arrivals


def _drop_renamed(arrivals: Arrivals, absent: set[str], is_finished: Callable[[str], bool]) -> None:
    """A log's id may come from its file's name, and from what else is in the folder."""
    contents = {*map(without_id, arrivals.new)}
    alike = (each for each in absent if without_id(each) in contents)
    unclaimed = Counter(map(without_id, filter(is_finished, alike)))
    for fingerprint in [*arrivals.new]:
        if unclaimed[content := without_id(fingerprint)]:
            unclaimed[content] -= 1
            del arrivals.new[fingerprint]
            arrivals.finished += 1


def _is_fresh(paths: list[Path], seconds: float) -> bool:
    for path in (each for top in paths for each in (top, *top.rglob("*"))):
        with suppress(OSError):
            # A time in the far future is a wrong clock's, and would never settle.
            if abs(time.time() - path.stat().st_mtime) < seconds:
                return True
    return False


def _drop_what_cannot_run(arrivals: Arrivals, settings: InboxSettings) -> None:
    """One log that needs a missing extra must not hold up the others. If none is left, it fails."""
    specs = {case.environment.kind: case.environment for case in arrivals.new.values()}
    for kind, spec in specs.items():
        assert isinstance(spec, OpenableSpec)
        try:
            spec.require(settings.sandbox_options())
        except EnvironmentFailure as failure:
            arrivals.new = {k: c for k, c in arrivals.new.items() if c.environment.kind != kind}
            if not arrivals.new:
                raise
            arrivals.problems.append(str(failure))


def _with_distinct_ids(cases: dict[str, Case]) -> Iterator[tuple[str, Case]]:
    taken = set()
    for fingerprint, case in cases.items():
        if case.id in taken:
            case = case.model_copy(update={"id": f"{case.id}-{fingerprint[:8]}"})
        taken.add(case.id)
        yield fingerprint, case
