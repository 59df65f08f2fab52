"""Makes a task of our own for AppWorld's engine, and lets the engine record a run of it.

It runs in the sandbox, in AppWorld's Python, with the run's code as JSON on stdin. What it writes
holds AppWorld's table layouts, so it is made for each test session and never committed.
"""

import json
import sys
from pathlib import Path

from appworld import AppWorld
from appworld.apps import get_all_apps
from appworld.collections.models import ModelCollection
from appworld.common.constants import DB_VERSION

TASK = Path("data/tasks/citynote_1")
PERSON = {"first_name": "Ada", "last_name": "Vale", "email": "ada@example.com"}
SUPERVISOR = {**PERSON, "phone_number": "5550100123"}
INSTRUCTION = "Save one note titled Office that holds only the city of my work address."
EVALUATION = """
def evaluate(test, public_data, private_data, main_user, models, ground_truth_answer):
    with test("the task was marked as done"):
        test.case(models.end.supervisor.Task.all()[0].status, "==", "success")
    with test("there is one note, and it names the city of the work address"):
        notes = [(note.title, note.content) for note in models.end.simple_note.Note.all()]
        test.case(notes, "==", [("Office", private_data.city)])
"""
SOLUTION = """
def solution(apis, requester):
    places = {place["name"]: place["city"] for place in apis.supervisor.show_addresses()}
    login = apis.simple_note.login(username="ada@example.com", password="quince")
    apis.simple_note.create_note(
        title="Office", content=places["Work"], access_token=login["access_token"]
    )
    apis.supervisor.complete_task()
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def make_databases():
    apps = get_all_apps()
    models = ModelCollection.load(":memory:base", load_apps=apps, create_db=True)
    Path("data").mkdir()
    models.save("data/base_dbs", format="full", app_names=apps)
    models.restart_db_tracker()
    models.admin.MainUser.create_save(**SUPERVISOR, birthday="1990-01-01", sex="female")
    models.simple_note.User.create_save(**PERSON, password="quince", verified=True)
    own = models.supervisor
    boss = own.Supervisor.create_save(**SUPERVISOR, birthday="1990-01-01", sex="female")
    own.Task.create_save(supervisor_id=boss.id, instruction=INSTRUCTION)
    for name, city in (("Home", "Salem"), ("Work", "Eugene")):
        place = {"street_address": "1 Elm St", "state": "Oregon", "country": "USA"}
        own.Address.create_save(
            supervisor_id=boss.id, name=name, city=city, zip_code=97000, **place
        )
    models.save(str(TASK / "dbs"), format="changes", app_names=apps)
    for app in apps:
        write(Path(f"data/api_docs/standard/{app}.json"), {})


def make_task():
    specs = {"instruction": INSTRUCTION, "supervisor": SUPERVISOR, "db_version": DB_VERSION}
    write(TASK / "specs.json", {**specs, "datetime": "2023-05-18T12:00:00"})
    counts = dict.fromkeys(("difficulty", "num_apps", "num_apis", "num_solution_code_lines"), 1)
    truth = {
        "metadata.json": counts,
        "public_data.json": {},
        "private_data.json": {"city": "Eugene"},
        "answer.json": None,
        "test_data.json": None,
        "evaluation.py": EVALUATION,
        "compiled_solution.py": SOLUTION,
    }
    for name, content in truth.items():
        write(TASK / "ground_truth" / name, content)


make_databases()
make_task()
with AppWorld(TASK.name, experiment_name="recorded") as world:
    for code in json.load(sys.stdin):
        world.execute(code)
    world.evaluate()
