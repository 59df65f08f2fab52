"""What every importer must do."""

import pytest

from spanmend import plugins
from spanmend.cases.case import Case
from spanmend.importers.protocol import Rejected
from tests.helpers import shell_case
from tests.importers.results_files import calls, reply, results, simulation

SAMPLES = {"tau2": results(simulation("a", calls("user", ("1", "f")), reply("1", "ok")))}
pytestmark = pytest.mark.parametrize("name", plugins.installed("importer"))


def test_it_recognises_its_own_format_only(name):
    importer = plugins.load("importer", name)()
    others = [None, 3, "text", [], {}, shell_case("ls"), [shell_case("ls")]]
    assert importer.recognises(SAMPLES[name])
    assert not any(map(importer.recognises, others))


def test_its_cases_survive_being_stored(name):
    cases = list(plugins.load("importer", name)().cases(SAMPLES[name], "file"))
    assert cases
    assert [Case.model_validate_json(case.model_dump_json()) for case in cases] == cases


def test_a_wrongly_typed_field_is_rejected_by_name(name):
    importer = plugins.load("importer", name)()
    for field in SAMPLES[name]:
        (rejected,) = importer.cases({**SAMPLES[name], field: 5}, "file")
        assert isinstance(rejected, Rejected)
        assert (rejected.where, field in rejected.problem) == ("file", True)
