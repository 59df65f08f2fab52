"""The messages that put a failed run to a model. Adapters depend on them, word for word."""

from collections.abc import Sequence
from typing import Literal

from spanmend.base import Model
from spanmend.cases.actions import Observation
from spanmend.cases.case import Case
from spanmend.tuned.notation import write_run

# Every example pays for these tokens, and a tuned model learns the rest from its examples.
_SYSTEM = "Repair this run."
_FOR_AN_UNTUNED_MODEL = (
    "This run failed its task. Replace as few consecutive steps as you can, so that it passes. "
    "Answer with the line `start S, length L`, then the actions that take the place of the L "
    "steps from step S, one a line, written as in the run and numbered from S. Length 0 inserts "
    "before step S. vN is the id that action N gave back. Write nothing else."
)


class ChatMessage(Model):
    role: Literal["system", "user", "assistant"]
    content: str


Messages = tuple[ChatMessage, ...]


def ask(case: Case, seen: Sequence[Observation], output_chars: int) -> Messages:
    """Neither the reference, nor the check, nor a simulated user's instructions are shown."""
    parts = (case.environment.task_as_told(case.task), write_run(case.actions, seen, output_chars))
    return (
        ChatMessage(role="system", content=_SYSTEM),
        ChatMessage(role="user", content="\n\n".join(filter(None, parts))),
    )


def explained(prompt: Messages, examples: Sequence[Messages]) -> Messages:
    """For a model that has never seen the notation."""
    turns = (turn for each in (*examples, prompt) for turn in each if turn.role != "system")
    return (ChatMessage(role="system", content=_FOR_AN_UNTUNED_MODEL), *turns)
