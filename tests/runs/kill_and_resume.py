"""Runs a batch for each seed, killing it at seeded writes and resuming it until it is done."""

import json
import os
import random
import signal
import sys
from itertools import count

import spanmend.models.client  # noqa: F401 - so that no child pays for importing it
from spanmend.flows.plain import run_plainly
from spanmend.settings.flows import RepairSettings

KILLS = 3


def run_until(writes, settings):
    """Returns whether it was killed, and how many writes it made if not."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        made = count(1)

        def on_event(event, arguments):
            opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            changes = opens_to_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
            if changes and settings.out in str(arguments[0]) and next(made) == writes:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(on_event)
        run_plainly(settings)
        os.write(writing, b"%d" % next(made))
        os._exit(0)
    os.close(writing)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), status
    return bool(status), int(os.read(reading, 20) or 0)


def main(folder, seeds, given):
    def settings(name):
        return RepairSettings(**json.loads(given), out=f"{folder}/{name}", model=name)

    _, writes = run_until(0, settings("whole"))
    kills = {}
    for seed in range(int(seeds)):
        dice, name = random.Random(seed), f"seed-{seed}"
        # The first kills are spread evenly, from reading the input to sealing the run.
        points = [1 + int((seed + dice.random()) * (writes - 1) / int(seeds))]
        points += [dice.randrange(1, writes // 2) for _ in range(KILLS - 1)]
        kills[name] = sum(run_until(point, settings(name))[0] for point in [*points, 0])
    print(json.dumps(kills))


if __name__ == "__main__":
    main(*sys.argv[1:])
