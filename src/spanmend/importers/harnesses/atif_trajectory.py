"""What is read of an ATIF trajectory, and the files that one run is spread over."""

import re
from typing import Any

from spanmend.importers.documents import read_within
from spanmend.importers.harnesses.chat import seconds_of
from spanmend.importers.harnesses.toolbox import fields_of, text_of
from spanmend.importers.protocol import Log, Part

CONTINUATION = re.compile(r"\.cont-\d+(?=\.json|$)")


class _Call(Part):
    tool_call_id: str | None = None
    function_name: str
    arguments: Any = None


class SubAgentReference(Part):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class AtifResult(Part):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[SubAgentReference] | None = None
    extra: dict[str, Any] | None = None


class _Observation(Part):
    results: list[AtifResult] | None = None


class AtifStep(Part):
    source: str
    timestamp: Any = None
    message: Any = None
    reasoning_content: Any = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Any] | None = None

    @property
    def results(self) -> list[AtifResult]:
        return (self.observation and self.observation.results) or []

    @property
    def screen(self) -> str:
        return "\n".join(text_of(result.content) for result in self.results)

    @property
    def time(self) -> float | None:
        return seconds_of(self.timestamp)

    @property
    def summarises(self) -> bool:
        """Whether the harness shortened the context here. Its helpers for that have no tools."""
        return self.source == "system" and (
            "context_management" in fields_of(self.extra)
            or text_of(self.message).startswith("Performed context summarization")
        )


class _Agent(Part):
    name: str = ""
    extra: dict[str, Any] | None = None


class AtifTrajectory(Part):
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent = _Agent()
    steps: list[AtifStep]
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list["AtifTrajectory"] | None = None

    @property
    def own_steps(self) -> list[AtifStep]:
        return [step for step in self.steps if not step.is_copied_context]


def is_atif(document: Any) -> bool:
    return isinstance(document, dict) and str(document.get("schema_version")).startswith("ATIF")


def whole_run(log: Log) -> tuple[AtifTrajectory, bool]:
    """Gives all files of the run as one trajectory, and whether none is missing."""
    parts, is_whole = _parts(log)
    joined = {
        "steps": [step for part in parts for step in part.steps],
        "subagent_trajectories": [
            sub for part in parts for sub in part.subagent_trajectories or []
        ],
    }
    return parts[0].model_copy(update=joined), is_whole


def _parts(log: Log) -> tuple[list[AtifTrajectory], bool]:
    own = AtifTrajectory.model_validate(log.document)
    first = CONTINUATION.sub("", log.path.name)
    if first != log.path.name and (start := beside(log, first)):
        parts, is_whole = _onwards(log, start, first)
        if own in parts:
            return parts, is_whole
    parts, is_whole = _onwards(log, own, log.path.name)
    return parts, is_whole and not fields_of(own.agent.extra).get("continuation_index")


def _onwards(log: Log, first: AtifTrajectory, name: str) -> tuple[list[AtifTrajectory], bool]:
    parts, seen = [first], {name}
    # Files that were gathered in one folder may have been given a prefix, or been compressed.
    prefix, suffix = name.rpartition("trajectory")[0], ".gz" * name.endswith(".gz")
    while reference := parts[-1].continued_trajectory_ref:
        name = prefix + reference.rpartition("/")[2] + suffix
        if name in seen or not (part := beside(log, name) or beside(log, name[len(prefix) :])):
            return parts, False
        seen.add(name)
        parts.append(part)
    return parts, True


def beside(log: Log, name: str) -> AtifTrajectory | None:
    """Gives None unless that is a trajectory within the log's folder."""
    document = read_within(log.path.parent, name)
    return AtifTrajectory.model_validate(document) if is_atif(document) else None
