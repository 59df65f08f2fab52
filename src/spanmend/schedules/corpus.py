"""Replay a fixed corpus anew, and find which cases changed since the last whole run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from spanmend.importers.protocol import Rejected
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Manifest
from spanmend.records.result import Result
from spanmend.runs.intake import read_cases
from spanmend.schedules.series import (
    NothingToDo,
    Series,
    is_whole,
    require_present,
    says_it_is_empty,
)
from spanmend.schedules.settings import CorpusSettings
from spanmend.settings.flows import ReplaySettings

_VERDICTS = {True: "passed", False: "failed", None: "none"}


class Change(NamedTuple):
    case: str
    what: str
    before: str
    now: str


@dataclass(frozen=True)
class CorpusChanges:
    previous: RunFolder | None
    cases: int
    rows: list[Change]
    circumstances: list[str]
    """The input, settings and versions that differ, which may explain the rows."""

    @property
    def changed(self) -> int:
        return len({row.case for row in self.rows})


def for_today(settings: CorpusSettings, series: Series) -> ReplaySettings:
    require_present(settings.inputs)
    if all(
        isinstance(found, Rejected) and (found.harmless or says_it_is_empty(found, settings.inputs))
        for found in read_cases(settings)
    ):
        raise NothingToDo("the corpus is empty")
    return settings.for_replay().model_copy(update={"out": str(series.new_folder())})


def compare_with_previous(run: RunFolder, series: Series) -> CorpusChanges:
    now = run.manifest()
    earlier = (each for each in reversed(series.runs()) if each.path.name < run.path.name)
    if not (previous := next(filter(is_whole, earlier), None)):
        return CorpusChanges(None, len(now.definition.cases), [], [])
    then = previous.manifest()
    was, has = then.definition.cases, now.definition.cases
    rows = []
    for id in sorted(was.keys() | has.keys()):
        if id not in was:
            rows.append(Change(id, "new", "", run.case_folder(id).result().ended))
        elif id not in has:
            rows.append(Change(id, "gone", previous.case_folder(id).result().ended, ""))
        else:
            old, new = (_facts(each.case_folder(id).result()) for each in (previous, run))
            old["recording"], new["recording"] = was[id][:12], has[id][:12]
            rows += [
                Change(id, what, old[what], new[what]) for what in new if old[what] != new[what]
            ]
    return CorpusChanges(
        previous, len(was.keys() | has.keys()), rows, list(_circumstances(then, now))
    )


def _facts(result: Result) -> dict[str, str]:
    replay = result.replay
    return {
        "ending": result.ended,
        "diverged steps": ", ".join(map(str, replay.diverged if replay else ())) or "none",
        "equal outputs": str(replay.outputs) if replay else "none",
        "end state": ", ".join((replay and replay.end_state_differs) or ()) or "no difference",
        "verdict": _VERDICTS[replay.check_passed if replay else None],
    }


def _circumstances(then: Manifest, now: Manifest) -> Iterator[str]:
    yield from (f"not read: {each}" for each in now.rejected if each not in then.rejected)
    for old, new in (
        (then.definition.settings, now.definition.settings),
        (then.versions, now.versions),
    ):
        for name in sorted(old.keys() & new.keys()):
            if old[name] != new[name]:
                yield f"{name} was {old[name]!r}, and is {new[name]!r}"
