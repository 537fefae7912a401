"""Folded stacks as a self-contained SVG flame graph."""

import textwrap
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import NamedTuple
from xml.sax.saxutils import escape

from replay.report import flame_roots
from replay.results.document import Flame
from replay.results.profile import (
    COMPRESSION,
    DECOMPRESSION,
    DEEPEST_FRAME,
    FETCHING,
    NARROWEST_FRAME,
)
from replay.results.words import percent, printable

_ROW = 17
_SUBTITLE_COLUMNS = 130
_NARROWEST_LABELLED = 0.012
_ACTIVITY_COLOURS = {DECOMPRESSION: "#5aa9e6", COMPRESSION: "#b48be0", FETCHING: "#6cc48a"}
_STYLE = (
    ".flame{font:12px Verdana,DejaVu Sans,sans-serif;background:#fff}"
    ".flame .frame{cursor:pointer}.flame .frame rect{stroke:#fff}"
    ".flame .frame:hover rect{stroke:#000}.flame .match rect{fill:#f05cd8}"
    ".flame .hidden{display:none}.flame .ancestor{opacity:.55}"
    ".flame .reset{cursor:pointer;fill:#1a5fa0;text-decoration:underline}"
)


@dataclass(slots=True)
class _Node:
    samples: int = 0
    samples_before: int = 0
    children: dict[str, "_Node"] = field(default_factory=dict)

    def path(self, stack: str) -> Iterator["_Node"]:
        """This node and those of a stack beneath it, which are made as needed."""
        node = self
        yield node
        for name in stack.split(";", DEEPEST_FRAME)[:DEEPEST_FRAME]:
            node = node.children.setdefault(name, _Node())
            yield node


class _Box(NamedTuple):
    depth: int
    left: float
    width: float
    name: str
    tooltip: str
    colour: str
    shares: tuple[float, ...]  # One, or in a difference the share before and the share after.


def _tree(stacks: Mapping[str, int], before: Mapping[str, int]) -> _Node:
    root = _Node()
    for stack, samples in stacks.items():
        for node in root.path(stack):
            node.samples += samples
    for stack, samples in before.items():
        for node in root.path(stack):
            node.samples_before += samples
    return root


def _warm_colour(name: str) -> str:
    shade = zlib.crc32(name.encode(errors="replace"))
    return f"hsl({18 + shade % 30},{72 + shade // 30 % 20}%,{66 + shade // 600 % 10}%)"


def _colour_of_change(before: float, after: float) -> str:
    if before == after:
        return "hsl(0,0%,94%)"
    lightness = 94 - 40 * min(abs(after - before) / max(after + before, 0.02), 1)
    return f"hsl({5 if after > before else 212},80%,{lightness:.0f}%)"


def _boxes(graph: Flame) -> Iterator[_Box]:
    """Each frame comes right before all those that it calls, which the script relies on."""
    if graph.before:
        before, after = flame_roots.aligned(graph.before, graph.stacks)
        root = _tree(after, before)
    else:
        root = _tree(graph.stacks, {})

    def shares_of(node: _Node) -> tuple[float, ...]:
        share = node.samples / root.samples
        return (node.samples_before / root.samples_before, share) if graph.before else (share,)

    def width_of(node: _Node) -> float:
        shares = shares_of(node)
        return sum(shares) / len(shares)  # The mean, so that a frame that is gone is still seen.

    pending = [(0, 0.0, "all", root)]
    while pending:
        depth, left, name, node = pending.pop()
        shares = shares_of(node)
        if graph.before:
            tooltip = f"{name}: {percent(shares[0])} before, {percent(shares[1])} after"
            colour = _colour_of_change(*shares)
        else:
            tooltip = f"{name}: {node.samples:,} samples, {percent(shares[0])}"
            colour = _ACTIVITY_COLOURS.get(graph.codec_frames.get(name, ""), _warm_colour(name))
        yield _Box(depth, left, width_of(node), name, tooltip, colour, shares)
        for child_name, child in sorted(node.children.items()):
            if width_of(child) >= NARROWEST_FRAME / 2:
                pending.append((depth + 1, left, child_name, child))
            left += width_of(child)


def _text(text: str) -> str:
    return escape(printable(text), {'"': "&quot;"})


def _controls(graph: Flame) -> tuple[str, int]:
    """The title and controls, which the script keeps in view, and their height."""
    subtitle = textwrap.wrap(graph.subtitle, _SUBTITLE_COLUMNS)
    top = 30 + _ROW * len(subtitle)
    height = top + 50
    parts = [
        f'<g class="controls"><rect width="100%" height="{height}" fill="#fff" opacity=".94"/>',
        f'<text class="title" x="8" y="20" font-size="15">{_text(graph.title)}</text>',
        *(
            f'<text x="8" y="{39 + _ROW * n}">{_text(line)}</text>'
            for n, line in enumerate(subtitle)
        ),
        f'<foreignObject x="8" y="{top}" width="170" height="26"><input '
        'xmlns="http://www.w3.org/1999/xhtml" type="search" placeholder="Search frames" '
        'aria-label="Search frames" style="width:160px"/></foreignObject>',
        f'<text class="reset hidden" x="184" y="{top + 16}">Reset (Esc)</text>',
        f'<text class="matched" x="274" y="{top + 16}"></text>',
        f'<text class="details" x="8" y="{top + 42}"></text></g>',
    ]
    return "\n".join(parts), height


def _frame(box: _Box, bottom: int) -> str:
    """A nested svg clips its label, at any zoom."""
    is_labelled = box.width >= _NARROWEST_LABELLED
    label = f'<text x="3" y="12">{_text(box.name)}</text>' if is_labelled else ""
    shares = " ".join(f"{share:.6f}" for share in box.shares)
    return (
        f'<svg class="frame" x="{box.left:.4%}" y="{bottom - _ROW * box.depth}" '
        f'width="{box.width:.4%}" height="16" data-shares="{shares}">'
        f"<title>{_text(box.tooltip)}</title>"
        f'<rect width="100%" height="16" fill="{box.colour}"/>{label}</svg>'
    )


def script() -> str:
    return resources.files(__package__).joinpath("flame.js").read_text()


def svg(graph: Flame, *, with_script: bool = True) -> str:
    """Without the script for a page that has it once for all its graphs."""
    boxes = list(_boxes(graph))
    controls, top = _controls(graph)
    bottom = top + _ROW * max(box.depth for box in boxes)
    height = bottom + _ROW + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="flame" width="100%" height="{height}">',
        f"<style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        *(_frame(box, bottom) for box in boxes),
        controls,
    ]
    if with_script:
        parts.append(f"<script><![CDATA[\n{script()}]]></script>")
    return "\n".join([*parts, "</svg>\n"])
