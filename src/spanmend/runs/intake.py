"""Copy cases into a run folder, without their secrets."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import JsonValue, SecretStr

from spanmend.base import digest_of
from spanmend.cases.archives import content_digest, naming_a_bad_source, write_archive
from spanmend.cases.case import Case
from spanmend.environments.protocol import OpenableSpec
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import InputError
from spanmend.importers.inputs import Found, read_inputs
from spanmend.importers.overrides import Overrides
from spanmend.importers.protocol import Rejected
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.redaction.redactor import Redactor
from spanmend.runs.settings import InputSettings, RunSettings, Settings
from spanmend.text import looks_generated

_LOST_SECRET = "a secret was taken out of its actions, so it is not re-executable"


def read_cases(settings: Settings, *skip: Path) -> Iterator[Found]:
    if isinstance(settings, RunSettings):
        return iter([("the goal", _case_to_begin(settings))])
    assert isinstance(settings, InputSettings)
    inputs, allowed = [*map(Path, settings.inputs)], [*map(Path, settings.allow_path)]
    return read_inputs(inputs, allowed, skip, _overrides(settings))


def repeated_cases(folders: Sequence[CaseFolder], settings: Settings) -> Iterator[Found]:
    """An agent's steps are taken out again, since its decisions will make them anew."""
    overrides = _overrides(settings)
    for folder in folders:
        case = folder.case()
        if isinstance(settings, RunSettings):
            case = case.model_copy(update={"steps": (), "outcome": None})
        yield str(folder.path), overrides.apply(case)


def content_of(case: Case) -> dict[str, JsonValue]:
    """Whatever the order of keys, the times of its files, and the fields of later versions."""
    named = case.map_paths(lambda field, path: Path(content_digest(path)))
    return {**named.model_dump(mode="json", exclude_defaults=True), "kind": case.environment.kind}


def _overrides(settings: Settings) -> Overrides:
    return Overrides(
        task=getattr(settings, "task", ()),
        verify=settings.verify,
        image=settings.image,
        files=settings.files,
        workdir=settings.workdir,
    )


def supplied_secrets(names: Sequence[str]) -> dict[str, str]:
    """Only what the operator names: a case must not be able to ask for a host's variables."""
    if missing := [name for name in names if name not in os.environ]:
        raise InputError(f"secret: the variable {missing[0]} is not set")
    return {name: os.environ[name] for name in names}


def _case_to_begin(settings: RunSettings) -> Case:
    case = Case(
        id="run",
        task=settings.goal,
        environment=ShellSpec(timeout=settings.timeout, network=settings.allow_network),
        steps=(),
        check=settings.check(),
    )
    return _overrides(settings).apply(case)


@dataclass
class Intake:
    run: RunFolder
    settings: Settings
    probe: bool
    """Whether to make sure that this machine can run each kind of case."""
    api_key: str = ""
    """Redacted too, from a case that happens to hold it."""
    digests: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, dict[str, SecretStr]] = field(default_factory=dict)
    """For each case, what its placeholders stand for. This stays in memory."""
    in_memory: set[str] = field(default_factory=set)
    rejected: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    _seen: dict[str, tuple[str, str]] = field(default_factory=dict)
    _stored: dict[Path, Path] = field(default_factory=dict)
    _usable_kinds: set[str] = field(default_factory=set)

    def take(self, cases: Iterable[Found], *, may_be_none: bool = False) -> None:
        supplied = supplied_secrets(self.settings.secret)
        for found in cases:
            if isinstance(found, Rejected):
                self._reject(found)
                continue
            try:
                self._add(*found, Redactor(supplied))
            except InputError as error:
                self._reject(Rejected(found[0], str(error)))
        if not self.digests and not may_be_none:
            raise InputError("\n".join(self.skipped + self.rejected))

    def _reject(self, rejected: Rejected) -> None:
        listed = self.skipped if rejected.harmless else self.rejected
        listed.append(Redactor().redact(str(rejected)))

    def _add(self, where: str, case: Case, redactor: Redactor) -> None:
        if not case.re_executable:
            case = case.model_copy(update={"excluded": case.excluded or _LOST_SECRET})
        if looks_generated(self.api_key) and self.api_key in case.model_dump_json():
            redactor.secrets["api-key"] = self.api_key
        case = redactor.redact_case(case.map_paths(self._store))
        located = case.map_paths(lambda field, path: self.run.input_named(path.name))
        digest = digest_of(content_of(located))
        if case.id in self._seen:
            earlier_where, earlier_digest = self._seen[case.id]
            if digest != earlier_digest:
                raise InputError(f"id: another case is called {case.id!r}, in {earlier_where}")
            return
        if self.probe and case.environment.kind not in self._usable_kinds:
            assert isinstance(case.environment, OpenableSpec)
            case.environment.require(self.settings.sandbox_options())
            self._usable_kinds.add(case.environment.kind)
        self._seen[case.id] = where, digest
        self.secrets[case.id] = {name: SecretStr(each) for name, each in redactor.secrets.items()}
        self.run.add_case(case)
        self.digests[case.id] = digest
        if case.environment.in_memory:
            self.in_memory.add(case.id)

    def _store(self, field: str, path: Path) -> Path:
        if self.run.path.is_relative_to(path):
            raise InputError(f"{field}: {path} holds the run folder; choose an --out outside it")
        if path not in self._stored:
            write = partial(write_archive, path, owners=field.endswith(".image"))
            with naming_a_bad_source(field, path):
                self._stored[path] = self.run.add_input(write)
        return self._stored[path]
