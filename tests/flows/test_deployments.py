"""What is deployed, with no server."""

import inspect
import json
import logging
import re

import pytest
import yaml

from spanmend import progress
from spanmend.cli.serving import serve
from spanmend.errors import InputError
from spanmend.schedules.settings import CorpusSettings, ExplainInboxSettings, RepairInboxSettings
from spanmend.settings.flows import ReplaySettings
from spanmend.settings.form import in_a_forms_words
from tests.helpers import ROOT

pytestmark = pytest.mark.slow  # for importing Prefect


def served(**changed):
    from spanmend.flows.serving import Timetable, deployments

    flags = {name: flag.default for name, flag in inspect.signature(serve).parameters.items()}
    flags |= changed
    inbox = Timetable(RepairInboxSettings(inputs=["inbox"]), flags["inbox_cron"], flags["timezone"])
    corpus = Timetable(CorpusSettings(inputs=["corpus"]), flags["corpus_cron"], flags["timezone"])
    return list(deployments(inbox, corpus))


def test_the_work_pool_gets_what_serve_serves():
    expected = []
    for flow, options in served():
        entry = {"name": flow.name, "entrypoint": f"{flow.fn.__module__}.{flow.fn.__name__}"}
        if options:
            times = [{"cron": s.cron, "timezone": s.timezone} for s in options["schedules"]]
            entry |= {**options, "schedules": times}
        expected.append(entry)
    listed = yaml.safe_load((ROOT / "deployments/prefect.yaml").read_text())["deployments"]
    folders = {entry.pop("work_pool")["job_variables"]["working_dir"] for entry in listed}
    assert listed == expected
    default = inspect.signature(serve).parameters["folder"].default
    assert folders == {str(default).replace("~", "{{ $HOME }}")}


@pytest.mark.parametrize("flags", [{"inbox_cron": "nightly"}, {"timezone": "Mars/Olympus"}])
def test_a_bad_schedule_is_named(flags):
    with pytest.raises(InputError, match=next(iter(flags.values()))):
        served(**flags)


def test_every_form_takes_its_own_defaults_and_has_no_tabs():
    from prefect.utilities.schema_tools import validate

    required = {"inputs": ["x"], "runs": ["x"], "run": "x", "goal": "x"}
    for flow, _ in served():
        schema = flow.parameters.model_dump_for_openapi()
        (form,) = schema["definitions"].values()
        assert not [name for name, field in form["properties"].items() if "anyOf" in field]
        filled = {name: field.get("default") for name, field in form["properties"].items()}
        filled |= {name: required[name] for name in form.get("required", [])}
        filled |= {"model": "m"} if flow.name == "run" else {}
        validate({"settings": filled}, schema, raise_on_error=True)
        flow.validate_parameters({"settings": filled})


def test_no_form_speaks_of_a_flag_or_has_two_fields_of_one_name():
    for flow, _ in served():
        (form,) = flow.parameters.model_dump_for_openapi()["definitions"].values()
        titles = [field["title"] for field in form["properties"].values()]
        assert len({*titles, "Run Name"}) == len(titles) + 1  # Prefect adds that one
        assert not re.findall(r".{20}--[a-z].*", json.dumps(form))


@pytest.mark.parametrize("end", ["\n", " \r\n", "\n\n"])
def test_a_line_end_after_what_was_typed_is_dropped(end):
    from spanmend.blocks.model_endpoint import ModelEndpoint
    from spanmend.blocks.sandbox import Sandbox

    typed = {"inputs": ["a b"], "out": "o", "mount": ["m"], "model": "m", "key_block": "k"}
    entered = {k: [v[0] + end] if isinstance(v, list) else v + end for k, v in typed.items()}
    assert ReplaySettings(**entered) == ReplaySettings(**typed)
    assert Sandbox(mount=[f"m{end}"]).mount == ["m"]
    block = ModelEndpoint(model="m", base_url=f"http://127.0.0.1/v1{end}", api_key=f"key{end}")
    assert (block.base_url, block.api_key.get_secret_value()) == ("http://127.0.0.1/v1", "key")


def test_a_flag_that_the_user_typed_is_not_put_in_a_forms_words():
    said = in_a_forms_words("a --limit b: give --out", ReplaySettings, typed="a --limit b")
    assert said == "a --limit b: give Out"


def test_the_inbox_that_is_not_chosen_has_no_schedule():
    from spanmend.flows.serving import Timetable, deployments

    inbox = Timetable(ExplainInboxSettings(inputs=["inbox"]), "0 2 * * *", "UTC")
    corpus = Timetable(CorpusSettings(inputs=["corpus"]), "", "UTC")
    timed = [flow.name for flow, options in deployments(inbox, corpus) if options.get("schedules")]
    assert timed == ["explain-inbox"]


def test_a_form_begins_with_what_is_required():
    assert ReplaySettings.model_json_schema()["properties"]["inputs"]["position"] == 0


def test_progress_is_throttled_and_a_failing_artifact_fails_nothing(monkeypatch):
    from spanmend.flows import artifacts

    tried, watched = [], []

    def refuse(data, *rest, **more):
        tried.append(data)
        raise ConnectionError

    monkeypatch.setattr(artifacts, "create_progress_artifact", refuse)
    monkeypatch.setattr(artifacts, "create_markdown_artifact", refuse)
    monkeypatch.setattr(artifacts, "get_run_logger", logging.getLogger)
    with (
        progress.watched_by(lambda done, total: watched.append(done)),
        artifacts.showing_progress("cases"),
    ):
        progress.count_off(range(1000), 1000)
    artifacts.show_report(ROOT / "report.html")
    assert watched == [*range(1001)]
    assert len(tried) <= 3 and tried[-2] == 100 and "report.html" in tried[-1]
