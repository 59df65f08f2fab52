"""A tool-calling environment whose ids and times are shown as they were recorded."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property

from spanmend.base import digest_of
from spanmend.cases.actions import Action, Actions, Observation, ToolCall
from spanmend.cases.case import Case, Step
from spanmend.environments.protocol import Environment, Verdict, start_shared
from spanmend.errors import EnvironmentFailure
from spanmend.execution.counted_ids import CountedIds, Id, Notation, in_ids
from spanmend.execution.twins import (
    Example,
    Twins,
    call_with,
    is_surely_made_anew,
    may_be_counted_or_dated,
    partner,
    twins_in,
    with_words,
)
from spanmend.proposers.protocol import Donor
from spanmend.redaction.environment import RedactingEnvironment, RedactingLive, RedactingSnapshot
from spanmend.redaction.redactor import Redactor
from spanmend.sandboxes.protocol import SandboxOptions


class TwinningEnvironment(RedactingEnvironment):
    """An environment that replays exactly has no twins, and is left as it is."""

    def __init__(
        self, case: Case, options: SandboxOptions, redactor: Redactor, donors: Sequence[Donor]
    ) -> None:
        super().__init__(case, options, redactor)
        of_donors = [each for donor in donors for each in _examples(_steps_of(donor))]
        self._first = Twins(
            _examples(case.steps), of_donors, set(), case.actions, self._is_by_chance
        )
        self._assumed: dict[str, None] = {}
        more = [action for donor in donors for action in donor.actions]
        self._counted = CountedIds.of(case.actions, self._first.own, more)

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*super().warnings, *self._assumed)

    def start(self, *, confirming: bool = False) -> RedactingLive:
        return self._twinning(super().start(confirming=confirming))

    def start_shared(self) -> RedactingLive:
        return self._twinning(super().start_shared())

    def in_its_own_ids(self, donor: Donor) -> Donor:
        """Give a donor's calls with this run's ids. Ask once the recording has been replayed."""
        own, words, taken, steps = self._first, dict[str, str](), set[int](), []
        for step in _steps_of(donor):
            steps.append(
                step.model_copy(update={"action": (call := call_with(step.action, words))})
            )
            if isinstance(call, ToolCall) and step.output and not step.exit_code:
                if (index := partner(call, own.own, taken)) is None:
                    continue
                taken.add(index)
                pairs = twins_in(step.output, own.own[index].output, both_recorded=True).items()
                words = {theirs: ours for theirs, ours in pairs if ours in own.varying} | words
        return donor.model_copy(update={"actions": self._with_counted_ids(steps)})

    def _with_counted_ids(self, steps: Sequence[Step]) -> Actions:
        """Only running a donor's calls tells what each of its counted ids comes to here."""
        notation, actions = self._counted.notation, [step.action for step in steps]
        passed = Notation(actions).passed
        makers = [
            number
            for number, step in enumerate(steps, 1)
            for call, output in _examples([step])
            if passed & {*notation.pairs(call.name, output, output)}
        ]
        if not makers:
            return (*actions,)
        ids: dict[Id, Id] = {}
        with suppress(EnvironmentFailure), closing(start_shared(self)) as live:
            for index, step in enumerate(steps):
                actions[index] = call = in_ids(notation, step.action, ids)
                if index < makers[-1] and (seen := live.step(call)).exit_code == 0:
                    for made, output in _examples([step]):
                        ids = notation.pairs(made.name, output, seen.output) | ids
        return (*actions,)

    def _is_by_chance(self, call: ToolCall, was: str, now: str) -> bool:
        if is_surely_made_anew(was, now) or now not in self._words_of_another_replay:
            return True
        if is_assumed := may_be_counted_or_dated(call, was, now):
            said = f"{call.name} now gives {now} where the log has {was}"
            self._assumed[f"{said}, which was taken for the same id or date"] = None
        return is_assumed

    @cached_property
    def _words_of_another_replay(self) -> set[str]:
        first = self._first
        twins = Twins(first.own, (), set(), first.recorded)
        with closing(super().start_shared()) as live:
            replay = _Live(live.inner, live.redactor, twins, self._counted.copy())
            for action in first.recorded:
                replay.step(action)
        return {*twins.shown}

    def _twinning(self, live: RedactingLive) -> RedactingLive:
        if self.fidelity.exact:
            return live
        return _Live(live.inner, live.redactor, self._first.copy(), self._counted.copy())


def in_the_ids_of(environment: Environment, donors: Sequence[Donor]) -> tuple[Donor, ...]:
    if isinstance(environment, TwinningEnvironment) and not environment.fidelity.exact:
        return tuple(map(environment.in_its_own_ids, donors))
    return (*donors,)


@dataclass(frozen=True)
class _Live(RedactingLive):
    twins: Twins
    counted: CountedIds

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        twins, counted = self.twins, self.counted
        seen = super().step(call_with(counted.as_sent(action), twins.real), apart=apart)
        twins.follow(action)
        if not isinstance(action, ToolCall):
            return seen
        like = twins.learn(action, seen.output) if seen.exit_code == 0 else None
        output = twins.as_recorded(action, seen.output)
        if like:
            counted.learn(action, output, like, on_the_record=bool(twins.on_the_record))
        output = counted.as_shown(action, output) if seen.exit_code == 0 else output
        if like and twins.on_the_record and counted.is_as_recorded(like.output, output):
            output = like.output
        return seen.model_copy(update={"output": output})

    def judge(self) -> Verdict:
        verdict = super().judge()
        return verdict.model_copy(update={"reason": with_words(verdict.reason, self.twins.shown)})

    def state_key(self) -> str | None:
        key, twins, counted = super().state_key(), self.twins, sorted(self.counted.real.items())
        if not (key and (twins.varying or counted)):
            return key
        return digest_of([key, {**twins.real}, [*sorted(twins.taken)], str(counted)])

    def snapshot(self) -> RedactingSnapshot | None:
        found = super().snapshot()
        return found and _Snapshot(
            found.inner, found.redactor, self.twins.copy(), self.counted.copy()
        )


@dataclass(frozen=True)
class _Snapshot(RedactingSnapshot):
    twins: Twins
    counted: CountedIds

    def fork(self) -> RedactingLive:
        return _Live(self.inner.fork(), self.redactor, self.twins.copy(), self.counted.copy())


def _steps_of(donor: Donor) -> list[Step]:
    outputs = donor.outputs or [None] * len(donor.actions)
    return [Step(action=a, output=text) for a, text in zip(donor.actions, outputs, strict=True)]


def _examples(steps: Sequence[Step]) -> list[Example]:
    return [
        Example(step.action, step.output)
        for step in steps
        if isinstance(step.action, ToolCall) and step.output and not step.exit_code
    ]
