"""The runs that a paper draws on, and how each was made."""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join
from string import ascii_uppercase

from spanmend.records.case_folder import RECORD
from spanmend.records.folder import RunFolder
from spanmend.records.manifest import Definition
from spanmend.records.verification import Verification
from spanmend.reports.paper_tables import (
    PaperTable,
    clustered_by,
    read_paper_tables,
    recipes,
    seeds_of,
)
from spanmend.settings.flows import FLOWS
from spanmend.sql.database import Database
from spanmend.studies.settings import AuditSettings
from spanmend.text import flag

_IMAGES = "SELECT DISTINCT image_digest FROM cases WHERE image_digest IS NOT NULL ORDER BY ALL"


@dataclass(frozen=True)
class Subject:
    label: str
    """A letter, so that no table depends on where a run is kept. Empty for the only run."""
    folder: str
    flow: str
    command: str
    facts: dict[str, str]
    clustered_by: str
    tables: dict[str, PaperTable]


def label_of(index: int) -> str:
    """A to Z, then AA."""
    before, last = divmod(index, len(ascii_uppercase))
    return (label_of(before - 1) if before else "") + ascii_uppercase[last]


def read_subject(run: RunFolder, database: Database, label: str) -> Subject:
    manifest = run.manifest()
    definition = manifest.definition
    record = Verification(pinned=None).check_record(run.path / RECORD)
    seed = definition.settings.get("seed")
    seeds = seeds_of(database) or ([seed] if isinstance(seed, int) else [])
    facts = {
        "definition hash": manifest.definition_hash,
        "seal's root": record.checkpoint.root.hex() if record else "no valid seal",
        "signer": record.checkpoint.signer if record else "none",
        "versions": ", ".join(f"{name} {each}" for name, each in sorted(manifest.versions.items())),
        "seeds": ", ".join(map(str, seeds)) or "none",
        "images": ", ".join(row["image_digest"] for row in database.rows(_IMAGES)) or "none",
    }
    if definition.source:
        verb = "audits" if definition.flow == "study" else "repeats"
        facts[verb] = f"the run started at {definition.source.started}"
    if manifest.stopped or not manifest.finished:
        facts["warning"] = "the run did not finish"
    tables = read_paper_tables(database, definition.flow)
    folder, command = run.path.resolve().name, command_of(definition)
    return Subject(label, folder, definition.flow, command, facts, clustered_by(database), tables)


def command_of(definition: Definition) -> str:
    """Paths are no part of a definition, so INPUT stands for them."""
    settings, defaults = dict(definition.settings), {}
    words: list[str] = ["spanmend", definition.flow]
    if definition.flow == "study":
        study = str(settings.pop("study"))
        words.append(study)
        if study == "audit":
            words.append("INPUT")
            # The rest of its settings are the audited run's, and no flags of this command.
            settings = {k: v for k, v in settings.items() if k in AuditSettings.model_fields}
    else:
        words.append(str(settings.pop("goal", "INPUT")))
        defaults = {name: f.default for name, f in FLOWS[definition.flow].model_fields.items()}
    for name, value in settings.items():
        if value is False or value in (None, "", defaults.get(name)):
            continue
        if isinstance(value, list):
            each = [*map(str, value)]
            values = [",".join(each)] if name in ("seeds", "proposer") else each
            words += [word for one in values for word in (flag(name), one)]
        else:
            words += [flag(name)] if value is True else [flag(name), str(value)]
    return join(words)


def combine(subjects: Sequence[Subject]) -> dict[str, PaperTable]:
    """With several runs, each table gets a first column `run`."""
    if len(subjects) == 1:
        return subjects[0].tables
    combined = {}
    for recipe in recipes():
        parts = {s.label: s.tables[recipe.name] for s in subjects if recipe.name in s.tables}
        if rows := [{"run": label, **row} for label, part in parts.items() for row in part.rows]:
            combined[recipe.name] = PaperTable(recipe, recipe.query, rows)
    return combined
