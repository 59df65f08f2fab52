"""From the paths that the user gave to cases."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spanmend.cases.case import Case
from spanmend.environments.shell.spec import is_an_images_folder
from spanmend.errors import InputError
from spanmend.importers.benchmarks.harbor_trial import JOB_FILES, is_trial, read_trial, trial_of
from spanmend.importers.case_json import case_digest
from spanmend.importers.documents import suffix_of
from spanmend.importers.files import InFile, read_events, read_file, read_shard
from spanmend.importers.overrides import Overrides
from spanmend.importers.protocol import Rejected
from spanmend.importers.recording import or_rejected

Found = tuple[str, Case] | Rejected
"""A case comes with the place where it was found, and with its paths made absolute."""

_DATA = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".traj", ".eval", ".parquet")
_EVENT = re.compile(r"(?:event-)?(\d{1,9})(?:-[\w-]+)?\.json")
_SOMETIMES_LOGS = (".txt", ".log")


@dataclass(frozen=True)
class _Reading:
    overrides: Overrides
    allowed: list[Path]
    given: set[Path]
    """The operator's own paths, which need no leave."""

    def within(self, folder: Path) -> "_Reading":
        return replace(self, allowed=[*self.allowed, folder.resolve()])


def read_inputs(
    inputs: Sequence[Path],
    allowed: Sequence[Path] = (),
    skip: Collection[Path] = (),
    overrides: Overrides | None = None,
) -> Iterator[Found]:
    """`allowed` are the folders, besides its own, that a case's paths may lead into. A folder's
    cases are not looked for in those of `skip`."""
    overrides = overrides or Overrides()
    reading = _Reading(overrides, [path.resolve() for path in allowed], set(overrides.paths))
    claimed = {*skip, *reading.given}
    return _with_distinct_ids(found for path in inputs for found in _read(path, reading, claimed))


def _with_distinct_ids(cases: Iterable[InFile]) -> Iterator[Found]:
    """Logs of one task often share an id. A case file's id is its author's to mend."""
    ids: set[str] = set()
    seen: set[str | Rejected] = set()
    for found in cases:
        if isinstance(found, Rejected):
            if found not in seen:  # a file may be met twice, as tau2's simulations are
                yield found
            seen.add(found)
            continue
        where, case, imported = found
        digest = case_digest(case) if imported else ""
        if digest in seen:
            continue
        if imported:
            seen.add(digest)
        if imported and case.id in ids:
            case = case.model_copy(update={"id": f"{case.id}-{digest[:8]}"})
        ids.add(case.id)
        yield where, case


def _read(path: Path, reading: _Reading, skip: Collection[Path]) -> Iterator[InFile]:
    if is_run(path):
        for file in sorted(path.glob("cases/*/case.json")):
            yield from _read_file(file, reading.within(path))
        for file in sorted(path.glob("shards/*/cases.jsonl")):
            yield from _each_completed(read_shard(file), file.parent, reading.within(path))
    elif (stored := _stored_case(path)) is not None:
        yield from _read_file(stored, reading.within(stored.parents[2]))
    elif path.exists() and (trial := trial_of(path)):
        log = None if path.is_dir() else path
        yield from _each_completed(read_trial(trial, log), trial, reading)
    elif path.is_dir():
        empty = True
        for found in _read_folder(path, reading, claimed=set(skip)):
            empty = empty and isinstance(found, Rejected) and found.harmless
            yield found
        if empty:
            yield Rejected(str(path), f"the folder holds no case or log ({', '.join(_DATA)})")
    else:
        yield from _read_file(path, reading)


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file() and (path / "cases").is_dir()


def _stored_case(path: Path) -> Path | None:
    """The case.json that `path` is or holds, if that is inside a run folder."""
    file = (path / "case.json" if path.is_dir() else path).absolute()
    in_a_run = len(file.parents) > 2 and file.parents[1].name == "cases" and is_run(file.parents[2])
    return file if file.name == "case.json" and in_a_run else None


def _read_folder(folder: Path, reading: _Reading, claimed: set[Path]) -> Iterator[InFile]:
    """Subfolders too, but not hidden or linked ones, run folders, or the cases' own files."""
    if is_trial(folder):
        yield from _each_completed(read_trial(folder), folder, reading)
        return
    # Beside a trajectory that Harbor wrote is the agent's own log of the same run.
    # Beside AppWorld's log are its databases, as JSON Lines.
    for name in ("agent/trajectory.json", "logs/environment_io.md"):
        if (only := folder / name).is_file():
            yield from _read_file(only, reading)
            return
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        yield Rejected(str(folder), error.strerror or str(error))
        return
    if folder.name == "events" and (events := _numbered_events(entries)):
        yield from _each_completed(read_events(folder.parent, events), folder, reading)
        return
    if (folder / "events").is_dir():  # OpenHands keeps pages of the same events there
        claimed.add((folder / "event_cache").resolve())
    if any(path.name in JOB_FILES for path in entries) and any(map(is_trial, entries)):
        entries = [path for path in entries if path.name not in JOB_FILES]
    importers = set()
    for path in entries:
        if suffix_of(path) in _SOMETIMES_LOGS and path.is_file():
            read = _read_file(path, reading, named=False)
            yield from (each for each in read if not isinstance(each, Rejected) and each[2])
        elif suffix_of(path) in _DATA and not path.is_dir():
            for found in _read_file(path, reading, named=False):
                if not isinstance(found, Rejected):
                    claimed.update(found[1].paths().values())
                    importers.add(found[2])
                    if found[2] == "claude-code":  # its sub-agents and long outputs are there
                        claimed.add((folder / path.name.split(".")[0]).resolve())
                yield found
    if "tau2" in importers:  # with --verbose-logs, it keeps each request to its models there
        claimed.update(path.resolve() for path in folder.glob("artifacts/task_*"))
    if "codetracebench" in importers:  # the folders beside its manifest hold the same runs
        return
    for path in entries:
        if path.is_dir() and not (path.is_symlink() or is_run(path) or path.resolve() in claimed):
            yield from _read_folder(path, reading, claimed)


def _read_file(path: Path, reading: _Reading, *, named: bool = True) -> Iterator[InFile]:
    found = read_file(path, named=named, own_tools=bool(reading.overrides.own_tools))
    return _each_completed(found, path.parent, reading)


def _numbered_events(paths: Iterable[Path]) -> list[Path]:
    numbered = ((_EVENT.fullmatch(path.name), path) for path in paths)
    return [path for _, path in sorted((int(found[1]), path) for found, path in numbered if found)]


def _each_completed(cases: Iterable[InFile], folder: Path, reading: _Reading) -> Iterator[InFile]:
    for found in cases:
        if isinstance(found, Rejected):
            yield found
            continue
        where, case, imported = found
        # The importer chooses the name of InterCode's start states, and a link grants nothing.
        beside = folder.resolve().parent / "start-state"
        wider = imported == "intercode" and not beside.is_symlink()
        case = reading.overrides.for_a_log(case) if imported else case
        complete = partial(_completed, case, folder, reading.within(beside) if wider else reading)
        whole = or_rejected(where, complete)
        yield (
            replace(whole, id=case.id) if isinstance(whole, Rejected) else (where, whole, imported)
        )


def _completed(case: Case, folder: Path, reading: _Reading) -> Case:
    def resolve(field: str, given: Path) -> Path:
        if given in reading.given:
            return given
        try:
            path = (folder / given).resolve(strict=True)
        except (OSError, RuntimeError, ValueError):
            raise InputError(f"{field}: {given} does not exist in {folder}") from None
        if not any(path.is_relative_to(root) for root in (folder.resolve(), *reading.allowed)):
            raise InputError(
                f"{field}: {given} leads outside the case's folder. "
                f"If you trust it, add --allow-path {path}"
            )
        return path

    image = getattr(case.environment, "image", None)
    if isinstance(image, str) and _is_a_folder(folder, image):
        case = case.with_environment(image=Path(image))
    return reading.overrides.apply(case).map_paths(resolve)


def _is_a_folder(folder: Path, image: str) -> bool:
    """`image: rootfs` could be a Docker image's name too."""
    return bool(re.fullmatch(r"[\w./-]{1,200}", image)) and is_an_images_folder(folder / image)
