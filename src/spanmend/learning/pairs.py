"""An explained run of a chat agent as a preference pair, which ends where the run is changed."""

import json
from dataclasses import dataclass

from spanmend.base import digest_of
from spanmend.cases.actions import Actions, ToolCall
from spanmend.environments.chat import Briefing, briefing_of
from spanmend.errors import EnvironmentFailure
from spanmend.execution.replayer import Replayer
from spanmend.learning.correction import Correction, first_correction
from spanmend.learning.files import CallPair
from spanmend.learning.grounding import objection
from spanmend.learning.sources import LeftOut, SourceRun, task_digests
from spanmend.learning.transcript import Message, Round, calling, messages_of
from spanmend.records.case_folder import CaseFolder
from spanmend.records.explanation import Explanation, mended_run
from spanmend.records.measures import Split
from spanmend.records.result import Result
from spanmend.redaction.redactor import holds_secret

_WITH_A_STEADY_VERDICT = ("explained", "repaired", "not_repaired", "out_of_budget")


@dataclass(frozen=True)
class PairedFailure:
    origin: CallPair
    split: Split | None = None
    """Only a study chooses one, and a study explains nothing."""

    @property
    def key(self) -> str:
        return digest_of(self.origin.model_dump(include={"prompt", "chosen", "rejected", "tools"}))


def paired_failure(source: SourceRun, folder: CaseFolder) -> PairedFailure:
    """Raises LeftOut. The recorded run and the mended one are both executed again."""
    explanation, case = _confirmed(folder.result()), folder.case()
    mended = tuple(action for _, action in mended_run(case.actions, explanation))
    if any(holds_secret(each.key) for each in (*case.actions, *mended)):
        raise LeftOut("a secret was taken out of its calls")
    if not all(isinstance(each, ToolCall) for each in (*case.actions, *mended)):
        raise LeftOut("some of its steps are no tool calls")
    correction = first_correction(case, explanation)
    with source.failing_again(case) as runner:
        briefing = briefing_of(runner.replayer.environment)
        seen = zip(case.steps, runner.recorded.observations, strict=True)
        outputs = [now.output if step.output is None else step.output for step, now in seen]
        system = [Message(role="system", content=briefing.system_prompt)]
        prompt = (*system * bool(briefing.system_prompt), *messages_of(correction.rounds, outputs))
        schemas = [{"type": "function", "function": each} for each in briefing.tools]
        tools = json.dumps(schemas, ensure_ascii=False)
        if not prompt:
            raise LeftOut("its log has nothing before its first wrong call")
        if why := objection(correction, prompt, tools, outputs):
            raise LeftOut(why)
        chosen = calling([call for _, call in correction.chosen], correction.wrong.first)
        rejected = _rejected(correction.wrong, briefing)
        _require_better(correction, mended, runner.replayer)
    pair = CallPair(
        case=case.id,
        run=source.record,
        tasks=task_digests(case),
        cause=correction.cause.kind,
        prompt=prompt,
        chosen=(chosen,),
        rejected=(rejected,),
        tools=tools,
    )
    return PairedFailure(pair)


def _confirmed(result: Result) -> Explanation:
    explanation = result.explanation
    if result.ended not in _WITH_A_STEADY_VERDICT:
        raise LeftOut(f"it ended {result.ended}")
    if not (explanation and explanation.call_causes and explanation.complete):
        raise LeftOut("no cause was found")
    if not explanation.least:
        raise LeftOut("its causes are not shown to be a least set")
    if result.lost_calls:
        raise LeftOut("its log has calls that were not replayed")
    return explanation


def _rejected(wrong: Round, briefing: Briefing) -> Message:
    """Words beside a call are left off, since the chosen call has none that are known to fit."""
    if wrong.calls:
        return calling(wrong.calls, wrong.first)
    if not wrong.words:
        raise LeftOut("its log does not show what the agent did in place of the missing call")
    if briefing.stop_tool:
        return calling([ToolCall(name=briefing.stop_tool)], wrong.first)
    return Message(role="assistant", content=wrong.words)


def _require_better(correction: Correction, mended: Actions, replayer: Replayer) -> None:
    """A least set need not be the only one. Of two like calls, either may be the one too many."""
    if not (played := replayer.replay(mended, confirming=True)).passed:
        raise EnvironmentFailure("it no longer passes with its causes changed")
    wrong, done = correction.wrong, correction.wrong.first - 1
    for (_, call), seen in zip(correction.chosen, played.observations[done:], strict=False):
        if call.caller == "user" or (seen.exit_code != 0 and call not in wrong.calls):
            raise LeftOut("the right call is refused, or is the user's to make")
    if [call for _, call in correction.chosen] == [*wrong.calls]:
        raise LeftOut("its first wrong call is also the right call to make next")
    if (cause := correction.cause).kind != "harmful":
        return
    place = cause.steps[0] - 1
    harmful = wrong.calls[place - done]
    for index in range(done + len(wrong.calls) - 1, len(mended)):
        kept = (*mended[:place], harmful, *mended[place:index], *mended[index + 1 :])
        is_alike = isinstance(later := mended[index], ToolCall) and later.name == harmful.name
        if is_alike and replayer.replay(kept, recheck=False).passed:
            raise LeftOut("it passes too if a later call is dropped in place of its harmful one")
