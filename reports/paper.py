"""`spanmend report --format`: what a paper takes from one run or several."""

import tempfile
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from spanmend.base import digest_of
from spanmend.errors import InputError
from spanmend.files import write_text
from spanmend.own_files import OwnFiles
from spanmend.records.folder import RunFolder
from spanmend.reports import data_files, latex, statistics
from spanmend.reports.rendering import markup_templates, tex_templates
from spanmend.reports.subject import Subject, combine, label_of, read_subject
from spanmend.sql.database import open_rebuilt

_LIBRARIES = ("spanmend", "duckdb", "scipy", "numpy", "matplotlib")


def write_paper(runs: Sequence[RunFolder], formats: Collection[str], out: Path) -> None:
    """From the runs' files, whatever their databases say. Nothing but `out` is written to."""
    refuse_sealed_place(runs, out)
    data_formats = {*formats} - {"latex"}
    with tempfile.TemporaryDirectory() as scratch:
        stage, draft = Path(scratch, "stage"), Path(scratch, "draft")
        draft.mkdir()
        subjects = []
        for index, run in enumerate(runs):
            label = label_of(index) if len(runs) > 1 else ""
            with open_rebuilt(run) as database:
                subjects.append(read_subject(run, database, label))
                if data_formats:
                    data_files.stage_base_tables(database, label, stage)
        if data_formats:
            data_files.stage_tables(combine(subjects), stage)
        for format in data_formats:
            data_files.write_staged(stage, format, draft / format)
        context = {
            "subjects": subjects,
            "formats": formats,
            "macros_of": latex.macros_of,
            "statistics": statistics,
            "libraries": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
            "figures": [],
        }
        if "latex" in formats:
            context["figures"] = _write_latex(subjects, context, draft)
        report = markup_templates().get_template("reproducibility.md.jinja")
        write_text(draft / "reproducibility.md", report.render(context))
        OwnFiles(out).publish(draft, digest_of([dict(subject.facts) for subject in subjects]))


def _write_latex(subjects: Sequence[Subject], context: dict[str, Any], draft: Path) -> object:
    """Returns the figures."""
    from spanmend.reports.figures import draw_figures

    template = tex_templates().get_template
    tables = {name: each for name, each in combine(subjects).items() if each.recipe.use != "curve"}
    (draft / "tables").mkdir()
    for name, table in tables.items():
        cells = table.formatted()
        text = template("table.tex.jinja").render(table=cells, kinds=latex.column_kinds(cells))
        write_text(draft / f"tables/{name}.tex", text)
    figures = draw_figures(subjects, draft / "figures")
    for name in ("macros.tex", "reproducibility.tex", "main.tex"):
        text = template(f"{name}.jinja").render(context, tables=tables, figures=figures)
        write_text(draft / name, text)
    return figures


def refuse_sealed_place(runs: Sequence[RunFolder], out: Path) -> None:
    for run in runs:
        place = out.resolve()
        if place.is_relative_to(root := run.path.resolve()):
            if place.relative_to(root).parts[:1] in (("cases",), ("inputs",), ("shards",)):
                raise InputError(
                    f"{out}: files there would break the run's seal; give another --out"
                )
        elif out.parent == run.path and out.is_symlink():
            raise InputError(f"{out} is a link that leads out of the run; give another --out")
