"""The Jinja environments."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from spanmend import text
from spanmend.reports.diffs import with_carets
from spanmend.reports.picture import as_text
from spanmend.reports.repair_view import MARGIN


@cache
def markup_templates() -> Environment:
    templates = _environment(autoescape=select_autoescape(["html.jinja"]))
    templates.filters.update(md=text.markdown, fenced=text.fenced, text=text.printable)
    templates.filters.update(carets=with_carets, drawn=as_text)
    templates.globals.update(REPAIR_MARGIN=MARGIN, count=text.count)
    return templates


@cache
def tex_templates() -> Environment:
    """With delimiters of their own, since LaTeX is full of Jinja's."""
    from spanmend.reports import latex

    templates = _environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
    )
    templates.filters.update(tex=latex.escape, prose=latex.prose, cell=latex.cell)
    return templates


def _environment(**options: Any) -> Environment:
    return Environment(
        loader=PackageLoader("spanmend.reports"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
