"""The fast path for a pure world, behind the Runner protocol.

It gives what the AttemptRunner would with the proposers `delete` and `reference`, some hundred
times sooner, since equal states are plain to see. A replay or a confirmation takes no shortcut.
"""

from collections.abc import Sequence

from spanmend.cases.actions import Action, Actions, ToolCall
from spanmend.cases.case import Case
from spanmend.environments.controlled.world import ControlledSpec, Effect, State
from spanmend.environments.protocol import Verdict
from spanmend.execution.protocol import AttemptOutcome
from spanmend.execution.replacement import Replacements, SpanReplacement, combine
from spanmend.execution.runner import AttemptRunner
from spanmend.execution.timeline import Timeline
from spanmend.proposers.finite import Delete, ReferenceSlices
from spanmend.proposers.protocol import Material, Span
from spanmend.records.search import Purpose
from spanmend.search.candidates import Candidates
from spanmend.settings.methods import DEFAULT_PROPOSERS, SearchSettings

_PASSED, _FAILED = AttemptOutcome("search", True), AttemptOutcome("search", False)


def has_a_fast_path(case: Case, search: SearchSettings) -> bool:
    is_plain = {*(search.proposer or DEFAULT_PROPOSERS)} == {*DEFAULT_PROPOSERS}
    return is_plain and search.suffix == "keep" and isinstance(case.environment, ControlledSpec)


class WorldRunner:
    has_snapshots = True
    audited = 0
    doubts: tuple[str, ...] = ()
    outcomes: tuple[AttemptOutcome, ...] = ()

    def __init__(self, case: Case, straight: AttemptRunner) -> None:
        """`straight` replays and confirms, through the ordinary environment."""
        assert isinstance(case.environment, ControlledSpec)
        self.actions, self.replay, self.confirm = case.actions, straight.replay, straight.confirm
        self.attempts = 0
        self.steps_executed = len(self.actions)
        self._world, self._reference = case.environment.world(), case.reference
        # By identity: the case keeps its actions alive, and hashing them would cost more than all.
        self._effects = {id(each): self._prepare(each) for each in self.actions + case.reference}
        self._steps = [self._effects[id(each)] for each in self.actions]
        self._before: list[State] = [self._world.start]
        for step in self._steps:
            self._before.append(step(self._before[-1])[0])
        self._reached: dict[int, dict[int, tuple[Actions, State]]] = {}
        self._kept: tuple[Replacements, int, State] = (), 0, None
        self._verdicts: list[dict[State, AttemptOutcome]] = [{} for _ in self._before]

    def timeline(self) -> Timeline:
        faults = enumerate(map(self._world.fault, self._before))
        return Timeline({n: Verdict(passed=not fault, reason=fault) for n, fault in faults}, {})

    def attempt(self, replacements: Replacements, purpose: Purpose = "search") -> AttemptOutcome:
        self.attempts += 1
        span, actions = replacements[-1].span, replacements[-1].actions
        if len(replacements) > 1:
            state = self._after(actions, self._before_the_last(replacements))
        elif known := self._reached.get(span.start, {}).get(id(actions)):
            state = known[1]
        else:
            state = self._after(actions, self._before[span.start - 1])
        done = span.start - 1 + span.length
        if (outcome := self._verdicts[done].get(state)) is None:
            end = state
            self.steps_executed += len(self._steps) - done
            for step in self._steps[done:]:
                end = step(end)[0]
            outcome = self._verdicts[done][state] = _FAILED if self._world.fault(end) else _PASSED
        return outcome

    def failures_hold(self) -> bool:
        """There is nothing to audit, since a key here is the state itself."""
        return True

    def distinct_slices(self, start: int) -> list[Actions]:
        """For each state that a slice of the reference reaches from there, give the first one."""
        if start not in self._reached:
            effects = [self._effects[id(each)] for each in self._reference]
            before = self._before[start - 1]
            reached: dict[State, Actions] = {before: ()}
            states = [before] * len(effects)
            self.steps_executed += len(effects) * (len(effects) + 1) // 2
            for length in range(1, len(effects) + 1):
                later = zip(effects[length - 1 :], states, strict=False)
                states = [effect(state)[0] for effect, state in later]
                for first, state in enumerate(states):
                    if state not in reached:
                        reached[state] = self._reference[first : first + length]
            self._reached[start] = {id(each): (each, state) for state, each in reached.items()}
        return [actions for actions, _ in self._reached[start].values()]

    def _after(self, actions: Actions, state: State) -> State:
        self.steps_executed += len(actions)
        for action in actions:
            state = self._effects[id(action)](state)[0]
        return state

    def _before_the_last(self, replacements: Replacements) -> State:
        """Attempts in a row mostly differ in their last replacement alone, so this is kept."""
        earlier, start = replacements[:-1], replacements[-1].span.start
        if self._kept[:2] != (earlier, start):
            nothing = SpanReplacement(Span(start, 0), (), "")
            change = combine((*earlier, nothing), self.actions)
            state = self._after(change.actions, self._before[change.span.start - 1])
            self._kept = earlier, start, state
        return self._kept[2]

    def _prepare(self, action: Action) -> Effect:
        assert isinstance(action, ToolCall)
        return self._world.prepare(action)


class WorldCandidates(Candidates):
    """These candidates leave out each replacement that must end as an earlier one does."""

    def __init__(self, case: Case, runner: WorldRunner) -> None:
        material = Material(case, case.reference, (), len(case.reference))
        proposers = {"delete": Delete(material), "reference": ReferenceSlices(material)}
        super().__init__(runner.actions, proposers)
        self._runner = runner

    def at(self, span: Span) -> Sequence[SpanReplacement]:
        return [
            SpanReplacement(span, actions, "reference" if actions else "delete")
            for actions in self._runner.distinct_slices(span.start)
        ]
