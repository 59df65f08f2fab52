"""A tuned model's answers as candidates for the search."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from pathlib import Path

from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.execution.replacement import SpanReplacement
from spanmend.execution.replayer import Replayer
from spanmend.execution.runner import AttemptRunner
from spanmend.proposers.finite import slices
from spanmend.proposers.protocol import Span
from spanmend.records.adapter_card import adapter_digest, read_card
from spanmend.text import count
from spanmend.tuned.notation import ProposedRepair, Unreadable, Unresolved, read_answer
from spanmend.tuned.prompt import ask
from spanmend.tuned.weights import Completion, Weights

_SAMPLES = 7
_MAX_REPLY_TOKENS = 1024


def answer_in(reply: Completion, case: Case) -> ProposedRepair:
    if reply.cut_off:  # half a command must not run
        raise Unreadable("it was cut off")
    answer = read_answer(reply.text, len(case.steps))
    for kind in {each.action.kind for each in answer.replacement} - case.environment.action_kinds:
        raise Unreadable(f"a {case.environment.kind} environment takes no action of kind {kind}")
    return answer


def candidate_for(answer: ProposedRepair, case: Case, replayer: Replayer) -> SpanReplacement:
    """With ids in place of references, so that it runs again with no model and no notation."""
    if not any(each.references for each in answer.replacement):
        return SpanReplacement(
            answer.span, tuple(each.action for each in answer.replacement), "adapter"
        )
    with closing(replayer.start()) as position:
        return SpanReplacement(answer.span, answer.resolve(case.actions, position.step), "adapter")


class AdapterProposer:
    """The adapter is asked once, and each answer is offered for the span that it names. A restart,
    or an answer whose span is too long for the search, is a source of slices if it passes."""

    finite = False
    saw_reference = False

    def __init__(
        self,
        adapter: Path,
        case: Case,
        runner: AttemptRunner,
        longest_span: int,
        warn: Callable[[str], None],
    ) -> None:
        self._adapter, self._digest = adapter, adapter_digest(adapter)
        self._case = case
        self._runner = runner
        self._longest_span = longest_span
        self._warn = warn
        self.space = f"{1 + _SAMPLES} answers of the adapter {self._digest[:12]}"

    def propose(self, span: Span) -> Iterable[Actions]:
        return [*(each.actions for each in self._candidates if each.span == span), *self._slices]

    @cached_property
    def _slices(self) -> list[Actions]:
        for each in self._candidates:
            if each.span.length >= min(self._longest_span + 1, len(self._case.steps)):
                with suppress(EnvironmentFailure):
                    if self._runner.replay((each,)).passed:
                        steps = count(each.span.length, "step")
                        self.space += f", and the slices of one that passes in place of {steps}"
                        return [*slices(each.actions, len(each.actions))]
        return []

    @cached_property
    def _candidates(self) -> list[SpanReplacement]:
        weights, card = _loaded(self._adapter, self._digest), read_card(self._adapter)
        prompt = ask(self._case, self._runner.recorded.observations, card.output_chars)
        if len(tokens := weights.prompt_tokens(prompt)) >= weights.context:
            self._warn("the adapter was not asked: the run is too long for it")
            return []
        found = []
        for reply in dict.fromkeys(weights.reply([tokens], _MAX_REPLY_TOKENS, _SAMPLES)):
            with suppress(Unreadable, Unresolved, EnvironmentFailure):
                answer = answer_in(reply, self._case)
                found.append(candidate_for(answer, self._case, self._runner.replayer))
        return found


@lru_cache(maxsize=1)
def _loaded(adapter: Path, digest: str) -> Weights:
    """Once for a worker, unless the folder has changed."""
    return Weights.load(read_card(adapter).model, adapter)
