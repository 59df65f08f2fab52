"""The ways in which OpenAI-compatible endpoints differ, played by a server on loopback."""

import json
from contextlib import closing

import pytest
from pydantic import SecretStr

from spanmend.models.client import Client
from spanmend.models.endpoint import Endpoint, check_base_url
from spanmend.models.exchange import Message, Request, read_exchanges
from spanmend.models.failures import BadRequest, ModelFailure, Refused, Unavailable
from spanmend.models.prices import Prices
from spanmend.settings.flows import FixSettings, ReplaySettings
from tests.helpers import run, shell_case
from tests.models.scripted import Answer, says, serving

KEY = "canary0123456789"
MESSAGES = (Message(role="system", content="Be brief."), Message(role="user", content="t"))
NOW = {"Retry-After": "0"}
PARTIAL = {"message": {"content": "```bash\ntrue\n```"}}


def raw(**body):
    return Answer(json.dumps(body), raw=True)


def error(status, message, headers=None, **metadata):
    body = {"error": {"code": status, "message": message, "metadata": metadata}}
    return Answer(json.dumps(body), status=status, headers=headers or {})


MODERATED = error(403, "m requires moderation", reasons=["violence"], flagged_input="seed logprobs")
IN_FLIGHT = error(402, "Try again", NOW, reason="in_flight_budget_exhausted")
THOUGHT = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 1120}


def send(url, key=KEY, times=1, **fields):
    endpoint = Endpoint(base_url=url, key=SecretStr(key))
    with closing(Client(endpoint, Prices("m", 1, 10))) as client:
        request = Request(model="m", messages=MESSAGES, **fields)
        return [client.send(request, 5) for _ in range(times)][-1]


def reply_to(answer, **fields):
    with serving(t=[answer]) as model:
        return send(model.url, **fields)


def fix(tmp_path, model, *tasks, **settings):
    cases = [{**shell_case("false", id=task), "task": task} for task in tasks or "t"]
    return run(FixSettings, tmp_path, *cases, fix="loop", **{**model.settings(), **settings})


def stored_text(made):
    return b"".join(path.read_bytes() for path in made.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "answer, said",
    [
        (says("true", finish_reason="error"), "finish_reason"),
        (raw(choices=[{"finish_reason": "error", "error": {"message": "gone"}}]), "gone"),
        (raw(choices=[{**PARTIAL, "finish_reason": "stop", "error": {"code": 502}}]), "502"),
        (raw(choices=[PARTIAL], error={"message": "gone"}), "gone"),
        (raw(error={"code": 401, "message": f"upstream refused {KEY}"}), r"refused \[key\]"),
        (raw(choices=None, error="gone"), "gone"),
        (raw(choices=[{}]), "no chat completion"),
        (Answer("<html>", raw=True), "no chat completion"),
    ],
)
def test_a_failure_inside_a_200_is_an_outage(answer, said):
    with pytest.raises(Unavailable, match=said):
        reply_to(answer)


def test_an_empty_error_field_is_no_failure():
    assert "true" in reply_to(raw(choices=[{**PARTIAL, "error": None}], error={})).text


@pytest.mark.parametrize(
    "answer, kind, said",
    [
        (MODERATED, BadRequest, "moderation blocked"),
        (error(403, "Request blocked: prompt injection patterns"), BadRequest, "blocked"),
        (error(403, "Spent", limit_source="openrouter_guardrail_budget"), Refused, "no credit"),
        (error(403, "Forbidden"), Refused, "key was refused"),
        (error(402, "Later", NOW), Unavailable, "402"),
        (error(402, "Later", reason="in_flight_budget_exhausted"), Unavailable, "402"),
        (error(402, "Costly", reason="weight_exceeds_budget"), BadRequest, "this request"),
        (error(402, "Insufficient credits"), Refused, "no credit"),
    ],
)
def test_what_a_402_or_403_means(answer, kind, said):
    with pytest.raises(ModelFailure, match=said) as raised:
        reply_to(answer, seed=1, logprobs=True)
    assert type(raised.value) is kind


@pytest.mark.slow
def test_outages_use_no_attempt_and_moderation_ends_one_case(tmp_path):
    flaky = [says("false", finish_reason="error"), IN_FLIGHT, says("true")]
    with serving(a=[MODERATED], b=flaky) as model:
        made = fix(tmp_path, model, "a", "b", fix_attempts=1)
    blocked, flipped = (made.case_folder(id).result() for id in "ab")
    assert (blocked.ended, "moderation" in blocked.reason) == ("error", True)
    assert (flipped.ended, flipped.flipped_at_attempt) == ("flipped", 1)
    assert [len(model.requests[id]) for id in "ab"] == [1, 3]


@pytest.mark.parametrize(
    "usage, output",
    [
        (THOUGHT, 1020),
        ({"prompt_tokens": 100, "total_tokens": 1100}, 1000),
        (
            {**THOUGHT, "total_tokens": 120, "completion_tokens_details": {"reasoning_tokens": 9}},
            20,
        ),
        ({**THOUGHT, "total_tokens": 0}, 20),
    ],
)
def test_thinking_is_counted_once_as_output(usage, output):
    reply = reply_to(Answer("Hi", usage=usage))
    assert (reply.output_tokens, reply.cost) == (output, (100 + 10 * output) / 1e6)


def test_a_reply_cut_off_while_thinking_is_a_reply_that_was_paid_for():
    reply = reply_to(raw(choices=[{"finish_reason": "length"}], usage=THOUGHT))
    assert (reply.text, reply.finish_reason, reply.output_tokens) == ("", "length", 1020)


@pytest.mark.slow
def test_thinking_reaches_the_token_cap(tmp_path):
    with serving(t=[says("false", usage=THOUGHT)]) as model:
        made = fix(tmp_path, model, max_tokens=1000)
    assert (made.case_folder("t").result().ended, len(model.received)) == ("out_of_budget", 1)


@pytest.mark.slow
def test_a_refused_seed_is_left_out_and_the_run_replays_with_no_request(tmp_path):
    refusal = error(400, 'Invalid JSON payload received. Unknown name "seed": Cannot find field.')
    with serving(t=[says("exit 2"), says("true")]) as model:
        model.intercept = lambda request: "seed" in request and refusal
        made = fix(tmp_path, model, seed=7, max_reply_tokens=50)
        again = run(ReplaySettings, tmp_path, made.path)
    stored = [each.request for each in read_exchanges(made.case_folder("t").requests_file)]
    assert [each.body.get("seed") for each in model.received] == [7, None, None]
    assert [each.seed for each in stored] == [7, None, None]
    assert {each.max_completion_tokens for each in stored} == {50}
    assert [each.case_folder("t").result().flipped_at_attempt for each in (made, again)] == [2, 2]


@pytest.mark.slow
def test_a_stored_reply_that_ended_in_an_error_is_repeated_as_it_was_used(tmp_path, monkeypatch):
    with serving(t=[says("true", finish_reason="error")]) as model:
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr("spanmend.models.client._Completion.failure", lambda self: None)
            made = fix(tmp_path, model)
        again = run(ReplaySettings, tmp_path, made.path)
    assert (again.case_folder("t").result().flipped_at_attempt, len(model.received)) == (1, 1)


def limits(model):
    return [{k: v for k, v in each.body.items() if "max_" in k} for each in model.received]


def test_the_limit_on_a_reply_goes_by_the_name_that_ollama_reads():
    with serving(t=[Answer("Hi")]) as model:
        send(model.url, max_completion_tokens=9)
        send(model.url)
    assert limits(model) == [{"max_tokens": 9}, {}]


def test_an_endpoint_that_asks_for_the_newer_name_gets_it_from_then_on():
    refusal = error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    with serving(t=[Answer("Hi")]) as model:
        model.intercept = lambda request: "max_tokens" in request and refusal
        assert send(model.url, times=2, max_completion_tokens=9).text == "Hi"
    assert limits(model) == [{"max_tokens": 9}, *[{"max_completion_tokens": 9}] * 2]


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_azures_version_and_key_reach_the_server_on_every_request(ending):
    with serving(t=[Answer("Hi")]) as model:
        send(f"{model.url}/deployments/d{ending}?api-version=2024-10-21", times=2)
    assert [(each.path, each.headers["api-key"]) for each in model.received] == [
        ("/v1/deployments/d/chat/completions?api-version=2024-10-21", KEY)
    ] * 2


@pytest.mark.parametrize("query, key", [("", KEY), ("?api-version=1", "eyJ0.e30.c2ln")])
def test_other_endpoints_and_entra_tokens_use_only_the_bearer(query, key):
    with serving(t=[Answer("Hi")]) as model:
        send(model.url + query, key)
    [sent] = model.received
    assert (sent.headers["Authorization"], sent.headers["api-key"]) == (f"Bearer {key}", None)


def test_azures_key_follows_no_redirect():
    with serving(t=[Answer("Hi")]) as other:
        moved = Answer(status=307, headers={"Location": f"{other.url}/chat/completions"})
        with serving(t=[moved]) as model, pytest.raises(BadRequest, match="307"):
            send(f"{model.url}?api-version=1")
    assert other.received == []


@pytest.mark.parametrize(
    "ending", ["?key={}", "?api-version=1&api-key={}", "?api-version=1;code={}", "?{}", "#{}"]
)
def test_an_address_that_may_hold_a_key_is_refused_without_repeating_it(ending):
    assert check_base_url("http://127.0.0.1:9/v1?api-version=2025-04-01-preview")
    with pytest.raises(ValueError, match="--api-key-env") as raised:
        check_base_url("http://127.0.0.1:9/v1" + ending.format(KEY))
    assert KEY not in str(raised.value)


@pytest.mark.slow
def test_a_block_takes_azures_address_and_does_not_repeat_one_with_a_key():
    from spanmend.blocks.model_endpoint import ModelEndpoint

    url = "http://127.0.0.1:9?api-version=1"
    assert ModelEndpoint(model="m", base_url=url).base_url == url
    with pytest.raises(ValueError, match="--api-key-env") as raised:
        ModelEndpoint(model="m", base_url=f"{url}&key={KEY}")
    assert KEY not in str(raised.value)


@pytest.mark.slow
def test_a_key_in_the_variables_query_is_sent_and_never_stored(tmp_path, monkeypatch, capfd):
    query = f"?api-version=1&code={KEY}%3D%3D"
    with serving(t=[Answer(f"cannot POST /v1{query}", status=400)]) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url + query)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        made = fix(tmp_path, model, base_url="")
    assert [each.path for each in model.received] == [f"/v1/chat/completions{query}"]
    assert "code=[key]" in made.case_folder("t").result().reason
    assert (KEY.encode() in stored_text(made), KEY in "".join(capfd.readouterr())) == (False, False)


@pytest.mark.slow
def test_a_run_takes_azures_address_and_sends_its_version_with_every_try(tmp_path):
    with serving(t=[IN_FLIGHT, says("exit 2"), says("true")]) as model:
        made = fix(tmp_path, model, base_url=f"{model.url}?api-version=1")
    assert made.case_folder("t").result().flipped_at_attempt == 2
    assert [each.path for each in model.received] == ["/v1/chat/completions?api-version=1"] * 3
