"""Both sides of a new tau2 dialogue. The user's prompt and stop rule are tau2's simulator's."""

import json
from typing import Any

from spanmend.cases.actions import Speaker, Utterance
from spanmend.environments.dialogue import DialogueLine
from spanmend.environments.tau2 import library
from spanmend.environments.tau2.spec import Tau2Spec


def ends(said: Utterance, *, solo: bool) -> bool:
    if (said.speaker == "user") == solo:
        return False
    return bool(library.UserSimulator.is_stop(library.UserMessage(role="user", content=said.text)))


def tools_of(toolkit: Any) -> list[Any]:
    return list(toolkit.get_tools().values()) if toolkit else []


class Tau2Dialogue:
    farewell = library.STOP

    def __init__(self, spec: Tau2Spec, task: Any, env: Any) -> None:
        self.recorded = spec.dialogue
        self.greeting = "" if spec.solo else library.DEFAULT_FIRST_AGENT_MESSAGE.content
        self._solo = spec.solo
        own, users = tools_of(env.tools), tools_of(env.user_tools)
        self._tools = {"assistant": own + users * spec.solo, "user": users}
        self._policy = env.get_policy() + f"\n\nThe ticket:\n{task.ticket}" * spec.solo
        # It is given no model to call: the request goes through ours, which records and caps it.
        self._user = library.UserSimulator(
            llm="none", instructions=str(task.user_scenario), tools=users or None
        )

    def view(self, speaker: Speaker, heard: list[DialogueLine]) -> tuple[str, list[DialogueLine]]:
        if speaker == "assistant":
            return self._policy, heard
        state = self._user.get_init_state(
            [
                library.UserMessage(role="user", content=line.text)
                if line.own
                else library.AssistantMessage(role="assistant", content=line.text)
                for line in heard
            ]
        )
        flipped = [
            DialogueLine(each.role == "assistant", each.content) for each in state.flip_roles()
        ]
        return state.system_messages[0].content, flipped

    def tools(self, speaker: Speaker) -> list[str]:
        return [json.dumps(tool.openai_schema["function"]) for tool in self._tools[speaker]]

    def ends(self, said: Utterance) -> bool:
        return ends(said, solo=self._solo)
