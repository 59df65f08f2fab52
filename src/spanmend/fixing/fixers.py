"""Who proposes in the fix loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from spanmend.cases.actions import Actions
from spanmend.fixing.notation import last_block
from spanmend.fixing.prompts import Prompter
from spanmend.models.exchange import Ask, Asking, Request, reply_to
from spanmend.proposers.protocol import Span
from spanmend.records.trail import Tried

MOST_COMMANDS = 5


@dataclass(frozen=True)
class ModelFixer:
    prompter: Prompter
    blank: Request
    """The model and its sampling settings, with no messages."""
    ask: Ask
    name: Literal["model"] = "model"

    def propose(self, span: Span, trail: Sequence[Tried], number: int) -> Actions:
        most = max(MOST_COMMANDS, span.length)
        # One seed for all would make the attempts without feedback copies of the first.
        seed = None if self.blank.seed is None else self.blank.seed + len(trail)
        messages = self.prompter.messages(span, most, trail)
        request = self.blank.model_copy(update={"messages": messages, "seed": seed})
        key = f"fix {span.start}+{span.length} try {len(trail) + 1}"
        reply = reply_to(self.ask, Asking(key, request, attempt=number))
        return self.prompter.notation.read(last_block(reply), most)


@dataclass(frozen=True)
class UserFixer:
    replacement: Actions
    name: Literal["user"] = "user"

    def propose(self, span: Span, trail: Sequence[Tried], number: int) -> Actions:
        return self.replacement
