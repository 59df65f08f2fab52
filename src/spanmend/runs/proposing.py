"""The proposers of a case, for its search and for searching it again."""

from pathlib import Path

from spanmend import plugins
from spanmend.cases.case import Case
from spanmend.environments.protocol import Environment
from spanmend.proposers.protocol import Donor, Material, Proposer
from spanmend.runs.settings import RepairSettings
from spanmend.search.bench import Bench
from spanmend.tuned.proposer import AdapterProposer


def finite_proposers(
    settings: RepairSettings, case: Case, environment: Environment, donors: tuple[Donor, ...]
) -> dict[str, Proposer]:
    material = Material(case, environment.reference(), donors, settings.max_replacement_length)
    names = [name for name in settings.proposers if name != "model"]
    return {name: plugins.load("proposer", name)(material) for name in names}


def search_proposers(
    settings: RepairSettings, case: Case, bench: Bench, donors: tuple[Donor, ...]
) -> dict[str, Proposer]:
    """Only the first search has the adapter. No `exact` rests on it, so no later one needs it."""
    proposers = finite_proposers(settings, case, bench.player.environment, donors)
    if settings.adapter:
        proposers["adapter"] = AdapterProposer(Path(settings.adapter), case, bench)
    return proposers
