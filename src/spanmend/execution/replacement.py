"""A change to a recorded run: other actions in the place of one span, or of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from spanmend.cases.actions import Actions
from spanmend.proposers.protocol import Span
from spanmend.records.search import Certificate, Repair


@dataclass(frozen=True, slots=True)
class SpanReplacement:
    span: Span
    actions: Actions
    proposer: str

    @classmethod
    def of(cls, repair: Repair) -> Self:
        return cls(Span(repair.start, repair.length), repair.replacement, repair.proposer)

    def as_repair(self, certificate: Certificate, tied_starts: Sequence[int] = ()) -> Repair:
        """Build the Repair that a result gets once this replacement is confirmed."""
        return Repair(
            start=self.span.start,
            length=self.span.length,
            replacement=self.actions,
            tied_starts=tuple(tied_starts) or (self.span.start,),
            proposer=self.proposer,
            certificate=certificate,
        )


Replacements = tuple[SpanReplacement, ...]
"""The changes of one attempt: at least one, in the order of their spans, and none overlapping.
Each span is numbered as in the recorded run."""


def combine(replacements: Replacements, recorded: Actions) -> SpanReplacement:
    """Join replacements into one, whose span covers theirs and the steps kept between them."""
    first, last = replacements[0], replacements[-1]
    if len(replacements) == 1:
        return first
    actions = first.actions
    for earlier, later in pairwise(replacements):
        if (end := earlier.span.start + earlier.span.length) > later.span.start:
            raise ValueError(f"{earlier.span} does not end before {later.span}")
        actions += recorded[end - 1 : later.span.start - 1] + later.actions
    span = Span(first.span.start, last.span.start + last.span.length - first.span.start)
    proposers = dict.fromkeys(each.proposer for each in replacements)
    return SpanReplacement(span, actions, "+".join(proposers))
