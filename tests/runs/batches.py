"""A small batch whose repairs come from a scripted model."""

import json

from spanmend.records.trace import Attempted, read_trace
from tests.helpers import BY_THE_CLOCK, shell_case
from tests.models.scripted import says


def case(id, **more):
    broken = {"action": "cat missing > f", "exit_code": 1}
    return {**shell_case("ls", broken, id=id, check="grep -qx ok f"), "task": id, **more}


def second_time_lucky(prompt):
    return says("echo ok > f" if "Failed attempt 1" in prompt else "echo no > f")


def sent(model):
    return sum(map(len, model.requests.values())) + len(model.questions)


def outcome(run):
    """All of each case that an interruption or a repetition must not change."""
    return {
        folder.path.name: (
            folder.result().model_dump(exclude={"drift": True, "exception": True, **BY_THE_CLOCK}),
            [(tried.ended, tried.replacement) for tried in folder.trail.read()],
            [each.attempt for each in read_trace(folder.trace_file) if isinstance(each, Attempted)],
        )
        for folder in run.case_folders()
    }


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_questions(path, **questions):
    path.write_text(json.dumps(questions))
    return str(path)
