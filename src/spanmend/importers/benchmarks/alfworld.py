"""ALFWorld episodes as ETO's `eval_agent` and its forks save them. Reading them needs no ALFWorld.

ALFWorld itself writes no log, and most harnesses do not name the game in theirs.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import Field

from spanmend.cases.actions import Command
from spanmend.cases.case import Case
from spanmend.environments.alfworld.spec import AlfworldSpec
from spanmend.errors import InputError
from spanmend.importers.protocol import Log, Part
from spanmend.importers.recording import Recording, whole_text

_ACTION = re.compile(r"Action:(.*)", re.DOTALL)
_OPENING = "You are in the middle of a room."
_NOT_PARSED = "Error Input."


class _Turn(Part):
    speaker: Literal["human", "gpt"] = Field(alias="from")
    value: str


class _Meta(Part):
    steps: int = Field(ge=0)
    reward: float | None = None
    """Whether the game was won. `success` is also set when TextWorld's step limit ends it."""
    error: str
    """The harness keeps the game's path here."""


class _Episode(Part):
    meta: _Meta
    conversations: list[_Turn]


class AlfworldLog:
    def recognises(self, document: Any) -> bool:
        meta = document.get("meta") if isinstance(document, dict) else None
        game = meta.get("error") if isinstance(meta, dict) else None
        return isinstance(game, str) and game.endswith(".tw-pddl")

    def cases(self, log: Log) -> Iterator[Case]:
        episode = _Episode.model_validate(log.document)
        game = _within_the_data(episode.meta.error)
        prompt, turns = _own_turns(episode)
        recording = Recording(may_be_empty=True)
        for said, answer in zip_longest(turns[::2], turns[1::2]):
            _record(recording, said, answer)
        yield recording.case(
            id="-".join(game.parts[-3:-1]),
            task=prompt[max(0, prompt.rfind(_OPENING)) :],
            environment=AlfworldSpec(game=str(game)),
            task_id=str(game),
            outcome="passed" if episode.meta.reward == 1 else "failed",
        )


def _within_the_data(path: str) -> PurePosixPath:
    """The games lie at json_2.1.1/SPLIT/TASK/TRIAL/game.tw-pddl, wherever the data was kept."""
    parts = PurePosixPath(path).parts[-5:]
    if len(parts) < 5 or not parts[0].startswith("json_"):
        raise InputError("meta.error: should end in json_2.1.1/SPLIT/TASK/TRIAL/game.tw-pddl")
    return PurePosixPath(*parts)


def _own_turns(episode: _Episode) -> tuple[str, list[_Turn]]:
    """The prompt that sets the task, and what follows. Worked examples may come before it."""
    turns, steps = episode.conversations, episode.meta.steps
    for index, turn in enumerate(turns):
        if turn.speaker != (expected := ("human", "gpt")[index % 2]):
            raise InputError(f"conversations[{index + 1}].from: should be {expected}")
    prompt = 2 * (len(turns) // 2 - steps)
    if not 0 <= prompt < len(turns):
        raise InputError(f"conversations: it should hold a task and {steps} steps (meta.steps)")
    return turns[prompt].value, turns[prompt + 1 :]


def _record(recording: Recording, said: _Turn, answer: _Turn | None) -> None:
    output = answer.value.removeprefix("Observation:").strip() if answer else None
    action = _ACTION.search(said.value)
    if not action or (output or "").startswith(_NOT_PARSED):
        recording.leave_out("reply", "did not run")
    else:
        # Neither a NUL nor half a character is part of any command that the game takes.
        text = whole_text(action[1].strip().replace("\0", "?"))
        recording.ran(Command(text=text), output=output)
