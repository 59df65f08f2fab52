"""The replacements that a search tries for each span."""

from collections.abc import Iterable, Mapping, Sequence

from spanmend import plugins
from spanmend.cases.actions import Actions, keys_of
from spanmend.execution.replacement import SpanReplacement
from spanmend.proposers.protocol import Material, Proposer, Span


class Candidates:
    """The candidates for one recorded run are all that its proposers offer."""

    def __init__(self, actions: Actions, proposers: Mapping[str, Proposer]) -> None:
        self.actions, self.proposers = actions, proposers

    def at(self, span: Span) -> Sequence[SpanReplacement]:
        """List them shortest first, then in the proposers' order. None is listed twice, and none
        leaves the span as it is."""
        offers: dict[tuple[str, ...], SpanReplacement] = {}
        for name, proposer in self.proposers.items():
            for actions in proposer.propose(span):
                offers.setdefault(keys_of(actions), SpanReplacement(span, actions, name))
        offers.pop(keys_of(span.split(self.actions)[1]), None)
        return sorted(offers.values(), key=lambda candidate: len(candidate.actions))

    def offered(self, span: Span) -> list[Actions]:
        """List all but the empty replacement, also those that a subclass leaves out of `at`."""
        return [each.actions for each in Candidates.at(self, span) if each.actions]

    def adding(self, name: str, proposer: Proposer) -> "Candidates":
        return Candidates(self.actions, {**self.proposers, name: proposer})


def load_candidates(names: Iterable[str], material: Material) -> Candidates:
    """Make the installed proposers of these names, for one case."""
    proposers = {name: plugins.load("proposer", name)(material) for name in names}
    return Candidates(material.case.actions, proposers)
