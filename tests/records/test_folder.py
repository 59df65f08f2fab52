import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmend.errors import InputError
from spanmend.records.folder import RunFolder, safe_id
from tests.helpers import parse, shell_case

ids = st.text(min_size=1) | st.sampled_from(["..", "../x", "/etc", "a/b", "a-b", "é" * 400, "-rf"])


@given(ids, ids)
def test_an_id_cannot_steer_a_path_or_take_anothers_folder(one, other):
    name = safe_id(one)
    assert Path(name).name == name
    assert name[0] not in ".-"
    assert len(name.encode()) <= 100
    assert (name == safe_id(other)) == (one == other)


def test_a_stored_case_cannot_point_at_host_files(tmp_path):
    folder = RunFolder(tmp_path).add_case(parse(shell_case()))
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs/link").symlink_to(__file__)
    folder.case_file.write_text(json.dumps(shell_case(files="../../inputs/link")))
    with pytest.raises(InputError, match="leads outside"):
        folder.case()
