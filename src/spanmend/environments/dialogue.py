"""What an environment offers if a user takes part in it, and a new suffix needs new dialogue."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from spanmend.cases.actions import Speaker, Turn, Utterance


class DialogueLine(NamedTuple):
    """As one of the two speakers has it."""

    own: bool
    text: str


class Dialogue(Protocol):
    @property
    def recorded(self) -> Sequence[Turn]: ...

    @property
    def greeting(self) -> str:
        """The agent's first words. Empty if it works alone."""

    @property
    def farewell(self) -> str:
        """With which an agent that works alone ends the run."""

    def view(self, speaker: Speaker, heard: list[DialogueLine]) -> tuple[str, list[DialogueLine]]:
        """Its instructions, and the dialogue as it is shown."""

    def tools(self, speaker: Speaker) -> list[str]:
        """Each as a JSON schema."""

    def ends(self, said: Utterance) -> bool: ...


@runtime_checkable
class Conversing(Protocol):
    """An Environment may be this too. It then takes actions of the kind `utterance`."""

    def dialogue(self) -> Dialogue: ...
