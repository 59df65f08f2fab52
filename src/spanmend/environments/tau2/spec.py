"""The `environment` of a tau2 case. Reading it needs no tau2."""

from typing import Literal, Self

from pydantic import JsonValue

from spanmend.cases.actions import Turn
from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment, Fidelity, OpenableSpec
from spanmend.environments.tau2.normalisers import NORMALISERS
from spanmend.errors import require_extra
from spanmend.sandboxes.protocol import SandboxOptions

# tau2's tools run in this process. These domains' tools touch only their databases.
Tau2Domain = Literal["airline", "retail", "telecom", "telecom-workflow"]


class Tau2Spec(OpenableSpec):
    kind: Literal["tau2"] = "tau2"
    domain: Tau2Domain
    solo: bool = False
    task: dict[str, JsonValue]
    """As the results file has it: the tasks in tau2's packages have changed over time."""
    said: tuple[str, ...] = ()
    """The agent's side alone, for a case that has no `dialogue`."""
    dialogue: tuple[Turn, ...] = ()
    """It stays fixed, whatever happens to the tool calls, unless the suffix is regenerated."""
    termination: str = "agent_stop"

    action_kinds = frozenset({"tool_call", "utterance"})
    in_memory = True
    is_a_chat = True
    fidelity = Fidelity(NORMALISERS, exact=True)

    @property
    def own_check(self) -> str:
        return f"tau2's own evaluator, for task {self.own_task_id} of {self.domain}"

    @property
    def turns(self) -> tuple[Turn, ...]:
        return self.dialogue

    def with_turns(self, turns: tuple[Turn, ...]) -> Self:
        return self.model_copy(update={"dialogue": turns})

    def task_as_told(self, task: str | None) -> str | None:
        """The agent had the ticket if it worked alone, and otherwise only what the user said."""
        if self.solo:
            return str(self.task.get("ticket") or "") or None
        return "\n".join(turn.text for turn in self.dialogue if turn.speaker == "user") or None

    @property
    def own_task_id(self) -> str | None:
        return None if (id := self.task.get("id")) is None else str(id)

    def start_state(self) -> JsonValue:
        return [self.domain, self.solo, self.task.get("id"), self.task.get("initial_state")]

    def open(self, case: Case, options: SandboxOptions) -> Environment:
        from spanmend.environments.tau2.environment import Tau2Environment  # takes seconds

        return Tau2Environment(case, self)

    @classmethod
    def require(cls, options: SandboxOptions) -> None:
        require_extra("tau2", "tau2 cases need", "tau2")
