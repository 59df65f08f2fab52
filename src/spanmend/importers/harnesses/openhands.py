"""OpenHands' trajectories, and the rows of its evaluations' output.jsonl."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from spanmend.cases.case import Case
from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.benchmarks import swebench_runs
from spanmend.importers.harnesses.openhands_calls import is_event, read_events
from spanmend.importers.harnesses.openhands_steps import OpenHandsTerminal
from spanmend.importers.protocol import Log, Part, Rejected
from spanmend.importers.recording import or_rejected, whole_text

_REPOSITORY = re.compile(r"/workspace/\w(?:[\w.-]{0,198}\w)?", re.ASCII)
_EVENT_LISTS = ("history", "trajectory", "events")


class _Report(Part):
    resolved: bool | None = None


class _TestResult(Part):
    git_patch: str | None = None
    report: _Report | None = None


class _Run(Part):
    instance_id: str | int | None = None
    instruction: str | None = None
    git_patch: str | None = None
    test_result: _TestResult | None = None
    report: _Report | None = None

    @property
    def patch(self) -> str | None:
        return self.git_patch or (self.test_result.git_patch if self.test_result else None)

    @property
    def outcome(self) -> Literal["passed", "failed"] | None:
        report = self.report or (self.test_result.report if self.test_result else None)
        if report is None or report.resolved is None:
            return None
        return "passed" if report.resolved else "failed"


class OpenHands:
    def recognises(self, document: Any) -> bool:
        if isinstance(document, list) and document and _is_row(document[0]):
            return True
        return _is_row(document) or bool(_events_in(document))

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        if isinstance(log.document, list) and _is_row(log.document[0]):
            for number, row in enumerate(log.document, 1):
                yield or_rejected(f"{log.where}, run {number}", partial(_case, log, row))
        else:
            yield _case(log, log.document)


def _is_row(document: Any) -> bool:
    """A run that crashed has a row too, with no history."""
    return isinstance(document, dict) and (
        {"instance_id", "test_result", "history"} <= document.keys()
        or {"instance_id", "test_result", "error"} <= document.keys()
    )


def _events_in(document: Any) -> list[Any]:
    lists = map(document.get, _EVENT_LISTS) if isinstance(document, dict) else [document]
    for events in lists:
        if isinstance(events, list) and any(map(_is_event_or_pair, events[:3])):
            return events
    return []


def _is_event_or_pair(value: Any) -> bool:
    return any(map(is_event, value[:2])) if isinstance(value, list) else is_event(value)


def _case(log: Log, document: Any) -> Case:
    run = _Run.model_validate({} if _events_in(document) is document else document)
    history = read_events(_events_in(document))
    history.task = history.task or run.instruction
    session = OpenHandsTerminal.of(history)
    instance = None if run.instance_id is None else whole_text(str(run.instance_id))
    return session.recording.case(
        instance or log.name,
        history.task,
        environment_of(session, instance, history.task),
        task_id=instance,
        outcome=run.outcome or swebench_runs.reported_outcome(log, instance, session.recording),
        patch=swebench_runs.git_diff(run.patch),
    )


def environment_of(session: OpenHandsTerminal, instance: str | None, task: str | None) -> ShellSpec:
    """An evaluation copies the image's repository to the folder that its task names."""
    spec = session.environment
    if not (instance and (named := _REPOSITORY.search(task or ""))):
        return spec
    folder = named[0]
    if image := swebench_runs.public_image(instance):
        session.recording.warnings.append(swebench_runs.IMAGE_ASSUMED)
        # The operator may bring the files, in an image that has no such folder.
        copy = f"mkdir -p {folder} && cp -r {swebench_runs.WORKDIR}/. {folder}"
        setup = f'[ ! -d {swebench_runs.WORKDIR} ] || [ -n "$(ls -A {folder})" ] || {{ {copy}; }}'
        spec = spec.model_copy(update={"image": image, "login": True, "setup": (setup,)})
    uploaded = (task or "").startswith("<uploaded_files>")
    return spec.model_copy(update={"workdir": spec.workdir or (folder if uploaded else None)})
