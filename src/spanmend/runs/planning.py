"""What is settled for a case as it joins a run, and stays so however often the run is resumed."""

from collections.abc import Mapping, Sequence

from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Plan
from spanmend.runs.donors import store_donors, wants_donors
from spanmend.runs.job import Job
from spanmend.runs.selection import select


def plan_cases(
    jobs: Mapping[str, Job], settled: Mapping[str, Plan], others: Sequence[Job] | None
) -> dict[str, Plan]:
    """`others` are cases that were left out, and may still be donors. None looks for no donors."""
    first = next(iter(jobs.values()))
    new = [id for id in jobs if id not in settled]
    plans = select((jobs[id].folder.case() for id in new), first.settings, [*settled.values()])
    if first.source and first.source.replays:
        plans = _as_before(plans, RunFolder(first.source.run), RunFolder(first.run))
    elif others is not None and wants_donors(first.settings):
        donors = store_donors([*jobs.values(), *others], new)
        plans = {
            id: plan.model_copy(update={"donors": donors.get(id)}) for id, plan in plans.items()
        }
    return {**settled, **plans}


def _as_before(plans: Mapping[str, Plan], source: RunFolder, run: RunFolder) -> dict[str, Plan]:
    earlier = source.manifest().plans
    for name in {earlier[id].donors for id in plans}:
        if name:
            run.copy_input(source.input_named(name))
    return {
        id: earlier[id].model_copy(update={"excluded": plan.excluded}) for id, plan in plans.items()
    }
