"""A tiny environment for testing the search alone: arithmetic on one number."""

from collections import Counter

from spanmend.cases.actions import Command, Observation
from spanmend.environments.protocol import Fidelity, Verdict
from spanmend.errors import EnvironmentFailure
from spanmend.proposers.finite import Delete, ReferenceSlices
from spanmend.proposers.protocol import Material
from spanmend.search.bench import Bench
from spanmend.search.claims import Limits
from spanmend.search.investigation import Investigation
from spanmend.search.player import Player
from spanmend.search.snapshots import ROOM
from spanmend.search.spans import OutOfBudget
from spanmend.search.steady import Rechecker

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
    """An audited bench and its investigation, ready to search."""

    def __init__(self, world, steps, reference, *, snapshots=True, cap=None, room=ROOM, **limits):
        actions, reference = (tuple(Command(text=t) for t in texts) for texts in (steps, reference))
        material = Material(None, reference, (), 5)
        proposers = {"delete": Delete(material), "reference": ReferenceSlices(material)}
        limits = Limits(**{"min_span_length": 0, "max_span_length": 4, "suffix": "keep"} | limits)
        player = Player(world, on_check=lambda verdict: None)
        replayed = player.play(player.start(), actions)
        self.attempts, self.cap = 0, cap
        self.bench = Bench(
            Rechecker(player, 1, may_fork=True), actions, replayed, limits.suffix, lambda *_: None
        )
        self.bench.audit(snapshots=snapshots, room=room)
        self.investigation = Investigation(self.bench, proposers, limits, self.spend)

    def spend(self):
        if self.attempts == self.cap:
            raise OutOfBudget("the cap")
        self.attempts += 1

    def search(self):
        self.investigation.search()
        self.summary = self.investigation.summary(lambda: self.attempts)
        return self.investigation.winner

    def conclude(self):
        while winner := self.search():
            if self.bench.confirm(winner):
                return self.investigation.repair()
        return None
