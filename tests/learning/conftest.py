import pytest

from spanmend.settings.flows import RepairSettings
from tests.helpers import run
from tests.learning.failures import alike_failures


@pytest.fixture(scope="session")
def alike(tmp_path_factory, own_prefect_home):
    return run(RepairSettings, tmp_path_factory.mktemp("alike"), *alike_failures())
