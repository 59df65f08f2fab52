"""Which spans a model is asked about, likeliest first. No reference has a part in that."""

from collections.abc import Iterator, Sequence

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case, Step
from spanmend.execution.history import History
from spanmend.explaining.blame import lasting_writers
from spanmend.explaining.causes import changed_by_the_agent, made_by_the_agent
from spanmend.explaining.scratch import scratch_files
from spanmend.fixing.failure import has_failed
from spanmend.proposers.protocol import Span
from spanmend.records.explanation import Explanation


def suspects(
    case: Case,
    replayed: Sequence[Observation],
    picked: Sequence[int],
    evidence: Explanation,
    history: History | None,
) -> list[int]:
    """Rank the agent's steps of which something is known: those that are named or blamed, and then
    those that wrote. One that failed comes last, since it mostly left no mark."""
    blamed = (*(n for e in evidence.causes for n in e.steps), *(e.step for e in evidence.broke))
    edits = _lasting_edits(case, history) if history else ()
    steps = zip(case.steps, replayed, strict=True)
    failed = [n for n, (step, seen) in enumerate(steps, 1) if has_failed(step, seen)]
    own = (n for n in (*edits, *evidence.wrote[::-1], *failed) if _is_the_agents(case.steps[n - 1]))
    return list(dict.fromkeys((*case.labelled_steps, *picked, *blamed, *own)))


def likeliest_spans(suspects: Sequence[int], steps: int, lengths: range) -> list[Span]:
    """Work may be missing, so an addition at the end comes second, or first with no suspect."""
    ranked = list(dict.fromkeys((*suspects, *range(steps, 0, -1))))
    longest, addition = min(lengths.stop - 1, steps), Span(steps + 1, 0)

    def spans() -> Iterator[Span]:
        if not suspects:
            yield addition
        for rank, step in enumerate(ranked):
            yield Span(step, max(1, lengths.start))
            if rank == 0:  # the fault may also lie just before the suspect
                yield from (addition, Span(max(1, step - longest + 1), longest))
        yield from (Span(step, 0) for step in (*ranked, steps + 1))
        yield from (Span(step, length) for length in range(2, longest + 1) for step in ranked)

    fitting = (s for s in spans() if s.length in lengths and s.start + s.length <= steps + 1)
    return list(dict.fromkeys(fitting))


def _is_the_agents(step: Step) -> bool:
    return step.author == "agent" and getattr(step.action, "caller", "assistant") == "assistant"


def _lasting_edits(case: Case, history: History) -> list[int]:
    """List the steps whose edits are still there at the end, latest first. Those of the project's
    own files come before those that made new files, and scratch files do not count."""
    made = made_by_the_agent(history)
    new = {*made} - scratch_files(made, history, case.actions)
    return [
        step
        for paths in (changed_by_the_agent(history), new)
        for step in sorted(
            {
                step
                for path in paths
                if history.workspace.role(path) != "test"
                for step in lasting_writers(history, path)
            },
            reverse=True,
        )
    ]
