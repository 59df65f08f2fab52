"""ALFWorld's two grammars. A game answers the other one's way to place with "Nothing happens."."""

import re
from dataclasses import dataclass

from spanmend.cases.actions import Action
from spanmend.cases.case import Case


@dataclass(frozen=True)
class Grammar:
    name: str
    template: str
    """Of the command that places an object, as a game file has it."""
    telltale: str
    """Matches the start of outputs that only this grammar gives."""

    def placing(self, thing: str, receptacle: str) -> str:
        return self.template.format(o=thing, r=receptacle)

    def places(self, action: Action) -> bool:
        return bool(re.fullmatch(self.placing(r"\w+ \d+", r"\w+ \d+"), str(action).strip()))

    def shows_in(self, case: Case) -> bool:
        return any(re.match(self.telltale, step.output or "") for step in case.steps)

    @property
    def other(self) -> "Grammar":
        return PUT if self is MOVE else MOVE

    def __str__(self) -> str:
        return f"`{self.placing('X', 'Y')}`"


MOVE = Grammar("move", "move {o} to {r}", r"You arrive at (?!loc )|You move the ")
PUT = Grammar("put", "put {o} in/on {r}", r"You arrive at loc |You put the ")


def grammar_of(rules: str) -> Grammar | None:
    found = re.search(r'action\s+PutObject\s*\{\s*template\s*::\s*"([^"]*)"', rules)
    return next((each for each in (MOVE, PUT) if found and found[1] == each.template), None)


def mismatch(case: Case, grammar: Grammar) -> str | None:
    """Why the case may have been recorded on a game in the other grammar than this one.

    An agent that used the wrong grammar, and was told that nothing happens, is no mismatch.
    """
    other = grammar.other
    mend = f"this game takes {grammar}. Point ALFWORLD_DATA at the games that it ran on"
    if other.shows_in(case):
        return f"the run was recorded on a game that takes {other}, and {mend}"
    if not grammar.shows_in(case):
        for number, step in enumerate(case.steps, 1):
            if step.output is None and other.places(step.action):
                return f"step {number} is written {other} and has no recorded output, and {mend}"
    return None


def instructions(grammar: Grammar) -> str:
    return f"""\
This is a text game in a household. An action is one command, in one of these forms:

go to RECEPTACLE
open RECEPTACLE
close RECEPTACLE
take OBJECT from RECEPTACLE
{grammar.placing("OBJECT", "RECEPTACLE")}
clean OBJECT with RECEPTACLE (a sinkbasin)
heat OBJECT with RECEPTACLE (a microwave)
cool OBJECT with RECEPTACLE (a fridge)
slice OBJECT with OBJECT (a knife that you hold)
use OBJECT (a lamp)
examine OBJECT
examine RECEPTACLE
inventory
look

Write names in lower case and with their numbers, as in `{grammar.placing("mug 1", "shelf 2")}`.
Go to a receptacle before you use it, and open it if it is closed.
You can hold one object at a time. Hold an object to clean, heat or cool it.
To look at an object under a lamp, hold the object, go to the lamp and use the lamp.
"Nothing happens." means that the command is misspelt or not possible now.
The game ends by itself as soon as the task is done."""
