"""Charts with intervals, as inline SVG."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from replay.results.document import Chart, Point
from replay.results.words import printable, size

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


def _name(text: str) -> str:
    text = printable(text)
    return text if len(text) <= 40 else "..." + text[-37:]


def _errors(points: Sequence[Point]) -> list[list[float]]:
    ends = [point.interval or (point.value, point.value) for point in points]
    pairs = list(zip(points, ends, strict=True))
    return [
        [max(point.value - low, 0) for point, (low, _) in pairs],
        [max(high - point.value, 0) for point, (_, high) in pairs],
    ]


def _bars(axes: Any, chart: Chart) -> None:
    points = chart.points
    series = list(dict.fromkeys(point.series for point in points))
    bars = axes.barh(
        range(len(points)),
        [point.value for point in points],
        xerr=_errors(points),
        color=[f"C{series.index(point.series) % 10}" for point in points],
        alpha=0.75,
        capsize=3,
    )
    axes.bar_label(bars, [f"{point.value:.3g}" for point in points], padding=5)
    labels = [_name(" ".join(filter(None, (point.label, point.series)))) for point in points]
    axes.set_yticks(range(len(points)), labels)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel(printable(chart.value_label))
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
    axes.set_ylim(bottom=0)
    axes.set_xlabel(printable(chart.x_label))
    axes.set_ylabel(printable(chart.value_label))
    axes.grid()
    axes.legend(handles.values(), map(_name, handles), loc="upper left", bbox_to_anchor=(1, 1))


def svg(chart: Chart, number: int) -> str:
    """`number` keeps the ids of several charts on one page apart."""
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": str(number)}):
        height = 3.4 if chart.x_label else 0.8 + 0.27 * len(chart.points)
        figure = Figure(figsize=(7.5, height), layout="constrained")
        (_points if chart.x_label else _bars)(figure.add_subplot(), chart)
        text = io.StringIO()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
