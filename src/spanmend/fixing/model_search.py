"""The proposer `model`: ask about the likeliest spans, then shrink the first repair found."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.errors import OutOfBudget
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.runner import AttemptRunner
from spanmend.fixing.loop import Fix
from spanmend.fixing.notation import notation_for
from spanmend.fixing.suspects import likeliest_spans
from spanmend.proposers.protocol import Span
from spanmend.records.trail import Trail, Tried
from spanmend.retries import TryAgain
from spanmend.search.candidates import Candidates
from spanmend.search.spans import Searched, search_spans
from spanmend.text import count


@dataclass(frozen=True)
class ModelSearch:
    case: Case
    runner: AttemptRunner
    most_spans: int
    suspects: Callable[[], list[int]]
    """Ranks the suspect steps, which may cost checks and a request."""
    on_record: Sequence[Span]
    """Spans for which there are replies already. They come first, so that an earlier run is
    repeated as it went, even if the ranking has changed since."""
    fix_loop: Callable[[Span], Fix]
    """Raises TryAgain if its last attempt fails too."""
    trail: Trail
    """A second search finds here what the model said to the first, and does not pay again."""
    attempts_a_span: int

    def improve(
        self, searched: Searched, candidates: Candidates, lengths: range
    ) -> tuple[Searched, Candidates]:
        """Follow a finite search, and ask only about spans that are shorter than what it found."""
        if searched.winners:
            lengths = range(lengths.start, searched.winners[0].span.length)
        if not lengths or searched.stopped:
            return searched, candidates
        earlier = self.trail.read()
        asked, found = {Span(e.start, e.length) for e in earlier}, _repair_among(earlier)
        try:
            for span in () if found else self._likeliest(lengths):
                asked.add(span)
                if len(self.trail.at(span)) < self.attempts_a_span:
                    with suppress(TryAgain):
                        found = self.fix_loop(span).replacement
                        break
        except OutOfBudget as cap:
            searched = replace(searched, stopped=str(cap))
        candidates = candidates.adding("model", _ModelParts(self.case, len(asked), found))
        if not found or found.span.length not in lengths:
            return searched, candidates
        # The model's repair stands unless a span as short is found before a cap is reached.
        shrunk = search_spans(self.runner, candidates, range(lengths.start, found.span.length + 1))
        return replace(shrunk, winners=shrunk.winners or (found,)), candidates

    def _likeliest(self, lengths: range) -> list[Span]:
        spans = likeliest_spans(self.suspects(), len(self.case.steps), lengths)
        known = (each for each in self.on_record if each in spans)
        return list(dict.fromkeys((*known, *spans)))[: self.most_spans]


def _repair_among(trail: list[Tried]) -> SpanReplacement | None:
    for tried in trail:
        if tried.ended == "repaired":
            return SpanReplacement(Span(tried.start, tried.length), tried.replacement, "model")
    return None


@dataclass(frozen=True)
class _ModelParts:
    """A Proposer that offers the parts of the model's repair, for any span. Shrinking that repair
    is then the ordinary span search, and costs no request."""

    case: Case
    asked: int
    found: SpanReplacement | None
    finite = False
    saw_reference = False

    @property
    def space(self) -> str:
        parts = ", and the parts of the one that passed" if self.found else ""
        return f"its replies for {count(self.asked, 'span')}{parts}"

    def propose(self, span: Span) -> Iterable[Actions]:
        return notation_for(self.case).parts(self.found.actions) if self.found else ()
