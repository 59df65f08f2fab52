"""A flag is honoured or refused."""

import json
import socket

import pytest

from spanmend.errors import InputError
from spanmend.settings.flows import FixSettings, RepairSettings, ReplaySettings
from tests.helpers import DATA, cli, repair, replay, run, shell_case

MODEL = {"model": "m", "base_url": "http://127.0.0.1:9/v1"}


@pytest.mark.parametrize(
    "kind, flags, needs",
    [
        (FixSettings, {"input_price": 1, "max_cost": 1, **MODEL}, "--output-price"),
        (FixSettings, {"output_price": 1, **MODEL}, "--input-price"),
        (FixSettings, {"fix_attempts": 3, **MODEL}, "--fix loop"),
        (FixSettings, {"no_feedback": True, "fix": "generate", **MODEL}, "--fix loop"),
        (FixSettings, {"repeat": 2}, "`explain` or `repair`"),
        (RepairSettings, {"fix_attempts": 5}, "the proposer `model`"),
        (RepairSettings, {"temperature": 0}, "--model"),
        (RepairSettings, {"max_replacement_length": 2}, "the proposer `donor`"),
        (RepairSettings, {"suffix": "regenerate", "max_span_length": 2, **MODEL}, "--suffix keep"),
        (ReplaySettings, {"python": "/usr/bin/python3"}, "shell cases"),
    ],
)
def test_a_flag_that_needs_another_is_refused_without_it(tmp_path, kind, flags, needs):
    with pytest.raises(InputError, match=f"^--.*{needs}"):
        run(kind, tmp_path, shell_case("ls"), **flags)


@pytest.mark.parametrize("name, value", [("image", "x:1"), ("workdir", "/w"), ("verify", "true")])
def test_what_a_kind_of_case_cannot_take_is_refused(tmp_path, name, value):
    with pytest.raises(InputError, match=f"--{name} cannot be used with a bridge case"):
        replay(tmp_path, DATA / "defaults/tool-arguments/case.yaml", **{name: value})


def test_a_setting_that_is_switched_off_needs_nothing(tmp_path):
    off = {"no_feedback": False, "max_fix_cases": 0, "input_price": 0}
    assert repair(tmp_path, shell_case("ls", check="true"), **off).ended == "already_passing"


def test_a_grant_that_nothing_would_use_is_refused(tmp_path):
    ran = cli("verify", tmp_path, "--allow-network")
    assert (ran.returncode, "it needs --re-execute" in ran.stderr) == (2, True)


def test_a_flag_overrides_a_repeated_run_even_with_its_default_value_but_a_form_does_not(tmp_path):
    case = shell_case({"action": "false", "exit_code": 0}, {"action": "true", "exit_code": 0})
    made = run(ReplaySettings, tmp_path, case, max_divergence=0.5)
    assert replay(tmp_path, made.path, max_divergence=0.1).ended == "diverged"
    form = ReplaySettings(inputs=["x"]).model_dump(exclude={"inputs", "out", "case"})
    assert replay(tmp_path, made.path, **form).ended == "reproduced"


def test_an_imported_log_gets_the_network_that_is_granted(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reach = f": > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        (log := tmp_path / "log.sh").write_text(f"if ({reach}); then touch reached; fi\n")
        for granted in (False, True):
            result = replay(tmp_path, log, verify="test -e reached", allow_network=granted)
            assert result.replay.check_passed is granted


def test_a_run_is_not_reused_once_its_mounted_check_has_changed(tmp_path):
    (script := tmp_path / "check.sh").write_text("true")
    flags = {"mount": str(tmp_path), "verify": f"sh {script}", "out": str(tmp_path / "out")}
    run(ReplaySettings, tmp_path, shell_case("ls"), **flags)
    script.touch()
    run(ReplaySettings, tmp_path, shell_case("ls"), **flags)
    script.write_text("exit")
    with pytest.raises(InputError, match=f"what {tmp_path} holds has changed"):
        run(ReplaySettings, tmp_path, shell_case("ls"), **flags)


def test_nor_is_one_of_the_first_release_which_has_no_digest_of_its_mounts(tmp_path):
    (shown := tmp_path / "shown").mkdir()
    (script := shown / "check.sh").write_text("true")
    flags = {"mount": str(shown), "verify": f"sh {script}", "out": str(tmp_path / "out")}
    made = run(ReplaySettings, tmp_path, shell_case("ls"), **flags)
    stored = json.loads(made.manifest_file.read_text())
    del stored["definition"]["mounts"]
    made.manifest_file.write_text(json.dumps(stored))
    for path in (made.path / "record.cbor", *made.derived_files):
        path.unlink()
    script.write_text("false")
    with pytest.raises(InputError, match="holds has changed"):
        run(ReplaySettings, tmp_path, shell_case("ls"), **flags)


def test_a_run_is_not_reused_once_a_secret_in_its_check_has_changed(tmp_path):
    def with_password(password):
        flags = {"verify": f"DB_PASSWORD={password} true", "out": str(tmp_path / "out")}
        return run(ReplaySettings, tmp_path, shell_case("ls"), **flags)

    assert with_password("wrong0madeup").manifest() == with_password("wrong0madeup").manifest()
    with pytest.raises(InputError, match="a secret in the case case has changed"):
        with_password("right0madeup")
