"""This process stands in for a cluster's worker."""

from spanmend.flows.pipelines import replay_case
from spanmend.records.seal import is_sealed
from spanmend.runs.elsewhere import leased
from spanmend.runs.opening import open_run
from spanmend.runs.sharing import JobShard, in_hand
from spanmend.settings.flows import ReplaySettings
from spanmend.settings.vault import Vault
from spanmend.tasks.plain import Tasks
from tests.helpers import shell_case, write_cases


def work_on(job):
    for each in in_hand(JobShard([job])):
        replay_case(each, Tasks(Vault().without_signing_key()))


def test_what_was_finished_is_sealed_and_a_task_that_outlives_its_flow_does_nothing(tmp_path):
    cases = write_cases(tmp_path, shell_case("ls", id="a"), shell_case("ls", id="b"))
    settings = ReplaySettings(inputs=[str(cases)], out=str(tmp_path / "run"))
    with open_run(settings, Vault()) as batch:
        with leased(batch.jobs, Vault().signing_key(settings)) as (first, late):
            work_on(first)
            assert not is_sealed(first.folder)
        assert is_sealed(first.folder)
    with open_run(settings, Vault()) as resumed, leased(resumed.jobs, None):
        work_on(late)
        assert not late.folder.trace_file.exists()
