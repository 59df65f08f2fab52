"""The finite proposers of a case, for its search and for searching it again."""

from spanmend import plugins
from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment
from spanmend.proposers.protocol import Donor, Material, Proposer
from spanmend.runs.settings import RepairSettings


def finite_proposers(
    settings: RepairSettings, case: Case, environment: Environment, donors: tuple[Donor, ...]
) -> dict[str, Proposer]:
    material = Material(case, environment.reference(), donors, settings.max_replacement_length)
    names = [name for name in settings.proposers if name != "model"]
    return {name: plugins.load("proposer", name)(material) for name in names}
