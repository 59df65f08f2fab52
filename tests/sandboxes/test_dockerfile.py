"""What is told of a Dockerfile and its folder without an engine."""

import io
import tarfile

import pytest

from spanmend.sandboxes.docker import dockerfile
from spanmend.sandboxes.image_archive import is_build_context
from spanmend.settings.flows import ReplaySettings
from tests.helpers import files_with, run, shell_case
from tests.sandboxes.images import tar

URL = "http://127.0.0.1:1/file"


@pytest.mark.parametrize(
    "names, is_one",
    [
        (["Dockerfile"], True),
        (["./Dockerfile", "bin/tool", "usr/local/bin/tool", "manifest.json"], True),
        (["Dockerfile", "usr/bin/bash"], False),
        (["./bin/bash", "Dockerfile"], False),
        (["app/Dockerfile"], False),
    ],
)
def test_a_dockerfiles_folder_is_told_from_a_root_file_system(names, is_one):
    with tarfile.open(fileobj=io.BytesIO(tar(dict.fromkeys(names, "")))) as archive:
        assert is_build_context(archive) == is_one


@pytest.mark.parametrize(
    "text",
    [
        f"ADD {URL} /f",
        f"  add --chown=0:0 local {URL} /d/",
        f'ADD ["{URL}","/f"]',
        'ADD ["http\\u003a//127.0.0.1/f", "/f"]',
        f"AD\\\r\n# a comment\r\n\r\nD \\  \r\n{URL} /f\r\n",
        f"\ufeffONBUILD ADD {URL} /f",
        f"ARG FROM={URL}\nADD $FROM /f",
        f"# escape=`\nRUN echo \\\nADD {URL} /f",
        f"RUN echo \\\\\nADD {URL} /f",
        f"# a comment \\\nADD {URL} /f",
    ],
)
def test_an_add_that_may_download_is_found(text):
    with pytest.raises(dockerfile.Download):
        dockerfile.refuse_urls(text)


def test_an_ordinary_dockerfile_needs_no_network():
    text = f"""ARG VERSION=3.12
        ARG BASE="own/python:${{VERSION}}"
        FROM --platform=linux/amd64 $BASE AS Tools
        # ADD {URL} /f
        ADD --chown=1000:1000 files.tar $HOME/
        RUN git \\
            add $FILE {URL} && python -c "1 << 2; \\
        from os import path"
        from tools
        FROM scratch
        FROM other:1
    """
    dockerfile.refuse_urls(text)
    bases = [(each.name, each.platform) for each in dockerfile.base_images(text)]
    assert bases == [("own/python:3.12", "linux/amd64"), ("other:1", None)]
    assert dockerfile.here_document_in(text) is None


@pytest.mark.parametrize(
    "text", ["FROM $A", "ARG A=a\nARG A\nFROM $A", "ARG A=a\nARG B=b A=c\nFROM $A", "FROM ${A:-a}"]
)
def test_a_base_image_is_never_guessed(text):
    with pytest.raises(dockerfile.Download):
        list(dockerfile.base_images(text))


@pytest.mark.parametrize("first", ["RUN <<END", "RUN cat > f <<-'END'", 'COPY <<"END" /f'])
def test_a_here_document_is_found(first):
    assert dockerfile.here_document_in(f"FROM a\n{first}\ntext\nEND\n") == first


@pytest.mark.slow
def test_with_no_engine_the_case_says_what_to_do_and_its_secrets_stay_out(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    (folder := tmp_path / "environment/opt").mkdir(parents=True)
    (folder / ".env").write_text("DB_PASSWORD=q8Zr2LmX9vKt4Wb7\n")
    (folder.parent / "Dockerfile").write_text("FROM scratch\nCOPY opt /opt\n")
    made = run(ReplaySettings, tmp_path, shell_case("ls", image="environment/"))
    result = made.case_folders()[0].result()
    assert result.ended == "error"
    for words in ("Dockerfile", "Start Docker", "docker save", "--image host"):
        assert words in result.reason
    assert not files_with(made, "q8Zr2LmX9vKt4Wb7")
