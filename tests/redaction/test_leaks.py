"""With the default settings, no secret and no private name reaches a run or a model."""

import gzip
import json
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
import zstandard

import spanmend
from spanmend.cli.script import as_script
from spanmend.cli.shell import open_shell
from spanmend.errors import InputError, SpanmendError
from spanmend.flows.plain import run_plainly
from spanmend.models.endpoint import key_from_environment
from spanmend.records.export import repaired_case
from spanmend.records.folder import RunFolder
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.settings.common import SandboxSettings
from spanmend.settings.flows import FixSettings, RepairSettings, ReplaySettings, RunSettings
from tests.helpers import DATA, files_with, is_really, repair, replay, run, shell_case
from tests.models.scripted import Answer, says, serving

DEFAULTS = DATA / "defaults"
VALUE, REMOTE = "Env0madeup9value", "Remote0madeup9"


def test_cases_that_are_left_out_are_only_counted(tmp_path):
    more = (shell_case("echo Globex", id=f"public-{n}", check="true") for n in (2, 3))
    refused = shell_case("ls", id="unchosen", Initech=1)
    made = run(
        RepairSettings, tmp_path, DEFAULTS / "filter", *more, refused, filter="^p.b", limit=1
    )
    assert files_with(made, "Initech", "98000", "private", "salaries", "Globex", "public-2") == []
    assert (made.manifest().left_out, made.manifest().rejected) == ({"filter": 2, "limit": 2}, ())
    opened = spanmend.open_run(made.path)
    assert opened.sql("SELECT cases FROM funnel LIMIT 1") == [{"cases": 5}]
    assert opened.sql("SELECT denominator, left_out FROM rates LIMIT 1") == [
        {"denominator": 1, "left_out": 4}
    ]
    assert stat.S_IMODE(made.path.stat().st_mode) == 0o700


def test_a_case_that_is_left_out_lends_only_its_actions_and_only_if_donors_are_asked_for(tmp_path):
    needy = shell_case("ls", id="needy", check="test -e f")
    passing = shell_case({"action": "touch f", "output": "Initech"}, id="good", check="test -e f")
    made = run(RepairSettings, tmp_path, needy, passing, filter="needy", proposer="donor")
    assert [each.result().ended for each in made.case_folders()] == ["repaired"]
    assert files_with(made, "Initech") == []


def test_a_filter_that_matches_nothing_says_so(tmp_path):
    with pytest.raises(InputError, match="matches the id of none of the 2 cases"):
        run(RepairSettings, tmp_path, DEFAULTS / "filter", filter="nobody")


def test_secrets_of_every_shape_reach_neither_the_run_nor_the_model(tmp_path):
    class Everything(dict):
        def __missing__(self, task):
            return [says("touch ok")]

    with serving() as model:
        model.scripts = Everything()
        made = run(FixSettings, tmp_path, DEFAULTS / "secret-shapes.yaml", at=4, **model.settings())
    assert made.case_folder("shapes").result().ended == "repaired"
    assert (files_with(made, "madeup"), "madeup" in str(model.requests)) == ([], False)
    assert str(model.requests).count("[secret:") == 9


def test_a_tools_password_and_key_are_in_no_file(tmp_path):
    made = run(ReplaySettings, tmp_path, DEFAULTS / "tool-arguments/case.yaml")
    assert (made.case_folder("tool").result().ended, files_with(made, "madeup")) == (
        "reproduced",
        [],
    )


def test_code_is_stored_as_it_is_and_its_repair_re_executes(tmp_path):
    made = run(RepairSettings, tmp_path, DEFAULTS / "code-is-no-secret.yaml")
    assert "token = self.oauth2_token" in made.case_folders()[0].case().actions[0].new
    verified = spanmend.verify(made.path, re_execute=True)
    assert (verified.ok, len(verified.re_executed)) == (True, 1)


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "notes").write_text("old\n")
    (folder / ".gitignore").write_text(".env\n")
    (folder / ".env").write_text(f"SERVICE={VALUE}\nDB_PASSWORD=swordfish\n")
    (folder / ".env").chmod(0o600)
    git(folder, "init", "-q")
    git(folder, "remote", "add", "origin", f"https://ada:{REMOTE}@git.example.com/a.git")
    return folder


def git(folder, *arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True)


def withheld(made):
    return sorted(file.path for file in made.case_folders()[0].case().withheld_files)


@pytest.mark.slow
def test_steps_see_secret_start_files_and_re_execution_asks_only_for_those_it_needs(
    tmp_path, project
):
    sees = ". ./.env; echo $SERVICE $DB_PASSWORD; git remote -v; stat -c %a .env"
    needs = f". ./.env && {is_really('$SERVICE', VALUE)} && test ! -e bad"
    cases = (
        shell_case({"action": sees, "exit_code": 0}, "touch bad", id="needy", check=needs),
        DEFAULTS / "tiny.yaml",
    )
    made = run(RepairSettings, tmp_path, *cases, files=str(project), check_runs=1)
    assert [each.result().ended for each in made.case_folders()] == ["repaired"] * 2
    assert files_with(made, VALUE, REMOTE, "swordfish") == []
    assert withheld(made) == [".env", ".git/config"]
    trace = made.case_folder("needy").trace_file.read_text()
    assert ("git.example.com" in trace, "600" in trace) == (True, True)

    (fault,) = spanmend.verify(made.path, re_execute=True).faults["re_execution"]
    assert fault.startswith("needy: ") and ".env" in fault and "--secret-files" in fault
    assert spanmend.verify(made.path, re_execute=True, secret_files=project).ok

    again = run(ReplaySettings, tmp_path, made.path)
    assert again.case_folder("tiny").result().ended == "repaired"
    assert "--secret-files" in again.case_folder("needy").result().reason
    stored = made.case_folder("needy").path
    assert repair(tmp_path, stored).ended == "excluded"
    assert repair(tmp_path, stored, secret_files=str(project)).ended == "repaired"
    (project / ".env").write_text("SERVICE=other\n")
    assert repair(tmp_path, stored, secret_files=str(project)).ended == "excluded"


@pytest.mark.parametrize("packed", [False, True])
def test_a_secret_is_found_by_name_mode_and_content_and_in_its_copies(tmp_path, project, packed):
    (project / "tests").mkdir()
    (project / "tests/test_login.py").write_text("login(password='tangerine')\n")
    (project / "settings.py").write_text("DB_PASSWORD = 'Code0madeup9'\n")
    (project / "auth.py").write_text("token = self.oauth2_token\n")
    (project / ".env.example").write_text("DB_PASSWORD=\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Begin")
    if packed:
        git(project, "gc", "-q")
    (project / "settings.pyc").write_bytes(b"\0\0Code0madeup9")
    (project / "id_ed25519").write_text("anything")
    (project / "mine").write_text("anything")
    (project / "mine").chmod(0o600)
    (project / "same").hardlink_to(project / "mine")
    case = shell_case({"action": "git show HEAD:settings.py && cat same", "exit_code": 0})
    made = run(ReplaySettings, tmp_path, case, files=str(project))
    assert made.case_folder("case").result().ended == "reproduced"
    in_git = [path for path in withheld(made) if path.startswith(".git/objects")]
    assert len(in_git) == 1 + packed
    assert [path for path in withheld(made) if path not in in_git] == [
        *(".env", ".git/config", "id_ed25519", "mine", "same", "settings.py", "settings.pyc")
    ]
    assert files_with(made, "madeup") == []


def test_a_secret_that_is_only_in_packed_history_or_a_manual_is_withheld(tmp_path, project):
    for password in ("'Old0madeup9'", "os.environ['P']"):
        (project / "settings.py").write_text("x = 1\n" * 50 + f"DB_PASSWORD = {password}\n")
        git(project, "add", ".")
        git(project, "commit", "-qm", "Change")
    git(project, "gc", "-q")
    (project / "docs").mkdir()
    (project / "docs/deploy.md").write_text("mysql -u root -pDocs0madeup9\n")
    made = run(ReplaySettings, tmp_path, shell_case("ls"), files=str(project))
    assert [Path(path).suffix for path in withheld(made)] == ["", "", ".idx", ".pack", ".md"]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_withheld_if_a_file_in_it_would_be(tmp_path, kind):
    def packed(name, content):
        (folder := Path(tempfile.mkdtemp(dir=tmp_path))).joinpath(name).write_bytes(content)
        return Path(shutil.make_archive(f"{folder}.out", kind, folder)).read_bytes()

    secret = {
        "bare-copy": b"Code0madeup9\n",
        "bare-copy.zst": zstandard.compress(b"\n" * 99 + b"Code0madeup9\n" * 9),
        "named.bak": packed(".env", b"SALT=purplemonkey\n"),
        "nested.jar": packed("inner", packed("settings.py", b"DB_PASSWORD = 'Code0madeup9'\n")),
        "torn.gz": gzip.compress(b"It cannot be read to its end.\n")[:-9],
    }
    (start := tmp_path / "start").mkdir()
    for name, content in {**secret, "harmless": packed("notes.txt", b"nothing\n")}.items():
        (start / name).write_bytes(content)
    case = shell_case("echo SALT=purple''monkey")
    made = run(ReplaySettings, tmp_path, case, files=str(start))
    assert (withheld(made), files_with(made, "purplemonkey")) == (list(secret), [])


@pytest.mark.parametrize("packed", [False, True])
def test_an_archive_that_is_only_in_the_history_is_searched(tmp_path, packed):
    (start := tmp_path / "start").mkdir()
    (start / "old.gz").write_bytes(gzip.compress(b"x = 1\n" * 9 + b"DB_PASSWORD = 'Old0madeup9'\n"))
    git(start, "init", "-q")
    git(start, "add", ".")
    git(start, "commit", "-qm", "Begin")
    (start / "old.gz").unlink()
    if packed:
        git(start, "gc", "-q")
    made = run(ReplaySettings, tmp_path, shell_case("ls"), files=str(start))
    assert len(withheld(made)) == 1 + packed


def test_what_is_too_large_to_search_is_withheld(tmp_path, monkeypatch):
    monkeypatch.setattr("spanmend.redaction.secret_files._LARGEST_PACK", 10)
    monkeypatch.setattr("spanmend.redaction.packed_files._MOST_BYTES", 5000)
    (start := tmp_path / "start").mkdir()
    for name, size in (("large.gz", 5001), ("small.gz", 5000)):
        (start / name).write_bytes(gzip.compress(b"a" * size))
    git(start, "init", "-q")
    git(start, "commit", "-qm", "Begin", "--allow-empty")
    git(start, "gc", "-q")
    made = run(ReplaySettings, tmp_path, shell_case("ls"), files=str(start))
    assert [Path(path).suffix for path in withheld(made)] == [".idx", ".pack", ".gz"]
    assert "large.gz" in withheld(made)


def test_every_setting_of_a_secret_file_is_hidden_when_it_is_printed(tmp_path, project):
    (project / ".env").write_text("SALT=purplemonkey\nJWT=hunter2hunter2\nDB_PASS=tiger\nDEBUG=1\n")
    case = shell_case("cat .env; . ./.env; echo $JWT $DB_PASS")
    made = run(ReplaySettings, tmp_path, case, files=str(project))
    assert files_with(made, "purplemonkey", "hunter2", "tiger") == []
    assert "DEBUG=1" in made.case_folder("case").trace_file.read_text()


def test_a_step_that_uses_a_files_secret_re_executes_with_that_file(tmp_path, project):
    case = shell_case("echo swordfish > f", "rm f", check=is_really("$(<f)", "swordfish"))
    made = run(RepairSettings, tmp_path, case, files=str(project), check_runs=1)
    assert files_with(made, "swordfish") == []
    assert "--secret-files" in spanmend.verify(made.path, re_execute=True).faults["re_execution"][0]
    assert spanmend.verify(made.path, re_execute=True, secret_files=project).ok
    with pytest.raises(InputError, match="a script would not do what they did"):
        as_script(repaired_case(made.case_folder("case")), SandboxOptions())
    with pytest.raises(SpanmendError, match="--secret-files"):
        open_shell(made.case_folder("case").case(), 2, SandboxSettings())


def test_a_checks_secret_file_is_withheld_too(tmp_path, project):
    case = shell_case("ls", check={"command": "test -s /check/.env", "files": "project"})
    made = run(RepairSettings, tmp_path, case)
    assert (made.case_folder("case").result().ended, files_with(made, VALUE)) == (
        "already_passing",
        [],
    )


def test_the_models_key_goes_from_what_a_step_prints(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", key := "justlettersinalongkey")
    (shown := tmp_path / "shown").mkdir()
    (shown / "notes").write_text(key)
    case = {**shell_case(f"cat {shown}/notes; false"), "task": "t"}
    with serving(t=[says("true")]) as model:
        options = {"mount": str(shown), "api_key_env": "MY_KEY", **model.settings()}
        made = run(FixSettings, tmp_path, case, **options)
    assert ("[secret:api-key]" in model.prompts("t")[0], files_with(made, key)) == (True, [])


def test_openais_variables_go_to_no_other_address(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", VALUE)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {REMOTE}")
    case = {**shell_case("false"), "task": "t"}
    with serving(t=[says("true")]) as model:
        run(FixSettings, tmp_path, case, **model.settings())
        assert model.keys == {"Bearer none"}
        monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/")
        run(FixSettings, tmp_path, case, **model.settings())
    assert model.keys == {"Bearer none", f"Bearer {VALUE}"}


@pytest.mark.parametrize(
    "address, gets_it",
    [
        ("", True),
        ("https://api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://example.com/api.openai.com", False),
    ],
)
def test_which_addresses_are_openais(monkeypatch, address, gets_it):
    monkeypatch.setenv("OPENAI_API_KEY", VALUE)
    assert key_from_environment("", address).get_secret_value() == VALUE * gets_it


def agent(project, *commands):
    with serving(goal=[*map(says, commands), Answer("DONE")]) as model:
        out = str(project.parent / "run")
        settings = RunSettings(goal="goal", files=str(project), out=out, **model.settings())
        return RunFolder(Path(run_plainly(settings)))


def test_a_patch_of_code_is_delivered_as_it_is(project):
    made = agent(project, "echo 'token = self.oauth2_token' > auth.py")
    git(project, "apply", made.case_folder("run").patch_file)
    assert (project / "auth.py").read_text() == "token = self.oauth2_token\n"


def test_a_patch_with_a_secret_is_delivered_whole_outside_the_run(project):
    made = agent(project, "echo DEBUG=1 >> .env; echo \"password = 'New0madeup9'\" > conf.py")
    folder = made.case_folder("run")
    assert (folder.patch_file.exists(), files_with(made, "madeup")) == (False, [])
    assert "[secret:" in folder.redacted_patch_file.read_text()
    (warning,) = folder.result().warnings
    kept = Path(warning.split(": ")[1].split(". ")[0]).expanduser()
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    git(project, "apply", kept)
    assert (project / "conf.py").read_text() == "password = 'New0madeup9'\n"


def test_a_resumed_agent_never_runs_a_placeholder_in_place_of_its_secret(project):
    writes = "echo \"password = 'New0madeup9'\" > conf.py"
    with serving(goal=lambda prompt: says(writes) if "goal" in prompt else Answer("DONE")) as model:
        out = project.parent / "run"
        settings = RunSettings(goal="goal", out=str(out), **model.settings())
        run_plainly(settings)
        (folder := RunFolder(out).case_folder("run")).result_file.unlink()
        run_plainly(settings)
    assert (folder.patch_file.exists(), len(model.requests["goal"])) == (False, 3)


def test_neither_the_home_folder_nor_a_skipped_files_name_is_stored(tmp_path, monkeypatch, caplog):
    (home := tmp_path / "ada-lovelace").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for folder in ("logs", "tools"):
        (home / folder).mkdir()
    (home / "tools/check.sh").write_text("true")
    (home / "logs/case.json").write_text(json.dumps(shell_case("ls")))
    (home / "logs/broken.json").write_text('{"steps": 1}')
    (home / "logs/layoffs.json").write_text('{"who": 1}')
    flags = {"mount": str(home / "tools"), "verify": f"sh {home}/tools/check.sh"}
    made = run(ReplaySettings, tmp_path, home / "logs", **flags)
    assert (files_with(made, "layoffs"), "layoffs.json" in caplog.text) == ([], True)
    assert not {"run.json", "report.html", "report.md"} & {*files_with(made, "ada-lovelace")}
    assert made.manifest().rejected[0].startswith("~/logs/broken.json")
    assert replay(tmp_path, made.path).replay.check_passed
    own = shell_case("ls", check=flags["verify"])
    made = run(ReplaySettings, tmp_path, own, mount=flags["mount"])
    assert not {"report.html", "report.md"} & {*files_with(made, "ada-lovelace")}
    assert "sh ~/tools/check.sh" in (made.path / "report.html").read_text()
