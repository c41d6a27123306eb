"""The layout of the report's Sankey diagram, in SVG user units."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from tillwise.commands.track.summary import Flow, PeriodSummary

_TOP_MARGIN = 26
_SIDE_MARGIN = 46
_PLOT_HEIGHT = 440
_BAR_WIDTH = 18
_MAX_BAR_GAP = 6
_MAX_WIDTH = 1180
_MAX_COLUMN_SPACING = 300
_MAX_PERIODS = 13
_MAX_RIBBONS = 3000
_ANSCOMBE_OFFSET = 0.375
_MIN_Z_SCORE = 3.3


@dataclass(frozen=True)
class Bar:
    """One segment in one period."""

    segment: int
    y: float
    height: float
    customer_count: int


@dataclass(frozen=True)
class Column:
    """One period, with a bar for each segment."""

    period: str
    is_partial: bool
    x: float
    bars: list[Bar]


@dataclass(frozen=True)
class Ribbon:
    """One flow, with its outline as SVG path data."""

    flow: Flow
    path: str
    is_significant: bool


@dataclass(frozen=True)
class SankeyLayout:
    columns: list[Column]
    ribbons: list[Ribbon]
    """In drawing order: significant and large ones last."""
    width: int
    height: int
    bar_width: int


def layout_sankey(periods: Sequence[PeriodSummary], flows: Sequence[Flow]) -> SankeyLayout:
    """Lay out the last `periods` as stacked bars on a common scale, joined by `flows`."""
    periods = periods[-_MAX_PERIODS:]
    segment_count = len(periods[0].segment_sizes)
    bar_gap = min(_MAX_BAR_GAP, 0.25 * _PLOT_HEIGHT / segment_count)
    max_customer_count = max(1, *(sum(period.segment_sizes) for period in periods))
    scale = (_PLOT_HEIGHT - bar_gap * segment_count) / max_customer_count
    spacing = min(
        _MAX_COLUMN_SPACING, (_MAX_WIDTH - 2 * _SIDE_MARGIN - _BAR_WIDTH) / (len(periods) - 1)
    )
    columns = [
        Column(
            period.name,
            period.is_partial,
            _SIDE_MARGIN + index * spacing,
            _layout_bars(period.segment_sizes, scale, bar_gap),
        )
        for index, period in enumerate(periods)
    ]
    ribbons = _layout_ribbons(columns, flows, scale)
    ribbons.sort(key=lambda ribbon: (ribbon.is_significant, ribbon.flow.customer_count))
    return SankeyLayout(
        columns=columns,
        ribbons=ribbons[-_MAX_RIBBONS:],
        width=round(columns[-1].x + _BAR_WIDTH + _SIDE_MARGIN),
        height=_TOP_MARGIN + _PLOT_HEIGHT,
        bar_width=_BAR_WIDTH,
    )


def _layout_bars(segment_sizes: Sequence[int], scale: float, bar_gap: float) -> list[Bar]:
    tops = accumulate((size * scale + bar_gap for size in segment_sizes[:-1]), initial=_TOP_MARGIN)
    return [
        Bar(segment, top, size * scale, size)
        for segment, (top, size) in enumerate(zip(tops, segment_sizes, strict=True), 1)
    ]


def _layout_ribbons(columns: list[Column], flows: Sequence[Flow], scale: float) -> list[Ribbon]:
    # The y coordinate at which the next ribbon leaves or enters each (column, segment) bar.
    outgoing_y = {
        (index, bar.segment): bar.y for index, column in enumerate(columns) for bar in column.bars
    }
    incoming_y = dict(outgoing_y)
    # Flows into the first column start outside the diagram.
    target_indices = {column.period: index for index, column in enumerate(columns) if index > 0}
    ribbons = []
    for flow in flows:
        if (index := target_indices.get(flow.period)) is None:
            continue
        source, target = (index - 1, flow.from_segment), (index, flow.to_segment)
        thickness = flow.customer_count * scale
        path = _format_ribbon_path(
            (columns[index - 1].x + _BAR_WIDTH, outgoing_y[source]),
            (columns[index].x, incoming_y[target]),
            thickness,
        )
        ribbons.append(Ribbon(flow, path, _is_significant(flow)))
        outgoing_y[source] += thickness
        incoming_y[target] += thickness
    return ribbons


def _is_significant(flow: Flow) -> bool:
    """Return whether `flow` changes segment and exceeds its expected count significantly.

    The Anscombe transform, 2 sqrt(x + 3/8), gives a Poisson count a variance of about 1.
    """
    observed = 2 * (flow.customer_count + _ANSCOMBE_OFFSET) ** 0.5
    expected = 2 * (flow.expected_count + _ANSCOMBE_OFFSET) ** 0.5
    return bool(flow.from_segment != flow.to_segment and observed - expected > _MIN_Z_SCORE)


def _format_ribbon_path(
    start: tuple[float, float], end: tuple[float, float], thickness: float
) -> str:
    """Return a closed band of two cubic Bézier curves, whose top edge joins `start` to `end`."""
    (start_x, start_y), (end_x, end_y) = start, end
    left, middle, right = round(start_x), round((start_x + end_x) / 2), round(end_x)
    left_top, left_bottom = round(start_y, 1), round(start_y + thickness, 1)
    right_top, right_bottom = round(end_y, 1), round(end_y + thickness, 1)
    return (
        f"M{left} {left_top}C{middle} {left_top} {middle} {right_top} {right} {right_top}"
        f"V{right_bottom}C{middle} {right_bottom} {middle} {left_bottom} {left} {left_bottom}Z"
    )
