"""The Python API. Nothing here touches an event loop, so it works inside a notebook's."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import ValidationError

from spanmend.cases.case import Case
from spanmend.errors import InputError, describe_invalid
from spanmend.flows.plain import run_plainly
from spanmend.importers.inputs import read_inputs
from spanmend.importers.overrides import Overrides
from spanmend.importers.protocol import Rejected
from spanmend.records.folder import RunFolder
from spanmend.records.result import Result
from spanmend.reports.verifying import Verified, verify_path
from spanmend.settings.common import SandboxSettings
from spanmend.settings.flows import FLOWS
from spanmend.sql.database import open_database

Place = str | os.PathLike[str]
Inputs: TypeAlias = "Place | Run | Case | Iterable[Place | Run | Case]"


@dataclass(frozen=True)
class Run:
    """A run folder. Each call reads it anew."""

    path: Path

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def rejected(self) -> tuple[str, ...]:
        """The parts of its input that were no cases, each with its problem."""
        return RunFolder(self.path).manifest().rejected

    def results(self) -> dict[str, Result]:
        """By id, of the cases that have finished."""
        folders = RunFolder(self.path).cases_by_id().items()
        return {id: folder.result() for id, folder in folders if folder.is_finished()}

    def sql(self, query: str) -> list[dict[str, Any]]:
        with open_database(RunFolder(self.path)) as database:
            return database.rows(query)


def load_cases(
    *paths: Place | Sequence[Place],
    task: Sequence[Place] = (),
    verify: str = "",
    junit: str = "",
    unprotect: Sequence[str] = (),
    image: Place = "",
    files: Place = "",
    workdir: str = "",
) -> list[Case]:
    """As `spanmend import` reads them. Raises SpanmendError if any part is no case."""
    tasks = _as_text(_listed(task))
    overrides = Overrides(
        task=tasks,
        verify=verify,
        junit=junit,
        unprotect=_listed(unprotect),
        image=os.fspath(image),
        files=os.fspath(files),
        workdir=workdir,
    )
    places = [Path(path).expanduser() for given in paths for path in _listed(given)]
    found = list(read_inputs(places, overrides=overrides))
    if problems := [each for each in found if isinstance(each, Rejected) and not each.harmless]:
        raise InputError("\n".join(map(str, problems)))
    return [each[1] for each in found if not isinstance(each, Rejected)]


def replay(inputs: Inputs, **settings: Any) -> Run:
    """`settings` are the flags of `spanmend replay`, with underscores."""
    return _run("replay", inputs, settings)


def explain(inputs: Inputs = (), **settings: Any) -> Run:
    """`settings` are the flags of `spanmend explain`, with underscores. With no inputs, it takes
    the latest session of the project in the current folder."""
    return _run("explain", inputs, settings)


def repair(inputs: Inputs, **settings: Any) -> Run:
    """`settings` are the flags of `spanmend repair`, with underscores."""
    return _run("repair", inputs, settings)


def fix(inputs: Inputs, **settings: Any) -> Run:
    """`settings` are the flags of `spanmend fix`, with underscores."""
    return _run("fix", inputs, settings)


def open_run(path: Place) -> Run:
    return Run(RunFolder.existing(Path(path).expanduser().resolve()).path)


def verify(
    run: Run | Place, *, public_key: str | None = None, re_execute: bool = False, **grants: Any
) -> Verified:
    """`grants` are those flags of `spanmend verify` that say what the sandbox may do."""
    path = run.path if isinstance(run, Run) else Path(run).expanduser()
    return verify_path(path, public_key, re_execute, _validated(SandboxSettings, grants))


def _run(flow: str, inputs: Inputs, settings: dict[str, Any]) -> Run:
    given = _listed(inputs)
    cases = [_as_if_read(each) for each in given if isinstance(each, Case)]
    paths = [each for each in given if not isinstance(each, Case)]
    if repeated := [id for id, times in Counter(c.id for c in cases).items() if times > 1]:
        raise InputError(f"several cases have the id {repeated[0]!r}; give each its own")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".jsonl") as file:
        file.writelines(case.model_dump_json() + "\n" for case in cases)
        file.flush()
        # One job, since a worker process would run an unguarded script again.
        values = {"jobs": 1, **settings, "inputs": [*paths, *([file.name] if cases else [])]}
        filled = _validated(FLOWS[flow], values)
        filled.allow_path.extend(str(path) for case in cases for path in case.paths().values())
        return Run(Path(run_plainly(filled)))


def _listed(given: Any) -> list[Any]:
    """A Run becomes its path."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Case | Mapping)
    listed = [e.path if isinstance(e, Run) else e for e in (given if several else [given])]
    for each in listed:
        if not isinstance(each, str | os.PathLike | Case):
            raise InputError(f"a {type(each).__name__} is no path, Run or case from load_cases")
    return listed


def _as_if_read(case: Case) -> Case:
    """`model_copy` validates nothing."""
    try:
        return Case.model_validate(dict(case)).map_paths(lambda field, path: path.absolute())
    except ValidationError as error:
        raise InputError(f"{case.id}: {describe_invalid(error)}") from None


def _validated(kind: type[SandboxSettings], values: dict[str, Any]) -> Any:
    try:
        return kind.model_validate({name: _as_text(value) for name, value in values.items()})
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from None


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_as_text, value)]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
