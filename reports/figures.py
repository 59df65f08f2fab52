"""A paper's figures, as vector PDF. No text from logs is drawn."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from spanmend.reports.subject import Subject
from spanmend.reports.tables import Rows, format_cell

_STYLE = {
    "font.size": 8,
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_WIDTH, _PANEL_HEIGHT = 4.8, 2.3
_MARKERS = "o*sD^vPX<"

_Data = dict[str, Rows]


class Drawing(NamedTuple):
    name: str
    caption: str
    tables: tuple[str, ...]
    draw: Callable[[Figure, _Data], None]


def draw_figures(subjects: Sequence[Subject], folder: Path) -> list[Drawing]:
    """Returns those that the runs have data for."""
    drawn = []
    for drawing in _DRAWINGS:
        if data := {s.label: rows for s in subjects if (rows := _joined(s, drawing.tables))}:
            folder.mkdir(exist_ok=True)
            with style.context(["default", _STYLE]):
                figure = Figure((_WIDTH, _PANEL_HEIGHT), layout="constrained")
                drawing.draw(figure, data)
                figure.savefig(folder / f"{drawing.name}.pdf", metadata={"CreationDate": None})
            drawn.append(drawing)
    return drawn


def _joined(subject: Subject, names: Sequence[str]) -> Rows:
    """The tables named have the same rows, in the same order."""
    parts = [subject.tables[name].rows for name in names if name in subject.tables]
    return [{k: v for row in rows for k, v in row.items()} for rows in zip(*parts, strict=True)]


def _span_lengths(figure: Figure, data: _Data) -> None:
    found = {row["length"] for rows in data.values() for row in rows}
    known = found - {None}
    lengths = [*(range(min(known), max(known) + 1) if known else ()), *(found & {None})]
    axes, width = figure.subplots(), 0.8 / len(data)
    for index, (label, rows) in enumerate(data.items()):
        places = [lengths.index(row["length"]) - 0.4 + (index + 0.5) * width for row in rows]
        shares = [row["share"] for row in rows]
        axes.bar(places, shares, width, yerr=_errors(rows), error_kw={"lw": 0.8}, label=label)
    step = len(lengths) // 20 + 1
    ticks = range(len(lengths) - 1, -1, -step)
    axes.set_xticks(ticks, [format_cell("length", lengths[tick]) for tick in ticks])
    _finish(axes, "span length", "failures", title="run")


def _units(column: str, name: str, figure: Figure, data: _Data) -> None:
    figure.set_figheight(_PANEL_HEIGHT * len(data))
    panels = figure.subplots(len(data), squeeze=False)[:, 0]
    for axes, (label, rows) in zip(panels, data.items(), strict=True):
        for index, row in enumerate(rows):
            if row[column] is not None:
                axes.errorbar(
                    row[column],
                    row["share"],
                    _errors([row]),
                    fmt=f"C{index}{_MARKERS[index % len(_MARKERS)]}",
                    markersize=9 if row["unit"] == "mrs" else 5,
                    lw=0.8,
                    clip_on=False,
                    label=format_cell("unit", row["unit"]),
                )
        axes.set(xlim=(0, None), ylim=(0, 1.03), title=label and f"run {label}")
        _finish(axes, name, "recovered")


def _curves(column: str, name: str, figure: Figure, data: _Data) -> None:
    axes = figure.subplots()
    spread = [row[column] for rows in data.values() for row in rows]
    if 0 < min(spread) * 50 < max(spread):
        axes.set_xscale("log")
        left, right = min(spread) / 1.5, max(spread) * 1.5
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=column != "dollars"))
        left, right = 0, max(spread) * 1.1 or 1
    for label, rows in data.items():
        places, shares = ([row[each] for row in rows] for each in (column, "share"))
        axes.step(
            [left, *places, right],
            [0, *shares, shares[-1]],
            where="post",
            marker="." if len(rows) < 40 else "",
            markevery=slice(1, -1),
            clip_on=False,
            label=label,
        )
    axes.set(xlim=(left, right), ylim=(0, 1.03))
    _finish(axes, name, "repaired", title="run")


def _errors(rows: Rows) -> list[list[float]]:
    return [
        [abs(row[f"share_wilson_{end}"] - row["share"]) for row in rows] for end in ("low", "high")
    ]


def _finish(axes: Axes, across: str, up: str, title: str | None = None) -> None:
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", lw=0.3)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), title=title)


_UNITS = ("unit_recovery", "unit_costs")
_DRAWINGS = (
    Drawing(
        "span_lengths",
        "Failures by the length of their shortest repair, with Wilson intervals.",
        ("span_shares",),
        _span_lengths,
    ),
    Drawing(
        "recovery_by_actions",
        "Recovery of each unit against the actions that it replaces, with Wilson intervals.",
        _UNITS,
        partial(_units, "mean_replaced", "mean actions replaced"),
    ),
    Drawing(
        "recovery_by_steps",
        "Recovery of each unit against the steps that its repaired run executes.",
        _UNITS,
        partial(_units, "mean_steps_executed", "mean steps executed"),
    ),
    Drawing(
        "repaired_by_length",
        "Failures repaired by replacing at most so many actions.",
        ("repaired_by_length",),
        partial(_curves, "actions_replaced", "actions replaced, at most"),
    ),
    Drawing(
        "repaired_by_steps",
        "Repair rate against cost, in steps executed for the case.",
        ("repaired_by_steps",),
        partial(_curves, "steps_executed", "steps executed for the case, at most"),
    ),
    Drawing(
        "repaired_by_dollars",
        "Repair rate against cost, in dollars for the case's requests.",
        ("repaired_by_dollars",),
        partial(_curves, "dollars", "dollars for the case, at most"),
    ),
)
