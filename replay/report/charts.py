"""Charts with intervals, as inline SVG."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from replay.results.document import Chart, Point
from replay.results.words import figure, printable, size, times

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
}
_MARKERS = "osD^vP*Xh<>"
_NO_CHANGE_LINE = {"color": "#4a5561", "linestyle": "--", "linewidth": 1, "zorder": 0.8}
_WIDTH_INCHES = 3.7  # As wide as a phone, so that the text need not shrink on one.


def _name(text: str) -> str:
    text = printable(text)
    return text if len(text) <= 40 else "..." + text[-37:]


def _axis_label(text: str) -> str:
    return textwrap.fill(printable(text), 44)


def _errors(points: Sequence[Point]) -> list[list[float]]:
    ends = [point.interval or (point.value, point.value) for point in points]
    pairs = list(zip(points, ends, strict=True))
    return [
        [max(point.value - low, 0) for point, (low, _) in pairs],
        [max(high - point.value, 0) for point, (_, high) in pairs],
    ]


def _bars(axes: Any, chart: Chart) -> None:
    """Each label stands above its bar, where it takes none of a narrow screen's width."""
    points = chart.points
    series = list(dict.fromkeys(point.series for point in points))
    bars = axes.barh(
        range(len(points)),
        [point.value for point in points],
        height=0.4,
        xerr=_errors(points),
        color=[f"C{series.index(point.series) % 10}" for point in points],
        alpha=0.75,
        capsize=3,
    )
    written = times if chart.marks_one else figure
    axes.bar_label(bars, [written(point.value) for point in points], padding=5)
    for row, point in enumerate(points):
        label = _name(", ".join(filter(None, (point.label, point.series))))
        axes.annotate(label, (0, row - 0.25), (3, 0), textcoords="offset points", va="bottom")
    if chart.marks_one:
        axes.axvline(1, **_NO_CHANGE_LINE)
        axes.annotate("1x", (1, 1), xycoords=("data", "axes fraction"), ha="center", va="bottom")
    axes.set_yticks([])
    axes.set_ylim(len(points) - 0.6, -0.8)
    axes.margins(x=0.16)
    axes.set_xlabel(_axis_label(chart.value_label))
    axes.grid(axis="x")


def _points(axes: Any, chart: Chart) -> None:
    handles = {}
    for index, name in enumerate(dict.fromkeys(p.series or p.label for p in chart.points)):
        points = [point for point in chart.points if (point.series or point.label) == name]
        handles[name] = axes.errorbar(
            [point.x for point in points],
            [point.value for point in points],
            yerr=_errors(points),
            marker=_MARKERS[index % len(_MARKERS)],
            linestyle="-" if chart.joined else "",
            capsize=3,
        )
    if chart.joined:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: size(value)))
    else:
        axes.set_xlim(0, 1.1 * max(point.x for point in chart.points))
    if chart.marks_one:
        axes.axhline(1, **_NO_CHANGE_LINE)
        axes.annotate(" 1x", (1, 1), xycoords=("axes fraction", "data"), va="center")
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.set_xlabel(_axis_label(chart.x_label))
    axes.set_ylabel(_axis_label(chart.value_label))
    axes.grid()
    names = list(map(_name, handles))
    columns = 2 if max(map(len, names)) <= 18 else 1
    axes.figure.legend(handles.values(), names, loc="outside lower center", ncols=columns)


def svg(chart: Chart, number: int) -> str:
    """`number` keeps the ids of several charts on one page apart."""
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": str(number)}):
        if chart.x_label:
            draw, height = _points, 2.8 + 0.13 * len({p.series or p.label for p in chart.points})
        else:
            draw, height = _bars, 0.8 + 0.33 * len(chart.points)
        canvas = Figure(figsize=(_WIDTH_INCHES, height), layout="constrained")
        if chart.points:
            draw(canvas.add_subplot(), chart)
        text = io.StringIO()
        canvas.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
