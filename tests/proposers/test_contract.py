"""What every proposer must do, and what each built-in one offers."""

import pytest

from spanmend import plugins
from spanmend.cases.actions import Command
from spanmend.proposers.protocol import Donor, Material, Span
from tests.helpers import parse, shell_case

OFFERS = {
    "delete": [""],
    "reference": ["a", "b", "ab", "ba", "aba"],
    "donor": ["x", "y", "z", "xy", "yz"],
}


def commands(letters):
    return tuple(Command(text=letter) for letter in letters)


@pytest.mark.parametrize("name", plugins.installed("proposer"))
def test_it_offers_its_whole_space_once_and_every_time(name):
    donors = Donor(id="1", actions=commands("xyz")), Donor(id="2", actions=commands("yz"))
    material = Material(parse(shell_case("ls")), commands("aba"), donors, max_replacement_length=2)
    proposer = plugins.load("proposer", name)(material)
    for span in (Span(1, 0), Span(1, 1), Span(1, 0)):
        assert ["".join(map(str, each)) for each in proposer.propose(span)] == OFFERS[name]
    assert proposer.finite
    assert proposer.space
    assert proposer.saw_reference == (name == "reference")
