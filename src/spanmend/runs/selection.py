"""Which cases a run works on, as far as that can be told without running anything."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from spanmend.base import digest_of
from spanmend.cases.case import Case
from spanmend.fixing.failure import choose_target, has_failed
from spanmend.records.manifest import Plan
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.runs.settings import (
    AttemptSettings,
    FixSettings,
    InputSettings,
    RepairSettings,
    Settings,
)

NO_CHECK = "the case has no check; give one with --verify or --task"
OUTSIDE_THE_SAMPLE = "the case is outside the sample"
NO_STEP = "no step failed and none is labelled; name one with --at"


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
        if id not in self._chosen and isinstance(settings := self._settings, InputSettings):
            if not re.search(settings.filter, id):
                self.left_out[id] = "filter"
            elif 0 < settings.limit <= self._eligible:
                self.left_out[id] = "limit"
        return id not in self.left_out

    def take(self, case: Case) -> None:
        if case.id not in self._chosen and isinstance(self._settings, InputSettings):
            self._chosen.add(case.id)
            self._eligible += not _why_excluded(case, self._settings)


def select(cases: Iterable[Case], settings: Settings, settled: Sequence[Plan]) -> dict[str, Plan]:
    """The `settled` cases of a resumed run keep their places in the sample."""
    if not isinstance(settings, InputSettings):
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


def why_no_policy(settings: RepairSettings, environment: RedactingEnvironment) -> str | None:
    """Where a dialogue is regenerated too, what the recorded one got wrong no longer matters."""
    if settings.policy == "planner" and not environment.has_planner():
        return "its environment has no planner; use --policy model"
    if environment.can_judge and environment.dialogue():
        return None
    return environment.beyond_repair()


def _why_excluded(case: Case, settings: InputSettings) -> str | None:
    if case.excluded:
        return case.excluded
    if isinstance(settings, RepairSettings) and case.environment.takes_check and not case.check:
        return NO_CHECK
    if isinstance(settings, FixSettings):
        if settings.at > len(case.steps):
            return f"the case has no step {settings.at}"
        all_recorded = all(has_failed(step, None) is not None for step in case.steps)
        if all_recorded and not choose_target(case, settings.at):
            return NO_STEP
    return None
