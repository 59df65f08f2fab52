"""What every importer must do. Each has a module test_NAME here, whose SAMPLE is a small log."""

import copy
import json
from importlib import import_module

import pytest

from spanmend import plugins
from spanmend.cases.case import Case
from spanmend.importers.documents import Script
from spanmend.importers.protocol import Rejected
from tests.helpers import shell_case
from tests.importers.reading import OF_OWN_TOOLS, read

pytestmark = pytest.mark.parametrize("name", plugins.installed("importer"))


def module(name):
    return import_module(f"tests.importers.test_{name.replace('-', '_')}")


def sample(name):
    return module(name).SAMPLE


@pytest.fixture(autouse=True)
def files_beside_the_log(name, tmp_path):
    """A SAMPLE that names other files comes with `write_beside(folder)`."""
    if write := getattr(module(name), "write_beside", None):
        write(tmp_path)


def test_it_recognises_its_own_format_only(name):
    importer = plugins.load("importer", name)()
    others = [None, 3, "text", [], {}, [None], [[]], shell_case("ls"), [shell_case("ls")]]
    others += [sample(other) for other in plugins.installed("importer") if other != name]
    assert importer.recognises(sample(name))
    assert not any(map(importer.recognises, others))


def test_its_cases_survive_being_stored(name, tmp_path):
    cases = read(tmp_path, sample(name), own_tools=name in OF_OWN_TOOLS)
    assert cases
    assert [Case.model_validate_json(case.model_dump_json()) for case in cases] == cases


def test_no_wrong_value_anywhere_raises(name, tmp_path):
    if isinstance(original := sample(name), Script):
        variants = [Script(original.text[:end]) for end in range(len(original.text))]
    else:
        wrong = (None, 5, "x\ud800\0", [5], {"a": 5})
        variants = [replaced(original, path, value) for path in paths(original) for value in wrong]
    for variant in variants:
        found = read(tmp_path, variant, own_tools=name in OF_OWN_TOOLS)
        assert found
        for each in found:
            assert str(each) if isinstance(each, Rejected) else json.loads(each.model_dump_json())


def paths(value):
    children = {dict: dict.items, list: enumerate}.get(type(value), lambda _: ())(value)
    for key, child in children:
        yield (key,)
        yield from ((key, *rest) for rest in paths(child))


def replaced(document, path, value):
    parent = document = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return document
