"""The file among a run's inputs that holds the passing runs of one task."""

from typing import Literal

from pydantic import Field

from spanmend.base import Model
from spanmend.files import read_model
from spanmend.proposers.protocol import Donor
from spanmend.records.folder import RunFolder


class Donors(Model):
    format: Literal[1] = 1
    donors: tuple[Donor, ...]
    withheld: tuple[str, ...] = Field(default=(), exclude_if=lambda ids: not ids)
    """The passing runs whose calls hold a secret that the failed run does not have."""


def load_donors(run: RunFolder, name: str | None, case_id: str) -> tuple[Donor, ...]:
    if name is None:
        return ()
    donors = read_model(run.input_named(name), Donors).donors
    return tuple(donor for donor in donors if donor.id != case_id)


def withheld_donors(run: RunFolder, name: str | None) -> tuple[str, ...]:
    return read_model(run.input_named(name), Donors).withheld if name else ()
