import pytest

from spanmend.environments.shell import inventory
from spanmend.settings.flows import FixSettings
from spanmend.stages.verify import changed_files
from tests.helpers import repair, run, shell_case

QUICK = {"proposer": ["reference"], "max_span_length": 0, "check_runs": 1}


def mended(*steps, by, **environment):
    return shell_case(*steps, check="touch litter; test -e ok", reference=[by], **environment)


@pytest.mark.parametrize("no_snapshots", [False, True])
@pytest.mark.slow
def test_content_modes_and_links_count_and_times_do_not(tmp_path, no_snapshots):
    setup = ["for f in kept gone edited mode; do echo 1 > $f; done; ln -s kept link"]
    by = (
        "touch ok kept 'new\nline'; rm gone; echo 2 > edited; chmod +x mode; ln -sf mode link; "
        "mkdir empty full .git; touch full/f .git/index; mkfifo pipe"
    )
    result = repair(tmp_path, mended(by=by, setup=setup), no_snapshots=no_snapshots, **QUICK)
    assert result.changed_files.paths == {
        **dict.fromkeys(["ok", "new\nline", "empty/", "full/f", "pipe"], "added"),
        **dict.fromkeys(["edited", "mode", "link"], "modified"),
        "gone": "removed",
    }


def test_an_archive_counts_by_what_it_holds(tmp_path):
    pack = "touch -d @$RANDOM$RANDOM f; tar -cf f.tar f; tar -czf f.tgz f; gzip -k f"
    step = f"echo 1 > f; {pack}; touch ok2; tar -czf oks.tar.gz ok*; echo $(ls ok*) > bad.zip"
    result = repair(tmp_path, mended(step, by="touch ok"), **QUICK)
    assert result.changed_files.paths == {
        "bad.zip": "modified",
        "ok": "added",
        "oks.tar.gz": "modified",
    }


def test_a_secret_in_a_path_is_taken_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", secret := "made-up-4f9a1c77e2")
    case = mended(by=f"touch ok {secret}")
    changed = repair(tmp_path, case, secret=["TOKEN"], **QUICK).changed_files
    assert (len(changed.paths), secret in str(changed)) == (2, False)


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_PATHS"])
def test_a_workdir_that_is_too_large_leaves_them_unknown(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(inventory, limit, 1)
    result = repair(tmp_path, mended(by="seq 9 > ok; touch f"), **QUICK)
    assert (result.ended, result.changed_files) == ("repaired", None)


def test_a_fix_names_them_too(tmp_path):
    case = shell_case("false", check="test -e ok")
    (folder,) = run(FixSettings, tmp_path, case, fix_command="touch ok").case_folders()
    assert folder.result().changed_files.paths == {"ok": "added"}


def test_past_200_they_are_only_counted():
    changed = changed_files({}, {f"{number:03d}": "f" for number in range(250)}, str)
    assert (max(changed.paths), changed.more) == ("199", 50)
