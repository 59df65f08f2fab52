import pytest

from tests.sessions.scripted import Desk


@pytest.fixture(params=["claude", "codex"])
def desk(request, tmp_path, monkeypatch):
    return Desk(tmp_path, request.param, monkeypatch)


@pytest.fixture
def claude(tmp_path, monkeypatch):
    return Desk(tmp_path, "claude", monkeypatch)
