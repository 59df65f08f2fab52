"""A tuned model's answers as candidates for the search."""

from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from pathlib import Path

from spanmend.cases.actions import Actions
from spanmend.cases.case import Case
from spanmend.errors import EnvironmentFailure
from spanmend.proposers.protocol import Span
from spanmend.search.bench import Bench
from spanmend.search.player import Player
from spanmend.search.spans import Candidate
from spanmend.tuned.card import adapter_digest, read_card
from spanmend.tuned.notation import Answer, Unreadable, Unresolved, read_answer
from spanmend.tuned.prompt import ask
from spanmend.tuned.weights import Reply, Weights

_SAMPLES = 7
_MAX_REPLY_TOKENS = 1024


def answer_in(reply: Reply, case: Case) -> Answer:
    if reply.cut_off:  # half a command must not run
        raise Unreadable("it was cut off")
    answer = read_answer(reply.text, len(case.steps))
    for kind in {each.action.kind for each in answer.replacement} - case.environment.action_kinds:
        raise Unreadable(f"a {case.environment.kind} environment takes no action of kind {kind}")
    return answer


def candidate_for(answer: Answer, case: Case, player: Player) -> Candidate:
    """With ids in place of references, so that it runs again with no model and no notation."""
    if not any(each.references for each in answer.replacement):
        return Candidate(answer.span, tuple(each.action for each in answer.replacement), "adapter")
    with closing(player.start()) as position:
        return Candidate(answer.span, answer.resolve(case.actions, position.step), "adapter")


class AdapterProposer:
    """It is asked once, and each answer is offered for the span that it names."""

    finite = False
    saw_reference = False

    def __init__(self, adapter: Path, case: Case, bench: Bench) -> None:
        self._adapter, self._digest = adapter, adapter_digest(adapter)
        self._case = case
        self._bench = bench
        self.space = f"{1 + _SAMPLES} answers of the adapter {self._digest[:12]}"

    def propose(self, span: Span) -> Iterable[Actions]:
        return [each.replacement for each in self._candidates if each.span == span]

    @cached_property
    def _candidates(self) -> list[Candidate]:
        weights, card = _loaded(self._adapter, self._digest), read_card(self._adapter)
        prompt = ask(self._case, self._bench.replayed.observations, card.output_chars)
        if len(tokens := weights.prompt_tokens(prompt)) >= weights.context:
            self._bench.warnings.append("the adapter was not asked: the run is too long for it")
            return []
        found = []
        for reply in dict.fromkeys(weights.reply([tokens], _MAX_REPLY_TOKENS, _SAMPLES)):
            with suppress(Unreadable, Unresolved, EnvironmentFailure):
                answer = answer_in(reply, self._case)
                found.append(candidate_for(answer, self._case, self._bench.player))
        return found


@lru_cache(maxsize=1)
def _loaded(adapter: Path, digest: str) -> Weights:
    """Once for a worker, unless the folder has changed."""
    return Weights.load(read_card(adapter).model, adapter)
