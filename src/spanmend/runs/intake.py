"""Copy cases into a run folder, without their secrets."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import JsonValue

from spanmend.activity import doing
from spanmend.base import digest_of
from spanmend.cases.archives import content_digest, naming_a_bad_source
from spanmend.cases.case import Case, Step, WithheldFile
from spanmend.environments.protocol import OpenableSpec
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import InputError
from spanmend.importers.inputs import Found, read_inputs
from spanmend.importers.overrides import Overrides, OwnTools
from spanmend.importers.protocol import Rejected
from spanmend.logs import tell_early, warn
from spanmend.records.case_folder import CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact_input
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.supplied import redactor_for, require_supplied
from spanmend.redaction.withholding import learn_from_files, write_without_secrets
from spanmend.runs.own_sessions import own_logs, read_sessions
from spanmend.runs.own_tools import own_tools
from spanmend.runs.planning import Choice
from spanmend.sandboxes.image_archive import needs_building
from spanmend.sessions.misplaced import why_it_looks_like_the_end
from spanmend.settings.flows import RecordingSettings, RunSettings, Settings
from spanmend.text import first_lines, looks_generated, without_home

_MOST_NAMED = 20
_MOST_KEPT = 1000
_LOST_SECRET = "a secret was taken out of its actions, so it is not re-executable"


def read_cases(settings: Settings, *skip: Path, may_run: bool = False) -> Iterator[Found]:
    """The start of a session in the user's project is only guessed, unless it `may_run` steps."""
    if isinstance(settings, RunSettings):
        yield "the goal", _case_to_begin(settings)
        return
    assert isinstance(settings, RecordingSettings)
    if settings.tools or settings.mcp:
        with own_tools(settings, skip) as tools:
            inputs, allowed = ([*map(Path, e)] for e in (settings.inputs, settings.allow_path))
            yield from read_inputs(inputs, allowed, skip, _overrides(settings, tools))
        return
    own, overrides = [log.path for log in own_logs(settings)], _overrides(settings)
    inputs = [path for path in map(Path, settings.inputs) if path not in own]
    for path in inputs:
        require_intact_input(path)
    yield from read_sessions(settings, overrides, skip, may_run=may_run)
    for found in read_inputs(inputs, [*map(Path, settings.allow_path)], skip, overrides):
        if settings.files and not isinstance(found, Rejected):
            where, case = found
            why = why_it_looks_like_the_end(case, Path(settings.files).resolve())
            yield Rejected(where, why, id=case.id) if why else found
        else:
            yield found


def repeated_cases(folders: Sequence[CaseFolder], given: Settings, flow: str) -> Iterator[Found]:
    """An agent's steps are taken out again, since its decisions will make them anew. The cases
    hold their own run's overrides already, so only those that are `given` now apply."""
    overrides = _overrides(given)
    for folder in folders:
        case = folder.case()
        if flow == "run":
            case = case.model_copy(update={"steps": (), "outcome": None})
        yield str(folder.path), overrides.apply(case)


def content_of(case: Case) -> dict[str, JsonValue]:
    """Give what decides a case's results. The order of keys, the times of its files, what only
    describes it and the fields of later versions do not."""
    named = case.map_paths(lambda field, path: Path(content_digest(path)))
    rest: Any = {
        "withheld_files": {"__all__": {"mtime"}},
        "steps": {"__all__": {*Step.labels}},
        "notes": True,
        **dict.fromkeys(case.labels, True),
    }
    content = named.model_dump(mode="json", exclude_defaults=True, exclude=rest)
    return {**content, "kind": case.environment.kind}


def _overrides(settings: Settings, tools: OwnTools | None = None) -> Overrides:
    return Overrides(
        task=getattr(settings, "task", ()),
        verify=settings.verify,
        junit=settings.junit,
        unprotect=settings.unprotect,
        image=settings.image,
        files=settings.files,
        workdir=settings.workdir,
        allow_network=settings.allow_network,
        own_tools=tools,
    )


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
    redactors: dict[str, Redactor] = field(default_factory=dict)
    """For each case, with what was taken out of it. This stays in memory."""
    in_memory: set[str] = field(default_factory=set)
    _rejected: list[Rejected] = field(default_factory=list)
    _taken_out: dict[str, str] = field(default_factory=dict)
    _seen: dict[str, tuple[str, str]] = field(default_factory=dict)
    _stored: dict[object, tuple[Path, dict[WithheldFile, bytes]]] = field(default_factory=dict)
    _kinds: set[str] = field(default_factory=set)
    _asked_for_network: bool = False

    def take(self, cases: Iterable[Found], choice: Choice, others: "Intake | None") -> None:
        """Cases that are not chosen go to `others`, if they are needed as donors."""
        require_supplied(self.settings)
        with doing("reading the input") as activity:
            for found in cases:
                if isinstance(found, Rejected):
                    if found.id is None or choice.wants(found.id):
                        self._rejected.append(found)
                elif not choice.wants(found[1].id):
                    if others:
                        others._try_to_add(*found)
                elif added := self._try_to_add(*found):
                    choice.take(added)
                activity.doing, activity.done = "reading the input, case", activity.done + 1

    @property
    def rejected(self) -> tuple[str, ...]:
        problems = [_redacted(each) for each in self._rejected if not each.harmless]
        return first_lines(problems, _MOST_KEPT)

    @property
    def skipped(self) -> tuple[str, ...]:
        """Count the skipped files without naming them: a stray file is the user's own business."""
        problems = Counter(_redacted(each.problem) for each in self._rejected if each.harmless)
        counted = [f"{n} of the input's files: {problem}" for problem, n in problems.items()]
        return first_lines(counted, _MOST_NAMED)

    def digests_of_secrets(self, key: Ed25519PrivateKey) -> dict[str, str]:
        """With these a resume notices a corrected password, though its placeholder is the same."""
        return {
            id: digest_of(key.sign(b"spanmend/secrets " + taken.encode()).hex())
            for id, taken in self._taken_out.items()
        }

    def say_what_was_unused(self) -> None:
        if self.settings.python and self._kinds == {"shell"}:
            raise InputError(
                "--python would have no effect on shell cases; --mount shows them an interpreter"
            )
        for remark in first_lines(
            [_redacted(e) for e in self._rejected if e.harmless], _MOST_NAMED
        ):
            warn(remark)
        if self.settings.allow_network and self.digests and not self._asked_for_network:
            warn("no case asks for the network, so none gets it; a case asks by `network: true`")

    def _try_to_add(self, where: str, case: Case) -> Case | None:
        try:
            return self._add(where, case)
        except InputError as error:
            self._rejected.append(Rejected(where, str(error)))
            return None

    def _add(self, where: str, case: Case) -> Case:
        if not case.re_executable:
            case = case.model_copy(update={"excluded": case.excluded or _LOST_SECRET})
        redactor = redactor_for(case, self.settings)
        redactor.hide_key(self.api_key)
        redactor.learn_from(case)
        case = redactor.redact_case(self._with_stored_files(case, redactor))
        located = case.map_paths(lambda field, path: self.run.input_named(path.name))
        digest = digest_of(content_of(located))
        if case.id in self._seen:
            earlier_where, earlier_digest = self._seen[case.id]
            if digest != earlier_digest:
                raise InputError(f"id: another case is called {case.id!r}, in {earlier_where}")
            return case
        if self.probe and case.environment.kind not in self._kinds:
            assert isinstance(case.environment, OpenableSpec)
            case.environment.require(self.settings.sandbox_options())
        self._kinds.add(case.environment.kind)
        self._seen[case.id] = where, digest
        self.redactors[case.id] = redactor
        if not case.re_executable:
            self._taken_out[case.id] = digest_of([*redactor.secrets.values()])
        self.run.add_case(case)
        if case.notes and self.probe:
            tell_early("\n".join(case.notes))
        self.digests[case.id] = digest
        if self.settings.allow_network and not self._asked_for_network:
            self._asked_for_network = _would_use_the_network(located)
        if case.environment.in_memory:
            self.in_memory.add(case.id)
        return case

    def _with_stored_files(self, case: Case, redactor: Redactor) -> Case:
        """The redactor gets the files that are withheld, and learns the secrets in them."""
        known = frozenset(filter(looks_generated, redactor.sought))
        withheld = list(case.withheld_files)

        def store(field: str, path: Path) -> Path:
            if (key := (field, path, known)) not in self._stored:
                self._stored[key] = self._store(field, path, known)
            stored, contents = self._stored[key]
            withheld.extend(contents)
            redactor.files |= {file.sha256: content for file, content in contents.items()}
            return stored

        stored = case.map_paths(store)  # which fills `withheld`
        case = stored.model_copy(update={"withheld_files": (*withheld,)})
        learn_from_files(redactor, case)
        return case

    def _store(
        self, field: str, path: Path, known: frozenset[str]
    ) -> tuple[Path, dict[WithheldFile, bytes]]:
        if self.run.path.is_relative_to(path):
            raise InputError(f"{field}: {path} holds the run folder; choose an --out outside it")
        contents: dict[WithheldFile, bytes] = {}

        def write(target: IO[bytes]) -> None:
            contents.update(write_without_secrets(field, path, known, target))

        with naming_a_bad_source(field, path):
            return self.run.add_input(write), contents


def _would_use_the_network(case: Case) -> bool:
    image = getattr(case.environment, "image", None)
    asks = getattr(case.environment, "network", False)
    return asks or (isinstance(image, Path) and needs_building(image))


def _redacted(problem: object) -> str:
    return without_home(Redactor().redact(str(problem)))
