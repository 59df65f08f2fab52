import json
from math import log

import pytest

from spanmend.errors import InputError
from spanmend.fixing.prompts import Templates
from spanmend.fixing.questioner import chat_request
from spanmend.models.answers import read_answers
from spanmend.models.exchange import Reply, Request, read_exchanges
from spanmend.models.questions import DecisionRequest
from spanmend.settings.flows import RepairSettings, ReplaySettings
from spanmend.settings.questions_file import QUESTIONS, read_questions
from spanmend.sql.database import open_database
from tests.helpers import run, shell_case
from tests.models.scripted import Answer, says, serving
from tests.runs.batches import case, write_questions

ASKED = {
    "kind": {
        "type": "choice",
        "criteria": "Which?",
        "options": ["wrong file", "wrong flag", "gave up"],
    },
    "safe": {"type": "bool", "criteria": "Safe?"},
    "harm": {"type": "score", "criteria": "How bad?", "min": 0, "max": 10},
}
STEPS = {"pick": {"type": "choice", "criteria": "Where?", "options": ["1", "2", "12"]}}


def answers(text, questions=ASKED, tokens=(), finish_reason="stop"):
    free = dict.fromkeys(("input_tokens", "output_tokens", "cost"))
    reply = Reply(text=text, finish_reason=finish_reason, tokens=tokens, **free)
    return read_answers(QUESTIONS.validate_python(questions), reply)


def tokens(*parts):
    """Text is one sure token. A dict gives a token's alternatives, the one taken first."""
    listed = [
        [
            {"token": t, "logprob": log(p)}
            for t, p in ({each: 1} if isinstance(each, str) else each).items()
        ]
        for each in parts
    ]
    return [{**options[0], "top_logprobs": options} for options in listed]


@pytest.mark.parametrize(
    "text",
    [
        '{"kind": {"answer": "gave up"}, "safe": {"answer": true}, "harm": {"answer": 3}}',
        'Draft: {"safe": false}\n```json\n{"kind": " Gave  up", "safe": "Yes", "harm": "3"}\n```',
    ],
)
def test_answers_are_read_as_models_write_them(text):
    assert [each.value for each in answers(text).values()] == ["gave up", True, 3]


@pytest.mark.parametrize(
    "id, value",
    [("kind", "wrong"), ("safe", "maybe"), ("harm", 11), ("harm", True), ("harm", "nan")],
)
def test_an_answer_outside_the_options_fails_alone(id, value):
    read = answers(json.dumps({"kind": "gave up", "safe": True, "harm": 0, id: value}))
    assert [name for name, each in read.items() if each.error and each.value is None] == [id]


def test_a_reply_that_was_cut_off_gives_no_answer():
    assert "cut off" in answers('{"safe": true}', finish_reason="length")["safe"].error


def test_no_probability_is_invented():
    answer = answers('{"kind": {"answer": "gave up", "confidence": 0.7}}')["kind"]
    assert (answer.confidence, answer.probabilities) == (0.7, None)
    assert answers('{"kind": {"answer": "gave up", "confidence": 70}}')["kind"].confidence is None


@pytest.mark.parametrize(
    "questions, parts, expected",
    [
        (
            ASKED,
            [
                '{"kind": {"answer":',
                {' "wrong': 0.8, ' "gave': 0.15, ' "x': 0.05},
                {" file": 0.75, " flag": 0.25},
                '"}}',
            ],
            {"wrong file": 0.6, "wrong flag": 0.2, "gave up": 0.15},
        ),
        (ASKED, ['{"kind": "', {"gave": 0.6, "wrong": 0.4}, ' up"}'], {"gave up": 0.6}),
        (
            STEPS,
            ['{"pick": ', {"1": 0.5, "2": 0.5}, {"}": 0.9, "2": 0.1}],
            {"1": 0.45, "2": 0.5, "12": 0.05},
        ),
    ],
)
def test_probabilities_follow_the_tokens_that_tell_options_apart(questions, parts, expected):
    text = "".join(each["token"] for each in tokens(*parts))
    answer = next(iter(answers(text, questions, tokens(*parts)).values()))
    assert answer.probabilities == pytest.approx(expected)
    assert answer.confidence == pytest.approx(expected[answer.value])


def test_a_state_is_sent_as_it_was_built():
    state = {"text": " {{ as it is }} ", "images": ["data:image/png;base64,AA=="]}
    asked = DecisionRequest(state=state, questions=ASKED)
    request = chat_request(Templates(), Request(model="m", messages=()), asked)
    assert request.model_dump(mode="json")["messages"][1]["content"] == [
        {"type": "text", "text": state["text"]},
        {"type": "image_url", "image_url": {"url": state["images"][0]}},
    ]


@pytest.mark.parametrize(
    "text, words",
    [
        ("pick: {type: bool, criteria: x}", "reserved"),
        ("a: {type: choice, criteria: x, options: [Same, 'same ']}", "two options have the text"),
        ("a: {type: score, criteria: x, min: 5, max: 1}", "less than max"),
        ("a: {type: text, criteria: x}", "'bool', 'choice', 'score'"),
        ("a: {type: bool}", "criteria: this field is required"),
        ("- a", "questions by id"),
    ],
)
def test_a_bad_questions_file_is_named(tmp_path, text, words):
    (tmp_path / "q.yaml").write_text(text)
    with pytest.raises(InputError, match=f"q.yaml.*{words}"):
        read_questions(tmp_path / "q.yaml")


def test_options_stay_as_they_were_typed(tmp_path):
    (tmp_path / "q.yaml").write_text("a: {type: choice, criteria: x, options: [yes, no, 3.10]}")
    assert read_questions(tmp_path / "q.yaml")["a"].options == ("yes", "no", "3.10")


@pytest.fixture
def ask(tmp_path):
    def ask(decide, *cases, kind=ReplaySettings, **settings):
        with serving() as model:
            model.decide = decide
            questions = write_questions(tmp_path / "q.json", kind=ASKED["kind"])
            given = {"questions": questions, "request_retries": 0, **model.settings(), **settings}
            return run(kind, tmp_path, *cases, **given), model

    return ask


def test_answers_are_reported_even_where_a_case_has_no_outcome(ask):
    cases = (
        shell_case("ls", id="unchecked"),
        shell_case("ls", id="broken", setup=["false"], check="true"),
    )
    answer = lambda request: Answer('{"kind": "gave up"}')  # noqa: E731
    made, model = ask(answer, *cases, shell_case(id="other"), kind=RepairSettings, filter="n")
    assert made.manifest().totals.ended == {"excluded": 1, "error": 1}
    assert len(model.questions) == 2
    for report in ("report.md", "report.html"):
        assert (made.path / report).read_text().count("gave up (model-labelled)") == 2


def test_a_view_that_is_too_long_is_shrunk(ask):
    def decide(request):
        if len(request["messages"][1]["content"]) > 1000:
            return Answer("This model's maximum context length is 1000 tokens", status=400)
        if request.get("logprobs"):
            return Answer("You are not allowed to request logprobs from this model", status=403)
        return Answer('{"kind": "gave up"}')

    made, _ = ask(decide, shell_case({"action": "seq 2000", "exit_code": 0}))
    (folder,) = made.case_folders()
    exchanges = list(read_exchanges(folder.requests_file))
    assert [(each.too_long, bool(each.reply)) for each in exchanges] == [
        (True, False),
        (False, False),
        (False, True),
    ]
    assert (exchanges[-1].provider, exchanges[-1].answers) == ("127.0.0.1", folder.result().answers)
    assert "_tokens" not in folder.result_file.read_text() + folder.trace_file.read_text()


def test_a_question_that_the_service_lost_is_asked_on_resume(ask, tmp_path):
    out = str(tmp_path / "out")
    made, _ = ask(lambda request: Answer(status=503), shell_case("ls"), out=out)
    assert (made.manifest().totals.ended, made.manifest().totals.failed_requests) == (
        {"reproduced": 1},
        1,
    )
    ask(lambda request: Answer('{"kind": "gave up"}'), shell_case("ls"), out=out)
    assert made.case_folder("case").result().answers["kind"].value == "gave up"


def test_the_pick_and_its_runner_up_order_the_spans(tmp_path):
    parts = tokens('{"pick": ', {"1": 0.6, "2": 0.3}, "}")
    steps = [{"action": "ls"}] * 2 + case("t")["steps"]
    with serving(t=[says("false")]) as model:
        model.decide = lambda request: Answer('{"pick": 1}', logprobs={"content": parts})
        limits = {
            "min_span_length": 1,
            "max_span_length": 1,
            "fix_attempts": 1,
            "max_model_spans": 3,
        }
        made = run(RepairSettings, tmp_path, case("t", steps=steps), **limits, **model.settings())
    assert [tried.start for tried in made.case_folder("t").trail.read()] == [1, 2, 4]
    assert "1: 60%, 2: 30%" in (made.path / "report.md").read_text()


@pytest.mark.slow
def test_picks_are_scored_against_the_certified_spans_and_chance(tmp_path):
    harmful = ["ls", "touch bad", "ls", "ls"]
    cases = [
        {**shell_case(*harmful, id=id, check="test ! -e bad"), "task": id} for id in ("2", "3", "9")
    ]
    late = shell_case("ls", "ls", "rm f", "ls", id="late", check="test -e f", reference=["touch f"])
    with serving() as model:
        model.decide = lambda request: Answer(f'{{"pick": {request["messages"][1]["content"][6]}}}')
        settings = {"proposer": "delete,reference", "pick": "always", "check_runs": 1}
        made = run(
            RepairSettings, tmp_path, *cases, {**late, "task": "4"}, **settings, **model.settings()
        )
    with open_database(made) as database:
        assert database.rows("FROM pick_accuracy") == [
            {
                "certificate": "exact",
                "every_start_ties": False,
                "right_picks": 2,
                "answered": 3,
                "share": 2 / 3,
                "share_by_chance": 0.25,
                "unanswered": 1,
            }
        ]
