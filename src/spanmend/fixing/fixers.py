"""Who proposes in the fix loop."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from spanmend.cases.actions import Actions
from spanmend.fixing.notation import Unusable, identity, last_block
from spanmend.fixing.prompts import Prompter
from spanmend.models.exchange import Ask, Asking, Request, reply_to
from spanmend.proposers.protocol import Span
from spanmend.records.trail import Tried

MOST_COMMANDS = 5
_SEEDS_APART = 1000


@dataclass(frozen=True)
class ModelFixer:
    prompter: Prompter
    blank: Request
    """The model and its sampling settings, with no messages."""
    ask: Ask
    ask_again: int
    """How often an attempt asks again after a repeat. With 0, a repeat runs like any reply."""
    name: Literal["model"] = "model"

    def propose(self, span: Span, trail: Sequence[Tried], number: int) -> Actions:
        recorded = span.split(self.prompter.case.actions)[1]
        judged = (each.replacement for each in trail if each.ended != "unjudged")
        tried = {*map(identity, (recorded, *judged))} if self.ask_again else set()
        for repeats in range(self.ask_again + 1):
            if identity(actions := self._ask(span, trail, repeats, number)) not in tried:
                return actions
        raise Unusable(f"{self.ask_again + 1} replies only repeated what had been tried")

    def _ask(self, span: Span, trail: Sequence[Tried], repeats: int, number: int) -> Actions:
        most = max(MOST_COMMANDS, span.length)
        # With one seed for all, requests that have the same prompt would get the same reply.
        offset = len(trail) + _SEEDS_APART * repeats
        seed = None if self.blank.seed is None else self.blank.seed + offset
        messages = self.prompter.messages(span, most, trail, repeats)
        request = self.blank.model_copy(update={"messages": messages, "seed": seed})
        again = f" again {repeats}" if repeats else ""
        key = f"fix {span.start}+{span.length} try {len(trail) + 1}{again}"
        reply = reply_to(self.ask, Asking(key, request, attempt=number))
        return self.prompter.notation.read(last_block(reply), most)


def spans_asked_in(keys: Iterable[str]) -> list[Span]:
    """Read the spans from the keys of a case's decisions."""
    found = (re.match(r"fix (\d+)\+(\d+) try", key) for key in keys)
    return [Span(int(each[1]), int(each[2])) for each in found if each]


@dataclass(frozen=True)
class UserFixer:
    replacement: Actions
    name: Literal["user"] = "user"

    def propose(self, span: Span, trail: Sequence[Tried], number: int) -> Actions:
        return self.replacement
