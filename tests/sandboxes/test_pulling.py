"""Images by name on bubblewrap, with no engine. Every registry and name is the test's own."""

import logging
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from spanmend.sandboxes import skopeo
from tests.helpers import (
    SPANMEND,
    cli_process,
    eventually,
    processes_with,
    replay,
    shell_case,
    write_cases,
)
from tests.sandboxes.images import described, programs, tar
from tests.sandboxes.registry import digest, registry

needs_skopeo = pytest.mark.skipif(not shutil.which("skopeo"), reason="run `make skopeo`")


@pytest.fixture(autouse=True)
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a:cache"))


@pytest.fixture
def served():
    with registry() as made:
        yield made


@pytest.fixture
def no_skopeo(monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "skopeo" else which(name))


def marked(image, mark="pulled"):
    return shell_case({"action": "cat /mark", "output": mark}, image=image)


def layers(mark="pulled"):
    return tar(programs()), tar({"mark": mark})


@pytest.mark.slow
@needs_skopeo
def test_an_image_is_pulled_once_and_then_comes_from_the_cache(tmp_path, served, request):
    last = tar({"w/.wh.gone": "", "w/new": ""})
    id = served.add("tiny", *layers(), tar({"w/gone": ""}), last, Env=["A=1"], WorkingDir="/w")
    step = {"action": "cat /mark; echo $A $PWD *; ls /usr", "output": "pulled1 /w new\n"}
    case = shell_case(step, image=f"{served.address}/tiny")
    first = replay(tmp_path, case, strict=True)
    assert (first.ended, first.ran_on) == ("reproduced", {"sandbox": "bubblewrap", "image": id})
    assert not [*tmp_path.glob("*cache/spanmend/images/*.download")]

    served.asked.clear()
    request.getfixturevalue("no_skopeo")
    for again in (replay(tmp_path, case, strict=True), replay(tmp_path, case, image=id)):
        assert (again.ended, again.ran_on, served.asked) == ("reproduced", first.ran_on, [])


@pytest.mark.slow
@needs_skopeo
def test_layers_may_be_zstd_and_may_repeat(tmp_path, served):
    served.add("tiny", *layers(), tar({"mark": "between"}), layers()[1], zstd=True)
    result = replay(tmp_path, marked(f"{served.address}/tiny"))
    assert result.ended == "reproduced", result.reason


@pytest.mark.slow
@needs_skopeo
def test_two_processes_share_one_pull(tmp_path):
    with registry(pause=0.2) as served, ThreadPoolExecutor(2) as threads:
        served.add("tiny", *layers())
        cases = write_cases(tmp_path, marked(f"{served.address}/tiny"))
        flags = "replay", cases, "--no-prefect", "--jobs", "1", "--out"
        ran = [*threads.map(lambda out: cli_process(*flags, tmp_path / out), "ab")]
    assert [(each.returncode, "reproduced" in each.stdout) for each in ran] == [(0, True)] * 2
    assert served.asked.count("/v2/tiny/manifests/latest") == 1


@pytest.mark.slow
@needs_skopeo
def test_a_killed_run_ends_its_pull_and_the_next_one_starts_anew(tmp_path):
    with registry(pause=1) as served:
        served.add("tiny", *layers())
        name = f"{served.address}/tiny"
        cases = write_cases(tmp_path, marked(name))
        flags = "--no-prefect", "--jobs", "1", "--out", tmp_path / "killed"
        with subprocess.Popen([SPANMEND, "replay", cases, *flags]) as process:
            eventually(lambda: sum("/blobs/" in path for path in served.asked) > 1)
            process.send_signal(signal.SIGKILL)
        eventually(lambda: not processes_with(f"docker://{name}"), seconds=3)
        served.pause = 0
        assert replay(tmp_path, marked(name)).ended == "reproduced"


@pytest.mark.slow
@needs_skopeo
def test_a_name_may_have_both_a_tag_and_a_digest(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(skopeo, "_SECONDS_BETWEEN_PROGRESS", 0.05)
    caplog.set_level(logging.INFO, "spanmend")
    with registry(pause=0.05) as served:
        served.add("tiny", *layers())
        pinned = digest(served.served["/v2/tiny/manifests/latest"])
        served.add("tiny", *layers("a later one"))
        result = replay(tmp_path, marked(f"{served.address}/tiny:latest@{pinned}"))
    assert result.ended == "reproduced", result.reason
    assert any(message.endswith("MB so far") for message in caplog.messages)


@pytest.mark.slow
@needs_skopeo
def test_files_are_never_cached_under_the_id_of_other_files(tmp_path, served):
    served.add("wrong", *layers("others"), description=described(layers()))
    served.add("right", *layers())
    wrong = replay(tmp_path, marked(f"{served.address}/wrong"))
    assert (wrong.ended, "layers are not those" in wrong.reason) == ("error", True)
    assert replay(tmp_path, marked(f"{served.address}/right")).ended == "reproduced"


@needs_skopeo
def test_an_image_that_the_registry_lacks_is_an_error(tmp_path, served):
    result = replay(tmp_path, marked(f"{served.address}/absent"))
    assert result.ended == "error"
    assert f"{served.address}/absent is not available" in result.reason
    assert "skopeo could not pull it" in result.reason


def test_an_image_is_never_silently_swapped_for_the_hosts_programs(tmp_path, served, no_skopeo):
    result = replay(tmp_path, shell_case("ls", image=f"{served.address}/tiny"))
    assert result.ended == "error"
    for words in (f"{served.address}/tiny", "apt-get install skopeo", "Docker", "--image host"):
        assert words in result.reason


def test_an_id_is_not_taken_for_a_name(tmp_path, no_skopeo):
    assert "id cannot be pulled" in replay(tmp_path, shell_case("ls", image=digest(b""))).reason


def test_a_log_whose_image_cannot_be_had_is_not_run_without_one(tmp_path):
    result = replay(tmp_path, shell_case("ls", missing_image="x.sif"))
    assert (result.ended, "x.sif" in result.reason) == ("error", True)


@pytest.mark.parametrize("named", [{"image": "127.0.0.1:1/tiny"}, {"missing_image": "x.sif"}])
def test_the_operator_may_ask_for_the_hosts_programs(tmp_path, no_skopeo, named):
    case = shell_case({"action": "test -x /usr/bin/sed && echo $LANG", "output": "C.UTF-8\n"})
    case["environment"] |= named
    result = replay(tmp_path, case, image="host")
    assert (result.ended, result.ran_on) == ("reproduced", {"sandbox": "bubblewrap"})


@pytest.mark.parametrize(
    "name, plain",
    [
        ("127.0.0.1:5000/a", True),
        ("127.8.9.1/a/b:1", True),
        ("localhost:5000/a", True),
        ("localhost/a", True),
        ("localhost:5000", False),
        ("localhost.invalid/a", False),
        ("127.0.0.1.invalid:5000/a", False),
        ("127.0.0.999/a", False),
        ("192.0.2.1:5000/a", False),
        ("a/127.0.0.1/b", False),
        ("a", False),
    ],
)
def test_only_a_registry_on_loopback_may_lack_tls(name, plain):
    assert skopeo.is_on_loopback(name) == plain


@needs_skopeo
def test_any_other_registry_needs_tls(tmp_path, served, monkeypatch):
    monkeypatch.setattr(skopeo, "is_on_loopback", lambda name: False)
    served.add("tiny", tar({"mark": ""}))
    result = replay(tmp_path, marked(f"{served.address}/tiny"))
    assert (result.ended, "HTTPS" in result.reason, served.asked) == ("error", True, [])


@pytest.mark.slow
@needs_skopeo
def test_the_doctor_tells_of_skopeo(request):
    from spanmend.cli import health  # It imports Prefect.

    assert health.check_skopeo().state == "works"
    request.getfixturevalue("no_skopeo")
    found = health.check_skopeo()
    assert (found.state, "apt-get install skopeo" in found.detail) == ("absent", True)
