"""This process stands in for a cluster's worker."""

from spanmend.records.seal import is_sealed
from spanmend.runs.elsewhere import leased
from spanmend.runs.opening import open_run
from spanmend.runs.settings import ReplaySettings
from spanmend.runs.vault import Vault
from spanmend.runs.work.dispatch import work_on
from spanmend.runs.work.stages import Stages
from tests.helpers import shell_case, write_cases


def test_what_was_finished_is_sealed_and_a_task_that_outlives_its_flow_does_nothing(tmp_path):
    cases = write_cases(tmp_path, shell_case("ls", id="a"), shell_case("ls", id="b"))
    settings = ReplaySettings(inputs=[str(cases)], out=str(tmp_path / "run"))
    stages = Stages(vault=Vault().without_signing_key())
    with open_run(settings, Vault()) as batch:
        with leased(batch.jobs, Vault().signing_key(settings)) as (first, late):
            work_on(first, stages)
            assert not is_sealed(first.folder)
        assert is_sealed(first.folder)
    with open_run(settings, Vault()) as resumed, leased(resumed.jobs, None):
        work_on(late, stages)
        assert not late.folder.trace_file.exists()
