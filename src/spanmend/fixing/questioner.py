"""Ask a model questions about a recorded run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spanmend.cases.actions import Observation
from spanmend.cases.case import Case
from spanmend.fixing.prompts import Templates, describe_step
from spanmend.models.exchange import Ask, Asking, ImagePart, Message, Request, TextPart
from spanmend.models.failures import BadRequest, TooLong
from spanmend.models.questions import (
    PICK,
    Answer,
    ChoiceQuestion,
    DecisionRequest,
    Questions,
    RunView,
)
from spanmend.text import clip

_SIZES = ((8000, 2000, 1600), (4000, 600, 400), (2000, 200, 80), (600, 80, 0))
"""From the fullest view to the barest: the characters of the task, an action and an output."""
_LONGEST_STATE = 400_000
_ALTERNATIVES = 20
_WORTH_TRYING = 0.05
QUESTIONS_KEY = "questions "


def view(
    templates: Templates, case: Case, replayed: Sequence[Observation], sizes: tuple[int, int, int]
) -> RunView:
    """The task, the steps and the recorded outcome. No label, check, timeline or repair is shown,
    so that answers can be scored against those."""
    task, action, output = sizes
    steps = [
        {**describe_step(case, replayed, index, output), "action": clip(str(step.action), action)}
        for index, step in enumerate(case.steps)
    ]
    shown = {"task": clip(case.task or "", task), "steps": steps, "outcome": case.outcome}
    return RunView(text=templates.render_one("state.jinja", shown))


@dataclass(frozen=True)
class Questioner:
    templates: Templates
    case: Case
    replayed: Sequence[Observation]
    blank: Request
    ask: Ask

    def pick(self) -> Answer:
        options = tuple(str(number) for number in range(1, len(self.case.steps) + 1))
        criteria = self.templates.render_one("pick.jinja", {})
        question = ChoiceQuestion(type="choice", criteria=criteria, options=options)
        return self.decide(PICK, {PICK: question})[PICK]

    def decide(self, key: str, questions: Questions) -> dict[str, Answer]:
        """A request that is too long is made again with a smaller view."""
        refusal = "the run is too long to show"
        for state in self._states():
            asked = DecisionRequest(state=state, questions=questions)
            request = chat_request(self.templates, self.blank, asked)
            try:
                return self.ask(Asking(key, request, questions=questions)).answers
            except BadRequest as refused:
                refusal = str(refused)
                if not isinstance(refused, TooLong):
                    break
        return dict.fromkeys(questions, Answer(error=refusal))

    def _states(self) -> Iterator[RunView]:
        states = (view(self.templates, self.case, self.replayed, sizes) for sizes in _SIZES)
        return iter({state: None for state in states if len(state.text) <= _LONGEST_STATE})


def chat_request(templates: Templates, blank: Request, asked: DecisionRequest) -> Request:
    system = templates.render_one("questions.jinja", {"questions": asked.questions})
    images = [ImagePart(image_url={"url": url}) for url in asked.state.images]
    content = (TextPart(text=asked.state.text), *images) if images else asked.state.text
    messages = (Message(role="system", content=system), Message(role="user", content=content))
    chooses = any(isinstance(each, ChoiceQuestion) for each in asked.questions.values())
    odds = {"logprobs": True, "top_logprobs": _ALTERNATIVES} if chooses else {}
    return blank.model_copy(update={"messages": messages, **odds})


def picked_steps(answer: Answer) -> list[int]:
    """The pick, and then the other steps that it gave a fair chance."""
    if answer.value is None:
        return []
    odds = sorted((answer.probabilities or {}).items(), key=lambda each: -each[1])
    return [int(answer.value), *(int(step) for step, share in odds if share >= _WORTH_TRYING)]


def in_requests(questions: Questions, answered: Sequence[str]) -> dict[str, Questions]:
    """Group questions into requests, by key. Those asked together before stay so, and are free."""
    left = {f"{id}@{question.digest}": id for id, question in sorted(questions.items())}
    groups = []
    for key in answered:
        names = key.removeprefix(QUESTIONS_KEY).split()
        if key.startswith(QUESTIONS_KEY) and all(name in left for name in names):
            groups.append({name: left.pop(name) for name in names})
    return {
        QUESTIONS_KEY + " ".join(group): {id: questions[id] for id in group.values()}
        for group in (*groups, left)
        if group
    }
