"""What each flow does for one case, stage by stage.

Prefect's outer task, shards, `--no-prefect` and the Python API all run these very functions. They
differ only in `tasks`, so nothing here imports Prefect.
"""

from contextlib import suppress
from functools import partial

from spanmend.proposers.protocol import Span
from spanmend.retries import TryAgain
from spanmend.search.conclusion import search_until_confirmed
from spanmend.settings.flows import (
    ExplainingSettings,
    ExplainSettings,
    FixSettings,
    Flow,
    RepairSettings,
    ReplaySettings,
    RunSettings,
)
from spanmend.stages.attempt_fix import end_of_fix
from spanmend.stages.job import Job
from spanmend.stages.open_case import OpenCase
from spanmend.stages.questions import answer_questions
from spanmend.stages.results import Explained, Replay, ResultCollector
from spanmend.tasks.plain import Pipeline, Tasks


def replay_case(job: Job, tasks: Tasks) -> None:
    with tasks.open(job, ReplaySettings) as case:
        with (results := ResultCollector(case)):
            case.begin()
            results.add(tasks.replay_prefix(case))
        results.add(answer_questions(case, results.all))
        tasks.seal(case, results.all)


def explain_case(job: Job, tasks: Tasks) -> None:
    with tasks.open(job, ExplainSettings) as case:
        with (results := ResultCollector(case)):
            case.begin()
            results.add(replay := tasks.replay_prefix(case))
            results.add(_explained(case, replay, tasks))
        results.add(answer_questions(case, results.all))
        tasks.seal(case, results.all)


def repair_case(job: Job, tasks: Tasks) -> None:
    with tasks.open(job, RepairSettings) as case:
        with (results := ResultCollector(case)):
            case.begin()
            results.add(replay := tasks.replay_prefix(case))
            results.add(_explained(case, replay, tasks))
            if not replay.end:
                # A model's attempt that fails raises TryAgain, and its retry reads the feedback.
                fix_loop = tasks.attempt_fix.with_options(retries=case.settings.fix_attempts - 1)
                if case.settings.regenerates:
                    search = partial(tasks.regenerate, case, replay)
                else:
                    search = partial(tasks.span_search, case, replay, fix_loop)
                results.add(*search_until_confirmed(search, partial(tasks.verify, case)))
        results.add(answer_questions(case, results.all))
        tasks.seal(case, results.all)


def fix_case(job: Job, tasks: Tasks) -> None:
    with tasks.open(job, FixSettings) as case:
        with (results := ResultCollector(case)):
            case.begin()
            results.add(replay := tasks.replay_prefix(case))
            if replay.fix and not replay.end:
                # An attempt that passes is confirmed within its task, so `verify` is not needed.
                fix_loop = tasks.attempt_fix.with_options(retries=case.settings.attempts - 1)
                fix = None
                with suppress(TryAgain):  # the last attempt failed too
                    fix = fix_loop(case, replay, Span(replay.fix.step, 1))
                results.add(end_of_fix(case, fix))
        results.add(answer_questions(case, results.all))
        tasks.seal(case, results.all)


def run_case(job: Job, tasks: Tasks) -> None:
    with tasks.open(job, RunSettings) as case:
        with (results := ResultCollector(case)):
            case.begin()
            results.add(tasks.run_agent(case))
        results.add(answer_questions(case, results.all))
        tasks.seal(case, results.all)


def _explained(
    case: OpenCase[ExplainingSettings], replay: Replay, tasks: Tasks
) -> Explained | None:
    """A confirmation that fails finds a flaky test or has states replayed, so this loop ends."""
    while replay.holds and (found := tasks.explain(case, replay)):
        if confirmed := tasks.verify_explanation(case, found):
            return confirmed
    return None


PIPELINES: dict[Flow, Pipeline] = {
    "replay": replay_case,
    "explain": explain_case,
    "repair": repair_case,
    "fix": fix_case,
    "run": run_case,
}
