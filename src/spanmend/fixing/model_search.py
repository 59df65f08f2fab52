"""The proposer `model`: ask about the likeliest spans, then shrink the first repair found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.errors import OutOfBudget
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.runner import AttemptRunner
from spanmend.fixing.notation import notation_for
from spanmend.fixing.suspects import likeliest_spans, suspects
from spanmend.proposers.protocol import Span
from spanmend.search.candidates import Candidates
from spanmend.search.spans import Searched, search_spans
from spanmend.text import count


@dataclass(frozen=True)
class ModelSearch:
    case: Case
    runner: AttemptRunner
    most_spans: int
    pick: Callable[[], list[int]]
    """Asks the model which steps went wrong."""
    fix: Callable[[Span], SpanReplacement | None]
    """Runs the fix loop on a span."""

    def improve(
        self, searched: Searched, candidates: Candidates, lengths: range
    ) -> tuple[Searched, Candidates]:
        """Follow a finite search, and ask only about spans that are shorter than what it found."""
        if searched.winners:
            lengths = range(lengths.start, searched.winners[0].span.length)
        if not lengths or searched.stopped:
            return searched, candidates
        asked, found = 0, None
        try:
            ranked = suspects(self.case, self.runner, self.pick())
            for span in likeliest_spans(ranked, lengths)[: self.most_spans]:
                asked += 1
                if found := self.fix(span):
                    break
        except OutOfBudget as cap:
            searched = replace(searched, stopped=str(cap))
        candidates = candidates.adding("model", _ModelParts(self.case, asked, found))
        if not found:
            return searched, candidates
        # The model's repair stands unless a span as short is found before a cap is reached.
        shrunk = search_spans(self.runner, candidates, range(lengths.start, found.span.length + 1))
        return replace(shrunk, winners=shrunk.winners or (found,)), candidates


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
