"""An environment, an importer and a proposer, written from docs/guides/extending.md."""

from typing import Literal

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case
from spanmend.environments.protocol import Fidelity, OpenableSpec, Verdict


class TallySpec(OpenableSpec):
    """Each step adds a number, and the sum must be the goal."""

    kind: Literal["tally"] = "tally"
    goal: int

    action_kinds = frozenset({"command"})

    def open(self, case, options):
        return Tally(self.goal)


class Tally:
    fidelity, can_judge, warnings = Fidelity({}), True, ()

    def __init__(self, goal):
        self.goal, self.ran_on = goal, {}

    def reference(self):
        return ()

    def instructions(self):
        return "Each action is a number to add."

    def beyond_repair(self):
        return None

    def start(self, *, confirming=False):
        return Sum(self.goal, 0)

    def close(self):
        pass


class Sum:
    """It is its own snapshot."""

    size = 8

    def __init__(self, goal, total):
        self.goal, self.total = goal, total

    def step(self, action, *, apart=False):
        self.total += int(action.text)
        return Observation(exit_code=0, output=str(self.total))

    def judge(self):
        return Verdict(passed=self.total == self.goal)

    def differences(self):
        return None

    def state_key(self):
        return str(self.total)

    def snapshot(self):
        return Sum(self.goal, self.total)

    fork = snapshot

    def close(self):
        pass


class TallyLog:
    def recognises(self, document):
        return isinstance(document, dict) and "tally" in document

    def cases(self, log):
        steps = [{"action": str(number), "exit_code": 0} for number in log.document["tally"]]
        yield Case(id=log.name, environment=TallySpec(goal=log.document["goal"]), steps=steps)


class Retry:
    """Offers the span's own steps, twice over."""

    finite, saw_reference, space = True, False, "the span's steps, run twice"

    def __init__(self, material):
        self.actions = material.case.actions

    def propose(self, span):
        return [span.split(self.actions)[1] * 2]
