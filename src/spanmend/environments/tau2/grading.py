"""tau2's verdict, twice: quickly from a World, and by tau2's own evaluators."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from spanmend.cases.actions import Turn, Utterance
from spanmend.environments.protocol import Verdict
from spanmend.environments.tau2 import library
from spanmend.environments.tau2.dialogue import ends
from spanmend.environments.tau2.fresh import constructor_for
from spanmend.environments.tau2.spec import Tau2Spec
from spanmend.environments.tau2.world import Tau2World, quiet, start_world

_NORMAL_ENDINGS = ("agent_stop", "user_stop")


class Grader:
    def __init__(self, spec: Tau2Spec, task: Any) -> None:
        self._spec = spec
        self._task = task
        criteria = task.evaluation_criteria
        self.gold: list[Any] = (criteria and criteria.actions) or []
        self._basis = {part.value for part in criteria.reward_basis} if criteria else set()
        self._assertions = (criteria and criteria.env_assertions) or []
        if criteria and criteria.actions is None and criteria.env_assertions is None:
            self._basis.discard("DB")  # as tau2 does
        self.stopped_early = spec.termination not in _NORMAL_ENDINGS
        self.needs_a_model = "NL_ASSERTION" in self._basis and bool(criteria.nl_assertions)

    @cached_property
    def failure_in_dialogue(self) -> str | None:
        """A reason for the recorded dialogue to fail, which no tool call has any bearing on."""
        if self.stopped_early:
            return (
                f"the simulation stopped prematurely ({self._spec.termination}), "
                "which tau2 fails whatever the tool calls"
            )
        unsaid = self._unsaid(self._spec.dialogue, self._spec.said)
        return unsaid and f"{unsaid}, and no change of tool calls changes the dialogue"

    def _failure_in_saying(self, said: Sequence[Utterance]) -> str | None:
        """With nothing newly said, the recorded dialogue stands."""
        if not said:
            return self.failure_in_dialogue
        turns: list[Turn | Utterance] = [*self._spec.dialogue]
        for each in said:
            turns[each.turn - 1 :] = [each]
        if not ends(said[-1], solo=self._spec.solo):
            return "the dialogue did not come to its end"
        return self._unsaid(turns)

    def _unsaid(self, turns: Sequence[Turn | Utterance], more: Sequence[str] = ()) -> str | None:
        if "COMMUNICATE" not in self._basis:
            return None
        texts = (*(turn.text for turn in turns if turn.speaker == "assistant"), *more)
        said = [library.AssistantMessage(role="assistant", content=text) for text in texts]
        graded = library.CommunicateEvaluator.calculate_reward(self._task, said)
        unsaid = [check.info for check in graded.communicate_checks or [] if not check.met]
        return f"the agent did not communicate {', '.join(unsaid)}" if unsaid else None

    def gold_matched_by(self, call: Any) -> frozenset[int]:
        """The only history that the verdict reads."""
        if "ACTION" not in self._basis:
            return frozenset()
        return frozenset(i for i, gold in enumerate(self.gold) if gold.compare_with_tool_call(call))

    def judge(
        self, world: Tau2World, matched: frozenset[int], said: Sequence[Utterance]
    ) -> Verdict:
        reason = self._failure_in_saying(said) or self._failure_in(world, matched)
        return Verdict(passed=not reason, reason=reason)

    def judge_by_tau2(self, calls: Sequence[tuple[Any, Any]], said: Sequence[Utterance]) -> Verdict:
        """tau2 builds a fresh environment, repeats the calls and raises if a reply differs."""
        messages = []
        for call, reply in calls:
            speaker = library.UserMessage if call.requestor == "user" else library.AssistantMessage
            messages += [speaker(role=call.requestor, tool_calls=[call]), reply]
        rewards = []
        with quiet():
            if self._basis & {"DB", "ENV_ASSERTION"}:
                constructor = constructor_for(self._spec.domain, self._task)
                rewards.append(
                    library.EnvironmentEvaluator.calculate_reward(
                        constructor, copy.deepcopy(self._task), messages, self._spec.solo
                    )
                )
            if "ACTION" in self._basis:
                rewards.append(library.ActionEvaluator.calculate_reward(self._task, messages))
        rewarded = all(graded.reward == 1 for graded in rewards)
        reason = self._failure_in_saying(said) or (
            "" if rewarded else "tau2's evaluators give reward 0"
        )
        return Verdict(passed=not reason, reason=reason)

    def _failure_in(self, world: Tau2World, matched: frozenset[int]) -> str:
        if "DB" in self._basis and world.databases() != self._gold_databases:
            return "the database differs from the gold one"
        if "ENV_ASSERTION" in self._basis:
            with world.changing() as env:
                for assertion in self._assertions:
                    if not env.run_env_assertion(assertion, raise_assertion_error=False):
                        return f"{assertion.func_name} does not hold"
        if "ACTION" in self._basis:
            for index, gold in enumerate(self.gold):
                if index not in matched:
                    return f"the gold action {gold.name} was never called"
        return ""

    @cached_property
    def _gold_databases(self) -> list[dict[str, Any]]:
        world = start_world(self._spec.domain, self._task, solo=False)
        initial = self._task.initial_state
        with world.changing() as env:
            env.set_state(None, None, (initial and initial.message_history) or [])
        for gold in copy.deepcopy(self.gold):
            with world.changing(only_reading=world.is_read(gold.name)) as env:
                try:
                    env.make_tool_call(gold.name, requestor=gold.requestor, **gold.arguments)
                except Exception:  # tau2, too, goes on past a gold action that fails
                    continue
        return world.databases()
