"""The policy where a user takes part: one model plays the agent, and the user too."""

from collections.abc import Iterator
from dataclasses import dataclass

from spanmend.cases.actions import Action, Actions, Observation, Speaker, ToolCall, Utterance
from spanmend.environments.dialogue import Dialogue, DialogueLine
from spanmend.errors import OutOfBudget
from spanmend.fixing.agent import MOST_UNUSABLE_IN_A_ROW, ending_in
from spanmend.fixing.notation import ToolCalls, Unusable, last_block
from spanmend.fixing.prompts import Templates
from spanmend.models.exchange import Asking, Message, Reply, Request, reply_to
from spanmend.regeneration.policies import Episode
from spanmend.text import fenced


@dataclass(frozen=True)
class ConversationPolicy:
    """The agent is not shown the case's task, which holds what only the user knows."""

    templates: Templates
    blank: Request
    dialogue: Dialogue
    varies = True

    def go_on(self, episode: Episode) -> str:
        talk = _Talk(self, episode)
        try:
            stopped = talk.run()
        except OutOfBudget as cap:
            stopped = f"it reached {cap}"
        episode.forfeited = not talk.has_ended
        return stopped


class _Talk:
    def __init__(self, policy: ConversationPolicy, episode: Episode) -> None:
        self.has_ended = False
        self._policy, self._dialogue, self._episode = policy, policy.dialogue, episode
        self._turns = self._requests = 0
        self._speaker: Speaker = "assistant"
        self._heard: dict[Speaker, list[DialogueLine]] = {"assistant": [], "user": []}
        said = (action.turn - 1 for action, _ in episode.prefix if isinstance(action, Utterance))
        recorded = self._dialogue.recorded[: min(said, default=None)]
        for steps, done in enumerate(episode.prefix):
            for turn in recorded:
                if turn.after == steps:
                    self._hear(turn.speaker, turn.text)
            self._witness(*done)

    def run(self) -> str:
        if not self._episode.prefix and self._dialogue.greeting:
            self._act(self._utterance(self._dialogue.greeting))
        unusable = 0
        while not self.has_ended:
            if self._episode.steps_left <= 0:
                return f"it reached {self._episode.most_steps} steps"
            if unusable == MOST_UNUSABLE_IN_A_ROW:
                return f"{unusable} replies in a row were unusable"
            reply = self._ask()
            try:
                actions, unusable = self._read(reply), 0
            except Unusable as problem:
                unusable += 1
                self._tell(self._speaker, reply.text, f"Nothing happened: {problem}.")
            else:
                self._act(actions[: self._episode.steps_left])
        return "the dialogue ended"

    def _ask(self) -> Reply:
        self._requests += 1
        speaker, dialogue = self._speaker, self._dialogue
        instructions, lines = dialogue.view(speaker, self._heard[speaker])
        system = self._policy.templates.render_one(
            "conversation.jinja",
            {
                "instructions": instructions,
                "tools": dialogue.tools(speaker),
                "speaker": speaker,
                "solo": not dialogue.greeting,
            },
        )
        messages = (Message(role="system", content=system), *_as_messages(lines))
        request = self._policy.blank.model_copy(update={"messages": messages})
        return reply_to(self._episode.ask, Asking(f"{speaker} {self._requests}", request))

    def _read(self, reply: Reply) -> Actions:
        if "```json" in reply.text and self._dialogue.tools(self._speaker):
            calls = ToolCalls().read(last_block(reply), most=None)
            return tuple(call.model_copy(update={"caller": self._speaker}) for call in calls)
        if not self._dialogue.greeting:
            if not ending_in(reply):
                raise Unusable("the reply has no ```json code block, and is not DONE")
            return self._utterance(self._dialogue.farewell)
        if reply.finish_reason == "length" or not reply.text.strip():
            raise Unusable("the reply was empty or cut off")
        return self._utterance(reply.text.strip())

    def _utterance(self, text: str) -> Actions:
        return (Utterance(turn=self._turns + 1, speaker=self._speaker, text=text),)

    def _act(self, actions: Actions) -> None:
        for action in actions:
            self._witness(action, self._episode.step(action))

    def _witness(self, action: Action, seen: Observation) -> None:
        if isinstance(action, Utterance):
            self._hear(action.speaker, action.text)
            self.has_ended = self._dialogue.ends(action)
        elif isinstance(action, ToolCall):
            self._note(action, seen.output)

    def _hear(self, speaker: Speaker, text: str) -> None:
        self._turns += 1
        self._speaker = "user" if speaker == "assistant" else "assistant"
        self._heard[speaker].append(DialogueLine(own=True, text=text))
        self._heard[self._speaker].append(DialogueLine(own=False, text=text))

    def _note(self, call: ToolCall, output: str) -> None:
        """Only its caller sees a call, and speaks next."""
        self._speaker = call.caller if self._dialogue.greeting else "assistant"
        written = call.model_dump_json(include={"name", "arguments"})
        self._tell(self._speaker, fenced(written, "json"), f"The tool answered:\n{output}")

    def _tell(self, speaker: Speaker, wrote: str, answer: str) -> None:
        self._heard[speaker] += [
            DialogueLine(own=True, text=wrote),
            DialogueLine(own=False, text=answer),
        ]


def _as_messages(lines: list[DialogueLine]) -> Iterator[Message]:
    if not lines or lines[0].own:  # many chat templates insist that the user speaks first
        yield Message(role="user", content="Begin.")
    for line in lines:
        yield Message(role="assistant" if line.own else "user", content=line.text)
