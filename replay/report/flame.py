"""Folded stacks as a self-contained SVG flame graph."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import resources
from xml.sax.saxutils import escape

from replay.report.document import Flame, percent, printable

_ROW = 17
_TOP = 76
_NARROWEST = 0.0005  # Under a pixel; the frames that are drawn keep their whole widths.
_MOST_FRAMES = 6000
_DEEPEST = 200
_LABELLED = 0.012
_CODEC_COLOURS = {"decompression": "#5aa9e6", "compression": "#b48be0"}
_STYLE = (
    ".flame{font:12px Verdana,DejaVu Sans,sans-serif;background:#fff}"
    ".flame .frame{cursor:pointer}.flame .frame rect{stroke:#fff}"
    ".flame .frame:hover rect{stroke:#000}.flame .match rect{fill:#f05cd8}"
    ".flame .hidden{display:none}.flame .ancestor{opacity:.55}.flame .reset{cursor:pointer}"
)


@dataclass(slots=True)
class _Node:
    now: int = 0
    before: int = 0
    children: dict[str, "_Node"] = field(default_factory=dict)


def _tree(stacks: Mapping[str, int], before: Mapping[str, int]) -> _Node:
    root = _Node()
    for side, samples_by_stack in enumerate((stacks, before)):
        for stack, samples in samples_by_stack.items():
            path = [node := root]
            for name in stack.split(";", _DEEPEST)[:_DEEPEST]:
                node = node.children.get(name) or node.children.setdefault(name, _Node())
                path.append(node)
            for node in path:
                if side:
                    node.before += samples
                else:
                    node.now += samples
    return root


def visible(stacks: Mapping[str, int]) -> dict[str, int]:
    """The stacks, each cut where its frames get too narrow to draw."""
    root = _tree(stacks, {})
    fewest = root.now * _NARROWEST
    while True:
        kept, drawn = Counter[str](), 0
        pending = list(root.children.items())
        while pending:
            path, node = pending.pop()
            wide = [
                (f"{path};{n}", child) for n, child in node.children.items() if child.now >= fewest
            ]
            kept[path] = node.now - sum(child.now for _, child in wide)
            drawn += len(wide)
            pending += wide
        if drawn <= _MOST_FRAMES:
            return dict(sorted((+kept).items()))
        fewest *= 2


def _warm(name: str) -> str:
    shade = zlib.crc32(name.encode(errors="replace"))
    return f"hsl({18 + shade % 30},{72 + shade // 30 % 20}%,{66 + shade // 600 % 10}%)"


def _text(text: str) -> str:
    return escape(printable(text), {'"': "&quot;"})


def _frames(graph: Flame) -> Iterator[tuple[int, float, float, str, str, str]]:
    """Depth, left edge, width, name, tooltip and colour."""
    root = _tree(graph.stacks, graph.before or {})

    def shares(node: _Node) -> tuple[float, float]:
        now = node.now / root.now
        return now, node.before / root.before if root.before else now

    pending = [(0, 0.0, "all", root)]
    while pending:
        depth, left, name, node = pending.pop()
        now, before = shares(node)
        width = (now + before) / 2  # So that a frame that is gone can still be seen.
        if root.before:
            tooltip = f"{name}: {percent(before)} before, {percent(now)} after"
            lightness = 94 - 40 * min(abs(now - before) / max(now + before, 0.02), 1)
            colour = f"hsl({5 if now > before else 212},{80 * (now != before)}%,{lightness:.0f}%)"
        else:
            tooltip = f"{name}: {node.now:,} samples, {percent(now)}"
            colour = _CODEC_COLOURS.get(graph.codec_frames.get(name, ""), _warm(name))
        yield depth, left, width, name, tooltip, colour
        for child_name, child in sorted(node.children.items()):
            child_width = sum(shares(child)) / 2
            if child_width >= _NARROWEST / 2:
                pending.append((depth + 1, left, child_name, child))
            left += child_width


def script() -> str:
    return resources.files(__package__).joinpath("flame.js").read_text()


def svg(graph: Flame, *, with_script: bool = True) -> str:
    """Without the script for a page that has it once for all its graphs."""
    frames = list(_frames(graph))
    bottom = _TOP + _ROW * max(depth for depth, *_ in frames)
    height = bottom + _ROW + 26
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="flame" width="100%" height="{height}">',
        f"<style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="8" y="20" font-size="15">{_text(graph.title)}</text>',
        f'<text x="8" y="39">{_text(graph.subtitle)}</text>',
        '<foreignObject x="8" y="46" width="230" height="26"><input '
        'xmlns="http://www.w3.org/1999/xhtml" type="search" placeholder="Search frames" '
        'aria-label="Search frames" style="width:220px"/></foreignObject>',
        '<text class="matched" x="244" y="62"></text>',
        '<text class="reset hidden" x="99%" y="62" text-anchor="end">Reset zoom</text>',
        f'<text class="details" x="8" y="{height - 8}"></text>',
    ]
    for depth, left, width, name, tooltip, colour in frames:
        label = f'<text x="3" y="12">{_text(name)}</text>' if width >= _LABELLED else ""
        parts.append(  # A nested svg clips its label, at any zoom.
            f'<svg class="frame" x="{left:.4%}" y="{bottom - _ROW * depth}" width="{width:.4%}" '
            f'height="16"><title>{_text(tooltip)}</title>'
            f'<rect width="100%" height="16" fill="{colour}"/>{label}</svg>'
        )
    if with_script:
        parts.append(f"<script><![CDATA[\n{script()}]]></script>")
    return "\n".join([*parts, "</svg>\n"])
