"""Write the manual's lists of commands and of tables, from the program and from sql/."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import duckdb
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from spanmend.cli.app import COMMANDS, load_command
from spanmend.sql.database import SCRIPTS

FOLDER = Path(__file__).parents[1] / "docs/reference"
TOPICS = {
    "schema.sql": "Every run",
    "views.sql": "Replays and repairs",
    "explanation_views.sql": "Explanations",
    "fix_views.sql": "The fix loop, and what a run cost",
    "answer_views.sql": "A model's answers",
    "study_views.sql": "Studies",
    "regeneration_views.sql": "Regenerated suffixes",
}
DEFINITION = re.compile(r"^((?:-- .*\n)*)CREATE (TABLE|VIEW) (\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Flag:
    """Two are the same flag if they have one name and one meaning."""

    name: str
    meaning: str
    value: str = field(default="", compare=False)
    default: str = field(default="", compare=False)


def commands():
    """Give each by its whole name, such as `study audit`."""
    for name in COMMANDS:
        command = load_command(name)
        for below, each in getattr(command, "commands", {"": command}).items():
            yield f"{name} {below}".strip(), each


def flag_of(parameter, command):
    meaning, _, default = parameter.help.partition(" Default: ")
    if parameter.param_type_name == "argument":
        return Flag(parameter.name.upper() + "..." * (parameter.nargs < 0), meaning, "", default)
    usage, _ = parameter.get_help_record(command.context_class(command))
    name, _, value = usage.partition(" ")
    if choices := re.search(r"\w+(\|\w+)+", value):
        meaning += f" The choices are {choices[0].replace('|', ', ')}."
    if (panel := parameter.rich_help_panel or "").startswith("With --"):
        meaning = f"{meaning} It applies only {panel.lower()}."
    value = value if value.isupper() or not value else "N" if "int" in value else "VALUE"
    return Flag(name, meaning, value, default or str(parameter.default or ""))


def commands_page():
    """A flag that several commands have is listed once, under its topic."""
    listed, uses = dict(commands()), defaultdict(list)
    for name, command in listed.items():
        for parameter in command.params:
            flag = flag_of(parameter, command)
            uses[flag].append((name, flag, getattr(parameter, "rich_help_panel", None)))
    own, shared = defaultdict(list), defaultdict(list)
    for flag, each in sorted(uses.items(), key=lambda use: use[0].name.startswith("--")):
        names = [name for name, _, _ in each]
        if len(names) > 1 and flag.name.startswith("--"):
            topic = next((panel for _, _, panel in each if panel), "Options")
            fullest = max((flag for _, flag, _ in each), key=lambda flag: len(flag.default))
            shared[topic].append((fullest, names))
        else:
            for name in names:
                own[name].append(flag)
    sections = []
    for name, command in listed.items():
        topics = [topic for topic, rows in shared.items() if any(name in row[1] for row in rows)]
        sections.append((name, command.help, own[name], topics))
    return {"sections": sections, "shared": shared}


def tables_page():
    topics, first_with = defaultdict(list), {}
    with duckdb.connect() as empty:
        empty.execute("CREATE TABLE files (case_id TEXT, file TEXT, line BIGINT, value JSON)")
        for script in SCRIPTS:
            empty.execute(source := files("spanmend.sql").joinpath(script).read_text())
            for comment, kind, name in DEFINITION.findall(source):
                if not comment:
                    raise SystemExit(f"{script}: put a comment above {name}, to say what it holds")
                columns = tuple(row[:2] for row in empty.execute(f"DESCRIBE {name}").fetchall())
                like = first_with.setdefault(columns, name)
                about = re.sub(r"^-- ", "", comment, flags=re.MULTILINE).strip()
                topics[TOPICS[script]].append((name, kind.lower(), about, columns, like))
    return {"topics": topics}


def pages():
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["anchor"] = lambda text: "-".join(re.findall(r"\w+", text.lower()))
    for name, content in {"commands.md": commands_page(), "tables.md": tables_page()}.items():
        yield name, templates.get_template(f"{name}.jinja").render(content)


if __name__ == "__main__":
    for name, text in pages():
        (FOLDER / name).write_text(text)
