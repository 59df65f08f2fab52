"""The file among a run's inputs that holds the passing runs of one task."""

from typing import Literal

from spanmend.base import Model
from spanmend.files import read_model
from spanmend.proposers.protocol import Donor
from spanmend.records.folder import RunFolder


class Donors(Model):
    format: Literal[1] = 1
    donors: tuple[Donor, ...]


def load_donors(run: RunFolder, name: str | None, case_id: str) -> tuple[Donor, ...]:
    if name is None:
        return ()
    donors = read_model(run.input_named(name), Donors).donors
    return tuple(donor for donor in donors if donor.id != case_id)
