"""A small agent: ask for a command, run it, show what it printed, until the model stops."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from spanmend.cases.actions import Action, Observation
from spanmend.errors import OutOfBudget
from spanmend.fixing.notation import Bash, Notation, Unusable, last_block
from spanmend.fixing.prompts import Templates, clip_output
from spanmend.models.exchange import Ask, Asking, Message, Reply, Request, reply_to
from spanmend.models.failures import BadRequest
from spanmend.records.fixing import AgentEnding
from spanmend.text import fenced

# The prompt asks for DONE or GIVE UP, and models paraphrase. Anything less plain is asked again.
_DONE = re.compile(
    r"\A\W*(?i:(all )?done)\s*([.!,:*-]|$)|^\W*DONE\W*$|\bDONE\W*\Z"
    r"|\A(?i:((the )?(task|goal) (is |has been )?(now )?|I('m| am|'ve| have) )?"
    r"(done|finished|completed?)( the task)?( successfully)?)\W*\Z",
    re.MULTILINE,
)
_GIVES_UP = re.compile(r"\bgiv(e|ing) up\b", re.IGNORECASE)
MOST_UNUSABLE_IN_A_ROW = 3


@dataclass(frozen=True)
class Agent:
    templates: Templates
    blank: Request
    ask: Ask
    step: Callable[[Action], Observation]
    notation: Notation = field(default_factory=Bash)
    is_over: Callable[[], bool] = lambda: False
    stops_at: type[BadRequest] = BadRequest
    """After a step, such a refusal ends the work: its history may have outgrown the model."""

    def work(
        self,
        goal: str,
        instructions: str,
        most_steps: int,
        earlier: Sequence[tuple[Action, Observation]] = (),
    ) -> AgentEnding:
        """Work on the goal. The agent is shown the `earlier` steps as its own, and goes on."""
        messages = self._opening(goal, instructions, earlier)
        steps = unusable = turn = 0
        while unusable < MOST_UNUSABLE_IN_A_ROW:
            if self.is_over():
                return AgentEnding(claimed=False, stopped="the episode was over")
            try:
                request = self.blank.model_copy(update={"messages": tuple(messages)})
                turn += 1
                reply = reply_to(self.ask, Asking(f"turn {turn}", request, attempt=turn))
            except OutOfBudget as cap:
                return AgentEnding(claimed=False, stopped=f"it reached {cap}")
            except self.stops_at as refused:
                if not steps:
                    raise
                return AgentEnding(claimed=False, stopped=f"its request was refused ({refused})")
            if ending := ending_in(reply):
                return ending
            shown: list[dict[str, Any]] = []
            try:
                actions, unusable = self.notation.read(last_block(reply), most=None), 0
            except Unusable as problem:
                actions, unusable, shown = (), unusable + 1, [{"problem": str(problem)}]
            for action in actions:
                if (steps := steps + 1) > most_steps:
                    return AgentEnding(claimed=False, stopped=f"it reached {most_steps} steps")
                shown.append(_describe(self.step(action)))
            messages += self._turn(reply.text, shown)
        return AgentEnding(claimed=False, stopped=f"{unusable} replies in a row were unusable")

    def _opening(
        self, goal: str, instructions: str, earlier: Sequence[tuple[Action, Observation]]
    ) -> list[Message]:
        system = self._render("agent.jinja", {"instructions": instructions})
        messages = [Message(role="system", content=system), Message(role="user", content=goal)]
        for action, seen in earlier:
            written = fenced(self.notation.write(action), self.notation.language)
            messages += self._turn(written, [_describe(seen)])
        return messages

    def _turn(self, wrote: str, shown: list[dict[str, Any]]) -> list[Message]:
        answer = "\n".join(self._render("observation.jinja", each) for each in shown)
        return [Message(role="assistant", content=wrote), Message(role="user", content=answer)]

    def _render(self, name: str, variables: dict[str, Any]) -> str:
        return self.templates.render_one(name, {**variables, "language": self.notation.language})


def ending_in(reply: Reply) -> AgentEnding | None:
    text = re.sub(r"\A```\w*\s*(DONE|GIVE UP)\s*```\Z", r"\1", reply.text.strip())
    if reply.finish_reason == "length":
        return None
    if "```" in text:  # a block after a lone DONE is a closing remark, and must not run
        text = "DONE" if re.match(r"\W*DONE\W*\n", text) else ""
    if _GIVES_UP.search(text):
        return AgentEnding(claimed=False, stopped="it gave up")
    if _DONE.search(text) and not re.search(r"(?i:not|n't)\W+DONE", text):
        return AgentEnding(claimed=True, stopped="it said it was done")
    return None


def _describe(seen: Observation) -> dict[str, Any]:
    return {
        "problem": "",
        "exit_code": seen.exit_code,
        "timed_out": seen.timed_out,
        "output": clip_output(seen.output),
    }
