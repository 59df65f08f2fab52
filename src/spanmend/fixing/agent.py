"""A small agent: ask for a command, run it, show what it printed, until the model stops."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spanmend.base import Model
from spanmend.cases.actions import Action, Observation
from spanmend.fixing.notation import Bash, Unusable, last_block
from spanmend.fixing.prompts import Templates, clip_output
from spanmend.models.exchange import Message, Reply, Request
from spanmend.search.spans import OutOfBudget

# The prompt asks for DONE or GIVE UP, and models paraphrase. A doubtful reply claims nothing.
_GIVES_UP = re.compile(r"\b(give up|giving up|cannot|unable|impossible|not)\b|n't\b", re.IGNORECASE)
_CLAIMS = re.compile(r"\b(done|finished|completed?|success\w*|solved|fixed)\b", re.IGNORECASE)
_MOST_UNUSABLE_IN_A_ROW = 3


class AgentEnding(Model):
    claimed: bool
    """Whether the agent said that it had succeeded."""
    stopped: str


@dataclass(frozen=True)
class Agent:
    templates: Templates
    blank: Request
    ask: Callable[[Request, int], Reply]
    step: Callable[[Action], Observation]

    def work(self, goal: str, instructions: str, most_steps: int) -> AgentEnding:
        system = self.templates.render_one("agent.jinja", {"instructions": instructions})
        messages = [Message(role="system", content=system), Message(role="user", content=goal)]
        steps = unusable = 0
        while unusable < _MOST_UNUSABLE_IN_A_ROW:
            try:
                request = self.blank.model_copy(update={"messages": tuple(messages)})
                reply = self.ask(request, len(messages) // 2)
            except OutOfBudget as cap:
                return AgentEnding(claimed=False, stopped=f"it reached {cap}")
            if ending := _ending_in(reply):
                return ending
            try:
                (action,) = Bash().read(last_block(reply), most=None)
            except Unusable as problem:
                unusable, shown = unusable + 1, {"problem": str(problem)}
            else:
                if (steps := steps + 1) > most_steps:
                    return AgentEnding(claimed=False, stopped=f"it reached {most_steps} steps")
                unusable, shown = 0, _describe(self.step(action))
            answer = self.templates.render_one("observation.jinja", shown)
            messages.append(Message(role="assistant", content=reply.text))
            messages.append(Message(role="user", content=answer))
        return AgentEnding(claimed=False, stopped=f"{unusable} replies in a row were unusable")


def _ending_in(reply: Reply) -> AgentEnding | None:
    text = re.sub(r"\A```\w*\s*(DONE|GIVE UP)\s*```\Z", r"\1", reply.text.strip())
    if "```" in text or reply.finish_reason == "length":
        return None
    if not re.search(r"^\W*DONE\b", text, re.MULTILINE) and _GIVES_UP.search(text):
        return AgentEnding(claimed=False, stopped="it gave up")
    return (
        AgentEnding(claimed=True, stopped="it said it was done") if _CLAIMS.search(text) else None
    )


def _describe(seen: Observation) -> dict[str, Any]:
    return {
        "problem": "",
        "exit_code": seen.exit_code,
        "timed_out": seen.timed_out,
        "output": clip_output(seen.output),
    }
