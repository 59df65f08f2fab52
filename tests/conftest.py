import os

import pytest
from hypothesis import settings

from spanmend.execution import opening
from tests import docker_engine
from tests.no_public_registry import no_public_registry  # noqa: F401 - every test uses it
from tests.prefect_server import running

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a module's fixture go to one worker, so that its run is made only once."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs.values()
        if any(each[-1].scope == "module" for each in fixtures) and not item.get_closest_marker(
            "xdist_group"
        ):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))


@pytest.fixture(scope="session", autouse=True)
def own_prefect_home(tmp_path_factory):
    """No test may reach the developer's own Prefect server, model, engine, key or sessions."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith(("PREFECT_", "OPENAI_", "DOCKER_"))
        ]:
            patch.delenv(name)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        engine = docker_engine.FOLDER or tmp_path_factory.mktemp("no-engine")
        patch.setenv("DOCKER_HOST", f"unix://{engine}/docker.sock")
        patch.setenv("DOCKER_CONFIG", str(tmp_path_factory.mktemp("docker")))
        patch.setenv("DO_NOT_TRACK", "1")
        for store in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
            patch.setenv(store, str(tmp_path_factory.mktemp("no-sessions")))
        patch.setenv("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
        yield


@pytest.fixture(autouse=True)
def short_audits(request, monkeypatch):
    """Most tests get by with the audit of a costly search, and with three runs of a check. Those of
    the verdicts themselves keep the defaults, as does every process that a test starts."""
    if request.path.parent.name not in ("truth", "released"):
        monkeypatch.setattr(opening, "_CHEAP_AUDIT", 0)
        monkeypatch.setattr(opening, "_CHEAP_CHECK_RUNS", 3)


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory, own_prefect_home):
    """Mark its tests `xdist_group("prefect")`, so that only one worker starts it."""
    with running(tmp_path_factory.mktemp("prefect-server")) as server:
        yield server
