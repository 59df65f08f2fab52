"""A comparison of models as a page, as LaTeX and as data."""

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from spanmend.base import digest_of
from spanmend.files import write_text
from spanmend.own_files import OwnFiles
from spanmend.reports import data_files
from spanmend.reports.comparison import Comparison
from spanmend.reports.page import asset
from spanmend.reports.paper import refuse_sealed_place
from spanmend.reports.rendering import markup_templates, tex_templates

_DEFAULT_FORMATS = ("latex", "csv")


def write_comparison(comparison: Comparison, formats: Collection[str], out: Path) -> Path:
    """Write the page and these formats into a folder of their own in `out`. Return the page."""
    folder, formats = out / "comparison", formats or _DEFAULT_FORMATS
    for place in (out, folder):
        refuse_sealed_place([column.source.run for column in comparison.columns], place)
    data: dict[str, Any] = {
        "comparison": [each._asdict() for row in comparison.rows.values() for each in row],
        "left_out": [each._asdict() for each in comparison.left_out()],
    }
    with tempfile.TemporaryDirectory() as scratch:
        stage, draft = Path(scratch, "stage"), Path(scratch, "draft")
        draft.mkdir()
        _write_page(comparison, draft)
        if "latex" in formats:
            _write_latex(comparison, draft)
        data_files.stage_rows({name: rows for name, rows in data.items() if rows}, stage)
        for format in {*formats} - {"latex"}:
            data_files.write_staged(stage, format, draft)
        OwnFiles(folder).publish(draft, digest_of(data))
    return folder / "comparison.html"


def _write_page(comparison: Comparison, draft: Path) -> None:
    highest = max(each.share_wilson_high for row in comparison.rows.values() for each in row)
    template = markup_templates().get_template("comparison.html.jinja")
    page = template.render(
        comparison=comparison,
        styles=[asset("report.css"), asset("comparison.css")],
        axis_end=next(end for end in (0.2, 0.4, 0.6, 0.8, 1) if highest <= end),
    )
    write_text(draft / "comparison.html", page)


def _write_latex(comparison: Comparison, draft: Path) -> None:
    template, table = tex_templates().get_template, comparison.table()
    kinds = ["text", *["number"] * len(table.headings[1:])]
    write_text(draft / "table.tex", template("table.tex.jinja").render(table=table, kinds=kinds))
    write_text(draft / "main.tex", template("comparison.tex.jinja").render(comparison=comparison))
