"""Tables of dicts, for the views that do not take a typed result yet."""

from collections.abc import Sequence
from typing import Any

from replay.report import words
from replay.report.words import figure as figure
from replay.report.words import number as number
from replay.report.words import percent as percent
from replay.report.words import printable as printable
from replay.report.words import ratios as ratios
from replay.report.words import seconds as seconds
from replay.report.words import seen as seen
from replay.report.words import size as size
from replay.report.words import times as times
from replay.results import document
from replay.results.document import Block as Block
from replay.results.document import Chart as Chart
from replay.results.document import Code as Code
from replay.results.document import Document as Document
from replay.results.document import Flame as Flame
from replay.results.document import Point as Point


def between(shown: Any) -> Any:
    return words.percents if shown is percent else words.sizes


def Column(key: str, header: str, format: Any = None) -> Any:
    return document.Heading(key, header, format and format.__name__)


def Table(title: str, columns: Sequence[Any], rows: Sequence[Any]) -> document.Table:
    return document.Table(title, list(columns), list(rows))
