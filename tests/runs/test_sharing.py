from concurrent.futures import Future
from types import SimpleNamespace

from spanmend.runs.sharing import shards_of, submitted


def jobs(count, small):
    return [SimpleNamespace(name=f"{small}-{n}", small=small) for n in range(count)]


def test_only_small_cases_share_a_task_and_only_when_there_are_many():
    assert [len(each.jobs) for each in shards_of(jobs(5, True), 2)] == [1] * 5
    every = jobs(3, False) + jobs(1000, True)
    shards = list(shards_of(every, 2))
    assert [len(each.jobs) > 1 for each in shards] == [False] * 3 + [True] * 25
    assert [job for shard in shards for job in shard.jobs] == every


def test_the_tasks_that_wait_do_not_grow_with_the_run():
    handed = []

    def submit(shard):
        handed.append(shard)
        (future := Future()).set_result(None)
        return future

    ahead = [len(handed) - done for done, _ in enumerate(submitted(jobs(500, False), 2, submit))]
    assert (len(ahead), max(ahead)) == (500, 16)
