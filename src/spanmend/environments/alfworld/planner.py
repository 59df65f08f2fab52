"""ALFWorld's planner, in a process of its own: it has no limit, and cannot be interrupted."""

import json
import os
import re
import signal
import warnings
from collections.abc import Callable, Set
from typing import NoReturn

from spanmend.errors import EnvironmentFailure

CPU_SECONDS = 60.0
_OPERATOR = re.compile(r"begin_operator\n(.*)\n(?s:.*?)end_operator\n")
# Where, among the words of an operator's name, stands the thing that it acts on.
_ACTS_ON = {"pickupobject": 3, "openobject": 3, "closeobject": 3}


def narrowed(task: str, things: Set[str]) -> str:
    """The task, in the planner's SAS format, in which only these things may be taken or opened.

    The planner's search is blind, and else tries every object and door on the way.
    """

    def is_wanted(words: list[str]) -> bool:
        return words[0] not in _ACTS_ON or words[_ACTS_ON[words[0]]] in things

    if not (operators := list(_OPERATOR.finditer(task))):
        return task
    kept = [each[0] for each in operators if is_wanted(each[1].split())]
    before_the_count = task[: operators[0].start() - 1].rpartition("\n")[0]
    return f"{before_the_count}\n{len(kept)}\n{''.join(kept)}{task[operators[-1].end() :]}"


def within_limit(plan: Callable[[], list[str]]) -> list[str]:
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as answer:
        try:
            # Python warns of other threads' locks, and the child takes none.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if not child:
                _answer(plan, writing)
        finally:
            os.close(writing)
        try:
            text = answer.read()
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGPROF:
        raise EnvironmentFailure(f"ALFWorld's planner found no plan in {CPU_SECONDS:g} s")
    if code:
        raise EnvironmentFailure(f"ALFWorld's planner died, with status {code}")
    return list(json.loads(text))


def _answer(plan: Callable[[], list[str]], writing: int) -> NoReturn:
    try:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        with os.fdopen(writing, "w") as answer:
            json.dump(plan(), answer)
        os._exit(0)
    finally:
        os._exit(1)
