import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmend.cases.actions import ToolCall
from spanmend.redaction.finding import is_secret_variable
from spanmend.redaction.redactor import Redactor
from spanmend.settings.flows import FixSettings, RepairSettings, ReplaySettings
from tests.helpers import DATA, cli, files_with, is_really, replay, run, shell_case
from tests.models.scripted import says, serving

# Made up, and put together here so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "a1B2" * 9
VALUE = "fake-canary-123"


def test_a_printed_secret_is_in_no_file(tmp_path):
    made = run(ReplaySettings, tmp_path, DATA / "replay/prints-a-secret.json", strict=True)
    folder = made.case_folder("prints-a-secret")
    assert (folder.result().ended, folder.result().re_executable) == ("reproduced", True)
    assert folder.case().environment.env == {"API_TOKEN": "[secret:API_TOKEN]"}
    assert "[secret:API_TOKEN]" in folder.trace_file.read_text()
    assert files_with(made, VALUE) == []


@pytest.mark.slow
def test_a_secret_variable_is_used_as_it_is_and_supplied_again_only_by_the_operator(tmp_path):
    case = shell_case(
        {"action": "echo $API_TOKEN", "exit_code": 0, "output": f"{VALUE}\n"},
        env={"API_TOKEN": VALUE},
        check=f"echo $API_TOKEN; {is_really('$(<f)', VALUE)}",
        reference=["echo $API_TOKEN > f"],
    )
    made = run(RepairSettings, tmp_path, case, strict=True)
    assert (made.case_folder("case").result().ended, files_with(made, VALUE)) == ("repaired", [])
    unasked = cli("verify", made.path, "--re-execute", env={"API_TOKEN": VALUE})
    assert (unasked.returncode, "--secret API_TOKEN" in unasked.stdout) == (1, True)
    supplied = cli(
        "verify", made.path, "--re-execute", "--secret", "API_TOKEN", env={"API_TOKEN": VALUE}
    )
    assert supplied.returncode == 0
    assert "--secret API_TOKEN" in replay(tmp_path, made.path).warnings[0]


def test_a_token_in_an_action_runs_as_it_is_and_marks_the_case(tmp_path):
    case = shell_case(f"echo {TOKEN} | tee f", "rm f", check=is_really("$(<f)", TOKEN))
    made = run(RepairSettings, tmp_path, case)
    result = made.case_folder("case").result()
    assert (result.ended, result.re_executable, files_with(made, TOKEN)) == ("repaired", False, [])
    assert "not re-executable" in replay(tmp_path, made.path).reason
    ran = cli("verify", made.path, "--re-execute")
    assert (ran.returncode, "cannot be re-executed" in ran.stdout) == (1, True)


def test_no_secret_reaches_a_model_and_its_reply_runs_unchanged(tmp_path):
    other = "ghp_" + "z9Y8" * 9
    prints = f"echo $DB_PASSWORD; echo gh\\p_{TOKEN[4:]} >&2; false"
    case = shell_case(prints, env={"DB_PASSWORD": VALUE}, check=is_really("$(<f)", other))
    with serving(t=[says(f"{prints}; false"), says(f"echo {other} > f")]) as model:
        made = run(FixSettings, tmp_path, {**case, "task": "t"}, fix="loop", **model.settings())
    assert [secret for secret in (VALUE, TOKEN) if secret in str(model.requests)] == []
    assert "[secret:DB_PASSWORD]" in model.prompts("t")[1]
    result = made.case_folder("case").result()
    assert (result.ended, result.re_executable) == ("repaired", False)
    assert files_with(made, VALUE, TOKEN, other) == []


def test_errors_flags_and_clipped_output_keep_no_secret(tmp_path):
    secret = {"env": {"API_TOKEN": VALUE}}
    cut = "head -c 131062 /dev/zero; echo $API_TOKEN; head -c 200000 /dev/zero; false"
    cases = (
        shell_case("false", id="setup", setup=["echo $API_TOKEN; false"], **secret),
        shell_case(cut, id="cut", **secret),
        {"id": "bad", TOKEN: 1},
    )
    made = run(FixSettings, tmp_path, *cases, fix_command=f"echo {VALUE} {TOKEN}")
    assert [folder.result().ended for folder in made.case_folders()] == ["error", "flipped"]
    assert files_with(made, VALUE[:8], TOKEN) == []


@pytest.mark.parametrize(
    "secret",
    [
        TOKEN,
        "AKIA" + "A1B2" * 4,
        "sk-ant-" + "x1Y-" * 12,
        "eyJhbGciOiJub25lIn0" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
        "xoxb-" + "12-34-abCd",
        "-----BEGIN " + "PRIVATE KEY-----\nQUJD\nREVG==\n-----END PRIVATE KEY-----",
    ],
    ids=lambda secret: secret[:4],
)
def test_well_known_shapes_go_whole(secret):
    assert Redactor().redact(f'a "{secret}". b') == 'a "[secret:token-1]". b'


@pytest.mark.parametrize("text", ["export DB_PASSWORD={}; ls", '"api_key": "{}",', "token: {}"])
def test_a_generated_value_under_a_secrets_name_goes(text):
    assert Redactor().redact(text.format("Zx9madeUp771")) == text.format("[secret:token-1]")


def test_the_models_key_goes_from_a_case_that_holds_it(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", VALUE)
    with serving(t=[says("true")]) as model:
        case = {**shell_case(f"echo {VALUE}; false"), "task": "t"}
        made = run(FixSettings, tmp_path, case, **model.settings())
    assert (files_with(made, VALUE), VALUE in model.prompts("t")[0]) == ([], False)


def test_a_password_in_an_address_goes_and_ordinary_text_stays():
    assert Redactor().redact("pg://postgres:postgres@h pg://me:word@h wordy r://:a$b@h") == (
        "pg://postgres:postgres@h pg://me:[secret:token-1]@h wordy r://:[secret:token-2]@h"
    )
    plain = (
        f"task-{'a' * 40} {'0f' * 32} http://host:80/a@b pg://me:$PASS@host key=1 token=next_token"
    )
    assert Redactor().redact(plain) == plain


@pytest.mark.parametrize(
    "name, value, secret",
    [
        ("GITHUB_TOKEN", "x", True),
        ("PGPASSWORD", "x", True),
        ("apiKey", "x", True),
        ("DATABASE_URL", "pg://me:pw@host", True),
        ("NGROK_AUTHTOKEN", "x", True),
        ("clientSecret", "x", True),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("SORT_KEY", "price", False),
        ("MAX_TOKENS", "100000", False),
        ("PWD", "/app", False),
    ],
)
def test_which_variables_look_secret(name, value, secret):
    assert is_secret_variable(name, value) == secret


@given(st.lists(st.sampled_from([VALUE, VALUE * 2, TOKEN, "secret", " ", "]", "é", "\n", "x"])))
def test_redaction_can_be_undone_and_is_not_done_twice(parts):
    redactor = Redactor({"A": VALUE, "B": "secret"})
    redacted = redactor.redact(text := "".join(parts))
    assert (VALUE in redacted, TOKEN in redacted) == (False, False)
    assert (redactor.restore(redacted), redactor.redact(redacted)) == (text, redacted)


def test_an_argument_named_like_a_word_of_the_format_is_redacted_too():
    call = ToolCall(name="send", arguments={"kind": "hunter22", "files": [{"why": "hunter22"}]})
    (stored,) = Redactor({"KEY": "hunter22"}).redact_actions((call,))
    assert stored.arguments == {"kind": "[secret:KEY]", "files": [{"why": "[secret:KEY]"}]}


def test_the_names_of_tests_that_must_pass_are_no_passwords(tmp_path):
    check = {"command": "true", "runner": "sympy", "must_pass": ["test_issue_6194"]}
    stored = run(RepairSettings, tmp_path, shell_case(check=check)).case_folder("case").case()
    assert (stored.check.must_pass, stored.re_executable) == (("test_issue_6194",), True)
