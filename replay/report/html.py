"""Documents as one HTML page that needs no network."""

import itertools
import re
from collections.abc import Sequence
from importlib import resources

import jinja2
from markupsafe import Markup

from replay.report import flame
from replay.results import words
from replay.results.document import Chart, Document, Flame


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


def _chart_caption(chart: Chart) -> str:
    intervals = (point.interval for point in chart.points if point.interval)
    if any(low != high for low, high in intervals):
        return f"{chart.title}, with 95% intervals"
    return chart.title


def _prose(text: str) -> Markup:
    """A command stands between backticks."""
    escaped = str(Markup.escape(words.printable(text)))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _title(documents: Sequence[Document]) -> str:
    if len(documents) == 1:
        return documents[0].title
    return f"PostgreSQL compression: a report of {len(documents)} results"


def page(documents: Sequence[Document]) -> str:
    """The answers come first. With several documents, the detail of each is folded away."""
    chart_numbers = itertools.count()

    def drawn(block: Chart | Flame) -> Markup:
        if isinstance(block, Flame):
            return Markup(flame.svg(block, with_script=False))
        from replay.report import charts  # Matplotlib takes half a second to import.

        return Markup(charts.svg(block, next(chart_numbers)))

    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: words.printable(value) if type(value) is str else value,
    )
    environment.filters["prose"] = _prose
    environment.tests["kind"] = lambda block, name: type(block).__name__ == name
    return environment.from_string(_resource("page.html.jinja")).render(
        title=_title(documents),
        documents=documents,
        drawn=drawn,
        cells=words.cells,
        chart_caption=_chart_caption,
        style=Markup(_resource("page.css")),
        script=Markup(_resource("page.js") + flame.script()),
    )
