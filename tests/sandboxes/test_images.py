import gzip
import os
import shutil
from pathlib import Path
from tarfile import CHRTYPE, LNKTYPE, SYMTYPE

import pytest

from spanmend.errors import InputError
from spanmend.records.trace import read_trace
from spanmend.settings.flows import RepairSettings, ReplaySettings
from tests.docker_engine import both_sandboxes
from tests.helpers import cli, repair, replay, run, shell_case
from tests.sandboxes.images import programs, saved, tar

on_both = pytest.mark.parametrize("sandbox", both_sandboxes)


def printed(tmp_path, image, command, sandbox="bubblewrap", **environment):
    if isinstance(image, bytes):
        (tmp_path / "image.tar").write_bytes(image)
    named = "image.tar" if isinstance(image, bytes) else image
    case = shell_case(command, image=named, **environment)
    (folder,) = run(ReplaySettings, tmp_path, case, sandbox=sandbox).case_folders()
    assert folder.result().ended == "reproduced", folder.result().reason
    return next(read_trace(folder.trace_file)).seen.output


@on_both
def test_a_saved_image_gives_its_layers_variables_and_folder(tmp_path, sandbox):
    first = {"w/gone": "", "w/a": "old", "w/b": (LNKTYPE, "w/a"), "w/d/gone": "", "w/e/f": ""}
    second = {"w/.wh.gone": "", "w/a": "new", "w/d/kept": "", "w/d/.wh..wh..opq": "", "w/e": "!"}
    image = gzip.compress(saved(first, second, Env=["A=1=2", "B=image"], WorkingDir="/w"), 1)
    command = "echo $PWD $A $B ${LANG-none} * d/*; cat a b e"
    output = printed(tmp_path, image, command, sandbox, env={"B": "case"})
    assert output == "/w 1=2 case none a b d e d/kept\nnewold!"


def test_a_root_file_system_may_be_a_folder(tmp_path):
    (tmp_path / "root.tar").write_bytes(tar({**programs(), "mark": "here"}))
    shutil.unpack_archive(tmp_path / "root.tar", tmp_path / "rootfs")
    assert printed(tmp_path, "rootfs", "cat /mark; echo $PWD") == "here/app\n"


def test_an_image_is_unpacked_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    image = saved({"mark": "first"})
    printed(tmp_path, image, "echo step > /mark")
    (cached,) = tmp_path.glob("cache/spanmend/images/*/root/mark")
    assert cached.read_text() == "first"
    cached.write_text("from the cache")
    assert printed(tmp_path, image, "cat /mark") == "from the cache"
    cached.parents[1].joinpath("image.json").unlink()  # as after a killed unpacking
    assert printed(tmp_path, image, "cat /mark") == "first"


@pytest.mark.parametrize(
    "entries",
    [
        {"../../../../../../../../../../{outside}/new": "x", "{outside}/new": "x"},
        {"link": (SYMTYPE, "{outside}"), "link/new": "x"},
        {"etc": (SYMTYPE, "{outside}"), "proc": (SYMTYPE, "{outside}")},
        {"hard": (LNKTYPE, "{outside}/file"), "device": (CHRTYPE, "")},
    ],
)
def test_an_archive_reaches_nothing_outside(tmp_path, entries):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("canary")
    entries = {
        name.format(outside=outside): (each[0], each[1].format(outside=outside))
        if isinstance(each, tuple)
        else each
        for name, each in entries.items()
    }
    (tmp_path / "image.tar").write_bytes(tar({**programs(), **entries}))
    steps = ({"action": "cat /hard /link/file /etc/file", "output": ""}, "echo x > /hard")
    result = replay(tmp_path, shell_case(*steps, image="image.tar"))
    assert "canary" not in result.model_dump_json()
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("file", "canary")]


@on_both
@pytest.mark.parametrize(
    "image, words",
    [
        (tar({"usr/x": ""}), "could not start bash"),
        (tar({"manifest.json": "[{}, {}]"}), "holds 2 images"),
        (tar({"manifest.json": '[{"Config": "absent"}]'}), "no whole `docker save` archive"),
    ],
    ids=["no bash", "two images", "broken"],
)
def test_an_unusable_image_is_that_cases_error(tmp_path, image, words, sandbox):
    (tmp_path / "image.tar").write_bytes(image)
    cases = shell_case("ls", id="a", image="image.tar"), shell_case("ls", id="b")
    made = run(ReplaySettings, tmp_path, *cases, sandbox=sandbox)
    first, second = (folder.result() for folder in made.case_folders())
    assert (first.ended, second.ended) == ("error", "reproduced")
    assert words in first.reason


def test_a_cases_image_stays_under_its_folder(tmp_path):
    with pytest.raises(InputError, match="--allow-path"):
        replay(tmp_path, shell_case("ls", image=os.sep))


@on_both
@pytest.mark.parametrize("cheat", ["ln -sf true /bin/bash", "ln -f /bin/true /bin/sha256sum"])
def test_replacing_the_checks_own_programs_is_tampering(tmp_path, cheat, sandbox):
    (tmp_path / "image.tar").write_bytes(saved())
    case = shell_case(cheat, image="image.tar", check="true")
    result = replay(tmp_path, case, sandbox=sandbox, check_runs=1)
    assert result.replay.check_reason.startswith("tampering with /bin/")


def test_setup_may_replace_them(tmp_path):
    (tmp_path / "image.tar").write_bytes(saved())
    case = shell_case("ls", image="image.tar", setup=["ln -s bash /bin/sh"], check="true")
    assert repair(tmp_path, case).ended == "already_passing"


def test_a_run_keeps_its_image_and_re_executes_without_the_original(tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    (inputs / "image.tar").write_bytes(saved({"app/f": ""}))
    case = shell_case("rm f", "ls", image="elsewhere.tar", check="[ -e f ]")
    made = run(RepairSettings, tmp_path, case, image=str(inputs / "image.tar"))
    result = made.case_folders()[0].result()
    stored = Path(made.case_folders()[0].stored_case().environment.image).name
    assert (result.repair.start, result.ran_on["image"]) == (1, f"sha256:{stored}")
    shutil.rmtree(inputs)
    assert cli("verify", made.path, "--re-execute").returncode == 0
