"""Which cases a run works on. That is settled as a case joins, and stays so in every resume."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.fixing.failure import choose_target, has_failed
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Plan
from spanmend.runs.donors import store_donors, wants_donors
from spanmend.settings.flows import (
    AttemptSettings,
    ExplainingSettings,
    FixSettings,
    RecordingSettings,
    Settings,
)
from spanmend.stages.exclusions import NO_CHECK, NO_STEP
from spanmend.stages.job import Job


class Choice:
    """The filter and the limit, applied as the input is read. The `settled` cases of a resumed run
    keep their places."""

    def __init__(self, settings: Settings, settled: Mapping[str, Plan]) -> None:
        self._settings = settings
        self._chosen = set(settled)
        self._eligible = sum(not plan.excluded for plan in settled.values())
        self.left_out: dict[str, Literal["filter", "limit"]] = {}
        """By id, the setting that leaves each out."""

    def wants(self, id: str) -> bool:
        if id not in self._chosen and isinstance(settings := self._settings, RecordingSettings):
            if not re.search(settings.filter, id):
                self.left_out[id] = "filter"
            elif 0 < settings.limit <= self._eligible:
                self.left_out[id] = "limit"
        return id not in self.left_out

    def take(self, case: Case) -> None:
        if case.id not in self._chosen and isinstance(self._settings, RecordingSettings):
            self._chosen.add(case.id)
            self._eligible += not _why_excluded(case, self._settings)


def plan_cases(
    jobs: Mapping[str, Job], settled: Mapping[str, Plan], others: Sequence[Job] | None
) -> dict[str, Plan]:
    """`others` are cases that were left out, and may still be donors. None looks for no donors."""
    first = next(iter(jobs.values()))
    new = [id for id in jobs if id not in settled]
    plans = _select((jobs[id].folder.case() for id in new), first.settings, [*settled.values()])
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


def _select(cases: Iterable[Case], settings: Settings, settled: Sequence[Plan]) -> dict[str, Plan]:
    """The `settled` cases of a resumed run keep their places in the sample."""
    if not isinstance(settings, RecordingSettings):
        return {case.id: Plan() for case in cases}
    plans: dict[str, Plan] = {}
    failures = []
    for case in cases:
        plans[case.id] = Plan(excluded=(reason := _why_excluded(case, settings)))
        failures += [case.id] if not reason and case.outcome != "passed" else []
    if not isinstance(settings, AttemptSettings) or not settings.max_fix_cases:
        return plans
    # By a hash of each id, so that the order of the input has no say.
    failures.sort(key=lambda case_id: digest_of([settings.seed or 0, case_id]))
    sample = set(failures[: max(0, settings.max_fix_cases - sum(p.sampled for p in settled))])
    return {id: plan.model_copy(update={"sampled": id in sample}) for id, plan in plans.items()}


def _why_excluded(case: Case, settings: RecordingSettings) -> str | None:
    if case.excluded:
        return case.excluded
    if isinstance(settings, ExplainingSettings) and case.environment.takes_check and not case.check:
        return NO_CHECK
    if isinstance(settings, FixSettings):
        if settings.at > len(case.steps):
            return f"the case has no step {settings.at}"
        all_recorded = all(has_failed(step, None) is not None for step in case.steps)
        if all_recorded and not choose_target(case, settings.at):
            return NO_STEP
    return None
