"""Secrets go, and code stays."""

import runpy
import time
from pathlib import Path

import pytest

from spanmend.cases.actions import ToolCall
from spanmend.redaction.redactor import Redactor
from tests.helpers import ROOT, parse, shell_case

MEASURE = runpy.run_path(str(ROOT / "benchmarks/redaction/measure.py"))


SAMPLES = [*MEASURE["samples"]("secrets.yaml"), *MEASURE["samples"]("more_secrets.yaml")]


@pytest.mark.parametrize("text, secret", SAMPLES, ids=lambda t: t[:20])
def test_a_secret_as_people_type_it_goes_whole_and_comes_back(text, secret):
    redacted = (redactor := Redactor()).redact(text)
    assert (MEASURE["is_caught"](text, secret), redacted.count("[secret:")) == (True, 1)
    assert (redactor.restore(redacted), redactor.redact(redacted)) == (text, redacted)


@pytest.mark.parametrize(
    "text",
    [
        "    token = self.oauth2_token",
        "token = oauth2_token",
        "self.password = password2",
        "connect(user=user, password=password1, api_key=settings.API_KEY2)",
        "    password: SecretStr",
        "secret = sha256(b64decode(raw))",
        "PASSWORD_RESET_TIMEOUT = 259200",
        'labels = {"password": "Enter your password."}',
        'api_key = os.environ["OPENAI_API_KEY"]',
        'headers = {"Authorization": f"Bearer {token}"}',
        "const token = req.headers.authorization;",
        'curl -H "Authorization: Bearer $TOKEN" -u "$USER:$PASS" https://example.com',
        "export DB_PASSWORD=$(cat /run/secrets/db)",
        "API_KEY=your-api-key-here",
        "mysql -u root -p shop",
        "docker run -u 1000:1000 -p 8080:80 mysql:8",
        "docker login --password-stdin < token.txt",
        "  --password PASSWORD   the password to use",
        "mkdir -p build && unzip -q a.zip",
        "--- PASS: TestOauth2Token (0.00s)",
        "tests/test_auth.py::test_password_reset2 PASSED",
        "PWD=/app/v2/build123",
        "max_tokens=4096 eos_token='<|end|>' key='order_12345678'",
        "login('john', password='testpass')",
        "sed -i 's/password=old_pw/password=new_pw/' app.py",
        "+    password: hashedPassword",
        "existingSecret: postgres-creds\nsecret: my-tls-secret",
        "{'password': 'Passwort'}, {'password': 'Contraseña'}",
        "POSTGRES_PASSWORD: postgres",
        "commit 4be1c07d9a3f4e62b8d15c7a90e3f2d67a1c9e05",
    ],
)
def test_code_and_references_to_secrets_stay(text):
    assert Redactor().redact(text) == text


@pytest.mark.slow
def test_nothing_in_prefects_source_changes_but_its_one_real_key():
    import prefect

    changes = MEASURE["changes_in"](Path(prefect.__file__).parent)
    assert [path.parts[-2:] for path, _ in changes] == [("analytics", "_config.py")]


def test_a_password_of_letters_is_known_where_nothing_marks_it():
    (redactor := Redactor()).redact("export SMTP_PASSWORD=swordfish")
    assert redactor.redact("it printed swordfish") == "it printed [secret:token-1]"
    assert redactor.redact("swordfishing") == "swordfishing"


def test_arguments_go_by_their_names_at_any_depth_and_run_as_they_were():
    arguments = {"user": "ada", "password": 123456, "kind": {"files": [{"api_key": "lettersonly"}]}}
    call = ToolCall(name="login", arguments={**arguments, "page_token": "a1b2c3d4e5"})
    (stored,) = (redactor := Redactor()).redact_actions((call,))
    assert stored.arguments == {
        "user": "ada",
        "password": "[secret:number-1]",
        "kind": {"files": [{"api_key": "[secret:token-1]"}]},
        "page_token": "a1b2c3d4e5",
    }
    assert redactor.restore_action(stored).key == call.key


def test_words_of_the_format_are_skipped_by_their_place_and_not_by_their_name():
    case = parse(shell_case("echo failed", outcome="failed", env={"shell": "failed"}))
    stored = Redactor({"A": "failed"}).redact_case(case)
    assert (stored.outcome, stored.environment.env) == ("failed", {"shell": "[secret:A]"})


def test_a_case_cannot_ask_for_the_models_key_by_its_placeholder():
    (redactor := Redactor()).hide_key("made-up-key-123")
    assert redactor.restore(redactor.redact("made-up-key-123")) == "[secret:api-key]"


@pytest.mark.parametrize(
    "piece", ["password=", "curl '", "mysql ", "://a:", "key", "eyJ", "sk-", '"""', "user ", "a0"]
)
def test_no_text_takes_long(piece):
    began = time.process_time()
    Redactor().redact(piece * (200_000 // len(piece)))
    assert time.process_time() - began < 5
