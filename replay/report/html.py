"""Documents as one HTML page that needs no network."""

import itertools
from collections.abc import Sequence
from importlib import resources

import jinja2
from markupsafe import Markup

from replay.report import charts, flame
from replay.results.document import Chart, Document, Flame
from replay.results.words import cells, printable


def page(documents: Sequence[Document]) -> str:
    numbers = itertools.count()

    def drawn(block: Chart | Flame) -> Markup:
        if isinstance(block, Flame):
            return Markup(flame.svg(block, with_script=False))
        return Markup(charts.svg(block, next(numbers)))

    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.tests["kind"] = lambda block, name: type(block).__name__ == name
    template = resources.files(__package__).joinpath("page.html.jinja").read_text()
    return environment.from_string(template).render(
        documents=documents, drawn=drawn, cells=cells, flame_script=Markup(flame.script())
    )
