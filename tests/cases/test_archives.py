import io
import subprocess
import tarfile

import pytest

from spanmend.cases.archives import write_archive
from spanmend.errors import InputError


def sparse(folder, size):
    folder.mkdir()
    with (folder / "holes").open("wb") as file:
        file.truncate(size)
    subprocess.run(["tar", "-Scf", folder.with_suffix(".tar"), "-C", folder, "."], check=True)
    return folder, folder.with_suffix(".tar")


def test_a_sparse_file_that_would_fill_the_disk_is_refused_before_it_is_written(tmp_path):
    for source in sparse(tmp_path / "start", 1200 * 1024**2):
        with pytest.raises(InputError, match=f"{source} expands.*holes"):
            write_archive(source, target := io.BytesIO())
        assert target.tell() < 20_000


def test_a_small_sparse_file_is_stored_whole(tmp_path):
    write_archive(sparse(tmp_path / "start", 1024**2)[1], target := io.BytesIO())
    with tarfile.open(fileobj=io.BytesIO(target.getvalue())) as archive:
        assert archive.extractfile("./holes").read() == bytes(1024**2)
