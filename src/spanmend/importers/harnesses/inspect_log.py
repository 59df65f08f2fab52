"""Inspect's logs, as .eval or JSON. Each epoch of each sample is a case."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal
from zipfile import ZipFile

from pydantic import Field

from spanmend.cases.case import MAX_TIMEOUT, Case
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import InputError
from spanmend.importers.harnesses import inspect_archive
from spanmend.importers.harnesses.container import shell_spec
from spanmend.importers.harnesses.inspect_calls import (
    InspectCall,
    InspectMessage,
    Transcript,
    from_messages,
)
from spanmend.importers.harnesses.inspect_tools import InspectTools
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import Recording, Speech, or_rejected

_Outcome = Literal["passed", "failed"]
_GRADES = {"c": 1, "yes": 1, "true": 1, "p": 0.5, "i": 0, "n": 0, "no": 0, "false": 0}
_NO_STEPS = "it holds no steps"


class _Eval(Part):
    task: str
    sandbox: Any = None


class _Header(Part):
    eval: _Eval
    samples: list[Any] | None = None


class _Score(Part):
    value: Any = None


class _OldTranscript(Part):
    events: list[dict[str, Any]] = Field(default_factory=list)
    content: dict[str, str] = Field(default_factory=dict)


class _Sample(Part):
    id: int | str
    epoch: int = 1
    input: str | list[InspectMessage] = ""
    sandbox: Any = None
    files: list[str] | None = None
    setup: str | None = None
    scores: dict[str, _Score] | None = None
    score: _Score | None = None
    messages: list[dict[str, Any]] = Field(default_factory=list)
    events: list[dict[str, Any]] = Field(default_factory=list)
    attachments: dict[str, str] = Field(default_factory=dict)
    transcript: _OldTranscript = _OldTranscript()


class InspectLog:
    def recognises(self, document: Any) -> bool:
        if isinstance(document, ZipFile):
            return any(name in document.NameToInfo for name in inspect_archive.HEADERS)
        run = document.get("eval") if isinstance(document, dict) else None
        return isinstance(run, dict) and "task" in run

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        is_zip = isinstance(log.document, ZipFile)
        header = _Header.model_validate(
            inspect_archive.header(log.document) if is_zip else log.document
        )
        samples = inspect_archive.samples(log.document) if is_zip else _listed(header)
        idle: list[Rejected] = []
        any_other = False
        for name, read in samples:
            found = or_rejected(f"{log.where}, sample {name}", partial(_case, header.eval, read))
            if isinstance(found, Rejected) and found.problem.startswith(_NO_STEPS):
                idle.append(found)
            else:
                any_other = True
                yield found
        if not any_other:
            raise InputError(idle[0].problem if idle else f"{_NO_STEPS}: no sample was logged")
        # A model that answers without a tool is no fault of the log.
        yield from (Rejected(each.where, each.problem, harmless=True) for each in idle)


def _listed(header: _Header) -> Iterator[tuple[str, Callable[[], Any]]]:
    samples = header.samples or []
    return ((str(at + 1), partial(samples.__getitem__, at)) for at in range(len(samples)))


def _case(run: _Eval, read: Callable[[], Any]) -> Case:
    sample = _Sample.model_validate(read())
    recording = Recording()
    transcript = Transcript(sample.attachments or sample.transcript.content, recording)
    transcript.read(sample.events or sample.transcript.events)
    messages = (
        InspectMessage.model_validate(transcript.resolved(each)) for each in sample.messages
    )
    if transcript.calls:
        transcript.leave_out_others(sample.messages)
    speech = transcript.speech if transcript.calls else Speech()
    calls = transcript.calls or list(from_messages(messages, speech))
    tools = InspectTools(recording, any(call.tool.function == "bash_session" for call in calls))
    for call in calls:
        tools.record(call)
    recording.said_instead(speech.claim)
    prompts = [sample.input] if isinstance(sample.input, str) else _said_by_user(sample.input)
    return recording.case(
        f"{run.task}/{sample.id}" + (f"/epoch-{sample.epoch}" if sample.epoch != 1 else ""),
        "\n\n".join(transcript.resolved(prompts)) or None,
        _environment(run, sample, calls, tools),
        task_id=str(sample.id),
        outcome=_outcome(sample),
    )


def _said_by_user(messages: list[InspectMessage]) -> list[str]:
    return [message.content for message in messages if message.role == "user"]


def _environment(
    run: _Eval, sample: _Sample, calls: list[InspectCall], tools: InspectTools
) -> ShellSpec:
    warn = tools.recording.warnings.append
    options = [each.options for each in tools.executions if each.options]
    service = _service(sample.sandbox or run.sandbox, tools.recording)
    if sample.files:
        warn(f"it began with the files {', '.join(sample.files)}; give --files")
    if users := sorted({each.user for each in options if each.user} - {"root"}):
        warn(f"its commands ran as the user {', '.join(users)}")
    if tools.persistent:
        warn("each line typed into bash_session is taken as a command, even if a program read it")
    setup = (sample.setup or "").strip()
    if setup and len(setup.split()) == 1:
        warn("the log names its setup script, and does not hold it")
        setup = ""
    # The tools have no time limit unless they are given one.
    longest = max((call.tool.working_time or 0 for call in calls), default=0)
    limit = max((each.timeout or 0 for each in options), default=0)
    return shell_spec(
        tools.recording,
        service.get("image"),
        next((each.cwd for each in options if each.cwd), service.get("working_dir")),
        missing_image=service.get("described in") or service.get("build"),
        setup=(setup,) if setup else (),
        shell="persistent" if tools.persistent else "fresh",
        login=not any((each.cmd or "").startswith("bash -c ") for each in tools.executions),
        env=options[0].env if options else {},
        timeout=min(limit or max(60, 2 * longest), MAX_TIMEOUT),
    )


def _service(sandbox: Any, recording: Recording) -> dict[str, str]:
    """Of a compose configuration that is in the log itself."""
    match sandbox:
        case {"config": {"services": dict(services)}}:
            service = services.get("default") or next(iter(services.values()), None)
            if isinstance(service, dict):
                return {name: text for name, text in service.items() if isinstance(text, str)}
        case {"config": str(file)} | [_, str(file)]:
            recording.warnings.append(f"its sandbox is described in {file}; give --image")
            return {"described in": file}
    return {}


def _outcome(sample: _Sample) -> _Outcome | None:
    """None unless the scorers agree, on a scale from 0 to 1."""
    scores = sample.scores.values() if sample.scores else [sample.score or _Score()]
    verdicts = {_verdict(score.value) for score in scores} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None


def _verdict(value: Any) -> _Outcome | None:
    value = _GRADES.get(value.lower()) if isinstance(value, str) else value
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        return None
    return "passed" if value == 1 else "failed"
