"""Who goes on from a kept prefix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from spanmend.cases.actions import Action, Observation
from spanmend.environments.protocol import plan_of, standing_of
from spanmend.execution.replayer import CountingLive
from spanmend.fixing.agent import Agent
from spanmend.fixing.notation import Notation
from spanmend.fixing.prompts import Templates
from spanmend.models.exchange import Ask, Request
from spanmend.models.failures import TooLong

Done = tuple[Action, Observation]


@dataclass
class Episode:
    position: CountingLive
    prefix: Sequence[Done]
    most_steps: int
    ask: Ask
    added: list[Done] = field(default_factory=list)
    forfeited: bool = False
    """It ended in a way that the environment counts as a failure, whatever its state."""

    @property
    def steps_left(self) -> int:
        return self.most_steps - len(self.added)

    def step(self, action: Action) -> Observation:
        self.added.append((action, seen := self.position.step(action)))
        return seen

    def is_over(self) -> bool:
        return standing_of(self.position.live).over


class Policy(Protocol):
    @property
    def varies(self) -> bool:
        """Whether it may act otherwise another time, from the same prefix."""

    def go_on(self, episode: Episode) -> str:
        """Returns why it stopped. It never learns the check's verdict."""


class Planner:
    """An oracle: the environment's own planner, which sees what an agent cannot."""

    varies = False

    def go_on(self, episode: Episode) -> str:
        plan = plan_of(episode.position.live)
        for action in plan[: episode.most_steps]:
            episode.step(action)
        if len(plan) > episode.most_steps:
            return f"it reached {episode.most_steps} steps"
        return "its plan was carried out" if plan else "it had no plan"


@dataclass(frozen=True)
class ModelPolicy:
    """The model meets the prefix as its own earlier turns, and is not told that the run failed."""

    templates: Templates
    blank: Request
    notation: Notation
    task: str
    instructions: str
    varies = True

    def go_on(self, episode: Episode) -> str:
        asks = self.templates, self.blank, episode.ask
        agent = Agent(*asks, episode.step, self.notation, episode.is_over, stops_at=TooLong)
        return agent.work(self.task, self.instructions, episode.most_steps, episode.prefix).stopped
