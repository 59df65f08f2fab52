"""A tiny environment for testing the search alone: arithmetic on one number."""

from collections import Counter

from spanmend.cases.actions import Command, Observation
from spanmend.environments.protocol import Fidelity, Verdict
from spanmend.errors import EnvironmentFailure, OutOfBudget
from spanmend.execution.replayer import Replayer
from spanmend.execution.runner import AttemptRunner
from spanmend.execution.snapshots import ROOM
from spanmend.proposers.finite import Delete, ReferenceSlices
from spanmend.proposers.protocol import Material
from spanmend.search.candidates import Candidates
from spanmend.search.conclusion import conclude, find_repair
from spanmend.search.spans import search_spans
from spanmend.settings.methods import SearchSettings

OPERATIONS = {
    "inc": lambda n: (n + 1) % 11,
    "double": lambda n: n * 2 % 11,
    "square": lambda n: n * n % 11,
    "reset": lambda n: 0,
    "look": lambda n: n,
}


class Arithmetic:
    fidelity = Fidelity({})
    can_judge = True

    def __init__(self, goal, *, keyless=(), unforkable=(), unjudgeable=(), forks_gain=None):
        self.goal, self.keyless, self.unforkable = goal, keyless, unforkable
        self.unjudgeable, self.forks_gain = unjudgeable, forks_gain or {}
        self.ran = Counter()
        self.held, self.most_held = set(), 0

    def start(self, *, confirming=False):
        return Number(self, 0)


class Number:
    """Both a live environment and a snapshot."""

    size = 1

    def __init__(self, world, value):
        self.world, self.value = world, value

    def step(self, action, *, apart=False):
        self.world.ran[self.value, action.text] += 1
        self.value = OPERATIONS[action.text](self.value)
        return Observation(exit_code=0, output=str(self.value) if action.text == "look" else "")

    def judge(self):
        self.world.ran[self.value, "check"] += 1
        if self.value in self.world.unjudgeable:
            raise EnvironmentFailure("the sandbox broke")
        return Verdict(passed=self.value == self.world.goal)

    def differences(self):
        return None

    def state_key(self):
        return None if self.value in self.world.keyless else str(self.value)

    def snapshot(self):
        if self.value in self.world.unforkable:
            return None
        self.world.most_held = max(self.world.most_held, len(self.world.held))
        self.world.ran[self.value, "snapshot"] += 1
        self.world.held.add(snapshot := Number(self.world, self.value))
        return snapshot

    def fork(self):
        assert self in self.world.held
        return Number(self.world, self.value + self.world.forks_gain.get(self.value, 0))

    def close(self):
        self.world.held.discard(self)


class Search:
    """An audited runner and its candidates, for the search that every flow and study uses."""

    def __init__(self, world, steps, reference, *, snapshots=True, cap=None, room=ROOM, **limits):
        actions, reference = (tuple(Command(text=t) for t in texts) for texts in (steps, reference))
        material = Material(None, reference, (), 5)
        proposers = {"delete": Delete(material), "reference": ReferenceSlices(material)}
        self.limits = SearchSettings(**limits).limits()
        self.candidates, self.cap = Candidates(actions, proposers), cap
        replayer = Replayer(world, snapshots=snapshots, snapshot_room=room)
        played = replayer.replay(actions)
        self.runner = AttemptRunner(replayer, actions, played, self.limits.suffix, self.charge)
        self.runner.audit()

    def charge(self):
        if self.runner.attempts == self.cap:
            raise OutOfBudget("the cap")

    def search(self):
        """The winners, which are not confirmed."""
        searched = search_spans(self.runner, self.candidates, self.limits.lengths)
        self.summary = conclude(searched, self.runner, self.candidates, self.limits).summary
        return searched.winners

    def conclude(self):
        found = find_repair(self.runner, self.candidates, self.limits)
        self.summary = found.summary
        return found.repair
