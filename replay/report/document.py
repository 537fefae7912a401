"""Tables of dicts, for the views that do not take a typed result yet."""

from collections.abc import Sequence
from typing import Any

from replay.results import document, words
from replay.results.document import Block as Block
from replay.results.document import Chart as Chart
from replay.results.document import Code as Code
from replay.results.document import Document as Document
from replay.results.document import Flame as Flame
from replay.results.document import Point as Point
from replay.results.words import figure as figure
from replay.results.words import number as number
from replay.results.words import percent as percent
from replay.results.words import printable as printable
from replay.results.words import ratios as ratios
from replay.results.words import seconds as seconds
from replay.results.words import seen as seen
from replay.results.words import size as size
from replay.results.words import times as times


def between(shown: Any) -> Any:
    return words.percents if shown is percent else words.sizes


def Column(key: str, header: str, format: Any = None) -> Any:
    return document.Heading(key, header, format and format.__name__)


def Table(title: str, columns: Sequence[Any], rows: Sequence[Any]) -> document.Table:
    return document.Table(title, list(columns), list(rows))
