"""How an image that a flag, a case or a log names reaches the case."""

import json

import pytest

from tests.helpers import cli, shell_case, write_cases


@pytest.mark.parametrize("by_flag", [True, False])
def test_a_dockerfiles_folder_is_not_taken_for_an_images_name(tmp_path, by_flag):
    (folder := tmp_path / "task/environment").mkdir(parents=True)
    (folder / "Dockerfile").write_text("FROM scratch\n")
    flags = ("--image", "task/environment") if by_flag else ()
    cases = write_cases(tmp_path, shell_case("ls", image=None if by_flag else "task/environment"))
    case = json.loads(cli("import", cases, *flags, cwd=tmp_path).stdout)
    assert case["environment"]["image"] == str(folder)
