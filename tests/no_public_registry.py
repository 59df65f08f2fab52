"""Logs name public images, and a test that replays one must not pull it."""

import os
import shlex
import shutil

import pytest

_GUARD = """#!/bin/sh
for word; do
    case $word in
    docker://127.0.0.1:*) ;;
    docker://*) echo "a test may pull only from 127.0.0.1, and not $word" >&2; exit 1 ;;
    esac
done
exec {skopeo} "$@"
"""


@pytest.fixture(scope="session", autouse=True)
def no_public_registry(tmp_path_factory):
    """Put a skopeo on PATH that refuses every registry but a test's own."""
    with pytest.MonkeyPatch.context() as patch:
        if skopeo := shutil.which("skopeo"):
            guard = tmp_path_factory.mktemp("programs") / "skopeo"
            guard.write_text(_GUARD.format(skopeo=shlex.quote(skopeo)))
            guard.chmod(0o755)
            patch.setenv("PATH", str(guard.parent), prepend=os.pathsep)
        yield
