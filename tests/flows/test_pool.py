import subprocess
import sys

import pytest

LOCK_NEVER_RELEASED = """
from spanmend.flows.pool import task_pool
with task_pool(1) as runner:
    runner._subprocess_message_queue._wlock.acquire()
"""


@pytest.mark.slow
def test_python_exits_though_a_killed_worker_keeps_the_lock_on_events():
    assert subprocess.run([sys.executable, "-c", LOCK_NEVER_RELEASED], timeout=120).returncode == 0
