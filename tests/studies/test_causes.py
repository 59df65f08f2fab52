"""An explanation's causes as a repair unit."""

from spanmend.cases.actions import ToolCall
from spanmend.cases.case import Step
from spanmend.execution.opening import ExecutionOptions, open_case
from spanmend.execution.runner import AttemptRunner
from spanmend.studies.audits import measure
from spanmend.studies.causes import explain_and_measure
from spanmend.studies.generation.failures import generate_failure
from spanmend.studies.trials import trials_on_a_world

CREATE = ToolCall(name="create")


def test_two_faults_far_apart_cost_two_actions_where_no_short_span_holds_both():
    failures = (generate_failure("tools", "basic", 0, "eval", n, 8, 8)[0] for n in range(99))
    task = next(each for each in failures if CREATE not in each.reference)
    actions = CREATE, *task.reference, task.reference[-1]
    case = task.model_copy(update={"steps": tuple(Step(action=each) for each in actions)})
    with open_case(case, ExecutionOptions(), redactor=None) as replayer:
        straight = AttemptRunner(replayer, actions, replayer.replay(actions))
        causes = explain_and_measure(case, straight)
        mrs = measure(trials_on_a_world(case, straight), range(3), case.id).units["mrs"]
    assert (causes.recovered, causes.removed, causes.inserted, causes.carried) == (True, 2, 0, 0)
    assert not mrs.recovered
