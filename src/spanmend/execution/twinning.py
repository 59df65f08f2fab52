"""A tool-calling environment whose ids and times are shown as they were recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

from spanmend.base import digest_of
from spanmend.cases.actions import Action, Observation, ToolCall
from spanmend.cases.case import Case, Step
from spanmend.environments.protocol import Environment, Verdict
from spanmend.execution.twins import Example, Twins, call_with, partner, twins_in, with_words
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
        self._first = Twins(_examples(case.steps), of_donors, set(), case.actions)

    def start(self, *, confirming: bool = False) -> RedactingLive:
        return self._twinning(super().start(confirming=confirming))

    def start_shared(self) -> RedactingLive:
        return self._twinning(super().start_shared())

    def in_its_own_ids(self, donor: Donor) -> Donor:
        """Give a donor's calls with this run's ids. Ask once the recording has been replayed."""
        own, words, taken, actions = self._first, dict[str, str](), set[int](), []
        for step in _steps_of(donor):
            actions.append(call := call_with(step.action, words))
            if isinstance(call, ToolCall) and step.output and not step.exit_code:
                if (index := partner(call, own.own, taken)) is None:
                    continue
                taken.add(index)
                pairs = twins_in(step.output, own.own[index].output, both_recorded=True).items()
                words = {theirs: ours for theirs, ours in pairs if ours in own.varying} | words
        return donor.model_copy(update={"actions": (*actions,)})

    def _twinning(self, live: RedactingLive) -> RedactingLive:
        return live if self.fidelity.exact else _Live(live.inner, live.redactor, self._first.copy())


def in_the_ids_of(environment: Environment, donors: Sequence[Donor]) -> tuple[Donor, ...]:
    if isinstance(environment, TwinningEnvironment):
        return tuple(map(environment.in_its_own_ids, donors))
    return (*donors,)


@dataclass(frozen=True)
class _Live(RedactingLive):
    twins: Twins

    def step(self, action: Action, *, apart: bool = False) -> Observation:
        seen = super().step(call_with(action, self.twins.real), apart=apart)
        self.twins.follow(action)
        if isinstance(action, ToolCall) and seen.exit_code == 0:
            self.twins.learn(action, seen.output)
        return seen.model_copy(update={"output": self.twins.as_recorded(action, seen.output)})

    def judge(self) -> Verdict:
        verdict = super().judge()
        return verdict.model_copy(update={"reason": with_words(verdict.reason, self.twins.shown)})

    def state_key(self) -> str | None:
        key, twins = super().state_key(), self.twins
        return (
            digest_of([key, {**twins.real}, [*sorted(twins.taken)]])
            if key and twins.varying
            else key
        )

    def snapshot(self) -> RedactingSnapshot | None:
        found = super().snapshot()
        return found and _Snapshot(found.inner, found.redactor, self.twins.copy())


@dataclass(frozen=True)
class _Snapshot(RedactingSnapshot):
    twins: Twins

    def fork(self) -> RedactingLive:
        return _Live(self.inner.fork(), self.redactor, self.twins.copy())


def _steps_of(donor: Donor) -> list[Step]:
    outputs = donor.outputs or [None] * len(donor.actions)
    return [Step(action=a, output=text) for a, text in zip(donor.actions, outputs, strict=True)]


def _examples(steps: Sequence[Step]) -> list[Example]:
    return [
        Example(step.action, step.output)
        for step in steps
        if isinstance(step.action, ToolCall) and step.output and not step.exit_code
    ]
