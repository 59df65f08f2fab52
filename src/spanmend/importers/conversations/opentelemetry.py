"""OpenTelemetry's GenAI spans, read as calls of a team's own tools. A trace is a run."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from spanmend.cases.case import Case
from spanmend.importers.conversations.otlp import holds_spans, traces_in
from spanmend.importers.conversations.traced_run import TracedRun, kind_of
from spanmend.importers.protocol import Log, Rejected
from spanmend.importers.recording import or_rejected


class OpenTelemetry:
    joins_lines = True

    def recognises(self, document: Any) -> bool:
        return holds_spans(document)

    def cases(self, log: Log) -> Iterator[Case | Rejected]:
        traces = traces_in(log.document)
        runs = [
            TracedRun(id, trace)
            for id, trace in traces.items()
            if any(map(kind_of, trace.values()))
        ]
        if not runs:
            problem = "none of its spans has a gen_ai.operation.name of an agent, a model or a tool"
            yield Rejected(log.where, problem, harmless=not log.named)
        for run, is_whole in _latest_of_each_conversation(runs):
            yield or_rejected(f"{log.where}, trace {run.id}", partial(run.case, is_whole))


def _latest_of_each_conversation(runs: list[TracedRun]) -> Iterator[tuple[TracedRun, bool]]:
    """Give each with whether it is whole. A trace may be one turn, or only one request."""
    runs = sorted(runs, key=lambda run: run.spans[0].start_time_unix_nano)
    heirs = {id: run for run in runs for id in run.timeline.inherited}
    threads: dict[str, list[TracedRun]] = {}
    for run in runs:
        heir = next(filter(None, map(heirs.get, run.timeline.awaited)), run)
        if heir is run or not heir.continues(run):
            threads.setdefault(str(run.first("gen_ai.conversation.id") or run.id), []).append(run)
    for *earlier, last in threads.values():
        is_whole = all(map(last.continues, earlier))
        yield from ((run, is_whole) for run in ([last] if is_whole else [*earlier, last]))
