"""Which spans a model is asked about, likeliest first."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from spanmend.cases.case import Case
from spanmend.execution.runner import AttemptRunner
from spanmend.fixing.failure import has_failed
from spanmend.proposers.protocol import Span


def suspects(case: Case, runner: AttemptRunner, picked: Sequence[int]) -> list[int]:
    """Rank every step: the labelled and the picked ones, the one that broke a success, those that
    failed, and then those that changed the state, latest first: a later write has the last word."""
    numbers = range(1, len(case.steps) + 1)
    passed_after = runner.timeline.passed_after if runner.timeline else ()
    broke = [passed_after[-1] + 1] if passed_after else []
    failed = [
        n for n in numbers if has_failed(case.steps[n - 1], runner.recorded.observations[n - 1])
    ]
    wrote = _steps_that_change_the_state(runner)
    # Many steps fail harmlessly, so only the first goes ahead of the writes.
    named = (*case.labelled_steps, *picked, *broke)
    ranked = (*named, *failed[:1], *wrote[::-1], *failed, *numbers[::-1])
    return list(dict.fromkeys(ranked))


def likeliest_spans(ranked: Sequence[int], lengths: range) -> list[Span]:
    steps = len(ranked)
    longest = min(lengths.stop - 1, steps)

    def spans() -> Iterator[Span]:
        for rank, step in enumerate(ranked):
            yield Span(step, max(1, lengths.start))
            if rank == 0:  # work may be missing, or the fault may be just before the suspect
                yield Span(steps + 1, 0)
                yield Span(max(1, step - longest + 1), longest)
        yield from (Span(step, 0) for step in (*ranked, steps + 1))
        yield from (Span(step, length) for length in range(2, longest + 1) for step in ranked)

    fitting = (s for s in spans() if s.length in lengths and s.start + s.length <= steps + 1)
    return list(dict.fromkeys(fitting))


def _steps_that_change_the_state(runner: AttemptRunner) -> list[int]:
    """Find them by a straight replay, so that the order is the same with and without snapshots."""
    changed = []
    with closing(runner.replayer.start()) as position:
        key = position.live.state_key()
        for number, action in enumerate(runner.actions, 1):
            position.step(action)
            before, key = key, position.live.state_key()
            if key is None or key != before:
                changed.append(number)
    return changed
