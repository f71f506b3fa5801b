"""Bar charts as inline SVG. Their colours come from the page's style sheet."""

from collections.abc import Iterator
from html import escape
from math import ceil

from corpusforge.inspection.findings import Chart

_WIDTH, _HEIGHT = 320, 128
_LEFT, _TOP, _FLOOR = 34, 8, 96
_LETTER = 6  # about the width of one, in a label
_SLANTED_LETTERS = 13


def bar_chart(chart: Chart) -> str:
    promised = chart.promised or []
    top = ceil(max(*chart.shares, *promised, 0.01) * 10 - 1e-9) / 10
    step = (_WIDTH - _LEFT) / len(chart.labels)
    width = min(step * 0.8, 56)
    middles = [_LEFT + (index + 0.5) * step for index in range(len(chart.labels))]

    def level(share: float) -> float:
        return _FLOOR - share / top * (_FLOOR - _TOP)

    parts = []
    for share in 0, top / 2, top:
        parts.append(f'<path class="grid" d="M{_LEFT} {level(share):.1f}H{_WIDTH}"/>')
        parts.append(_text(_LEFT - 4, level(share) + 3, f"{share:.0%}", "end"))
    for middle, label, share in zip(middles, chart.labels, chart.shares, strict=True):
        height = max(_FLOOR - level(share), 1) if share else 0  # one odd row must still show
        tip = f"{label}: {share:.2%} of {chart.of}"
        parts.append(
            f'<rect x="{middle - width / 2:.1f}" y="{_FLOOR - height:.1f}" width="{width:.1f}" '
            f'height="{height:.1f}" rx="1.5"><title>{escape(tip)}</title></rect>'
        )
    for middle, share in zip(middles, promised, strict=False):
        line = f"M{middle - width / 2 - 1:.1f} {level(share):.1f}h{width + 2:.1f}"
        parts.append(f'<path class="promise" d="{line}"/>')
    about = f"{chart.of} by {chart.axis}"
    parts += _axis(chart, about, middles, step)
    box = f'viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    return f'<svg {box} role="img" aria-label="{escape(about)}">{"".join(parts)}</svg>'


def _axis(chart: Chart, about: str, middles: list[float], step: float) -> Iterator[str]:
    """Yield the labels under the bars, of which a range shows only its upper end.

    Crowded numbers are thinned out, and crowded names are slanted.
    """
    ticks = [label.rpartition("–")[2] for label in chart.labels]
    stride = ceil(_LETTER * (max(map(len, ticks)) + 1.5) / step)
    if stride > 1 and chart.axis == "class":
        for middle, tick in zip(middles, ticks, strict=True):
            slant = f"translate({middle + 3:.1f} {_FLOOR + 8}) rotate(-35) scale(0.8)"
            yield f'<g transform="{slant}">{_text(0, 0, tick[:_SLANTED_LETTERS], "end")}</g>'
        return
    for middle, tick in list(zip(middles, ticks, strict=True))[::-stride]:
        yield _text(middle, _FLOOR + 13, tick)
    yield _text((_LEFT + _WIDTH) / 2, _HEIGHT - 3, about)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
