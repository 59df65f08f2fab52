"""What an environment offers if its agent is a chat model that calls tools."""

from typing import Protocol, runtime_checkable

from pydantic import JsonValue

from spanmend.base import Model
from spanmend.environments.protocol import Environment
from spanmend.errors import EnvironmentFailure


class Briefing(Model):
    """All that the agent is given before the conversation begins."""

    system_prompt: str
    tools: tuple[dict[str, JsonValue], ...]
    """Each has a `name`, a `description` and `parameters`."""
    stop_tool: str | None = None
    """An agent that cannot speak calls this to end its run. The log has words in its place."""


@runtime_checkable
class Chatting(Protocol):
    """An Environment is this too if its spec sets `is_a_chat`."""

    def briefing(self) -> Briefing: ...


def briefing_of(environment: Environment) -> Briefing:
    if not isinstance(environment, Chatting):
        raise EnvironmentFailure("the environment does not say what its agent was given")
    return environment.briefing()
