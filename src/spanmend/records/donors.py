"""The file among a run's inputs that holds the passing runs of one task."""

from typing import Literal

from pydantic import Field

from spanmend.base import Model
from spanmend.files import read_model
from spanmend.proposers.protocol import Donor
from spanmend.records.folder import RunFolder

OF_A_DONOR = "donor-"
"""It begins the name of a donor's secret that the case which borrows does not have."""


class Donors(Model):
    format: Literal[1] = 1
    donors: tuple[Donor, ...]
    withheld: tuple[str, ...] = Field(default=(), exclude_if=lambda ids: not ids)
    """The passing runs whose calls hold a secret that the failed run does not have."""


def load_donors(run: RunFolder, name: str | None, case_id: str) -> Donors:
    """A case is no donor to itself."""
    stored = read_model(run.input_named(name), Donors) if name else Donors(donors=())
    others = tuple(donor for donor in stored.donors if donor.id != case_id)
    return stored.model_copy(update={"donors": others})
