import pytest

from spanmend.settings.flows import RepairSettings
from tests.browser import chromium
from tests.helpers import run, shell_case
from tests.reports.pages import HOSTILE


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    mend = {"check": "test -e f", "reference": ["touch f"]}
    return run(
        RepairSettings,
        tmp_path_factory.mktemp("it's a [glob]*"),
        shell_case(f"rm -f f # {HOSTILE}\n```\n# <img src=y>", id=HOSTILE, **mend),
        shell_case({"action": "ls", "exit_code": 0, "output": ""}, id="matched", **mend),
        shell_case("ls", id="unrepairable", check="false"),
        shell_case("ls", id="passing", check="true"),
        shell_case(
            {"action": "ls", "exit_code": 1, "output": HOSTILE}, id="divergent", check="false"
        )
        | {"task": HOSTILE},
        shell_case("ls", id="unchecked"),
        shell_case("ls", id="broken", check="false", setup=["false"]),
    )
