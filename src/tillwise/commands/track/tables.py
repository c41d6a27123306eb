"""Build `track`'s output tables from arrays that index periods and segments from 0."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tillwise.commands.track.transitions import TransitionCounts
from tillwise.linalg.dense import safe_divide
from tillwise.runtime.array_types import Array

# The name column that follows each segment column.
_NAME_HEADERS = {"segment": "name", "from_segment": "from_name", "to_segment": "to_name"}


def build_size_table(
    counts: TransitionCounts, sales: Array | None, is_partial: Array
) -> pl.DataFrame:
    """Return one row per period and segment.

    `sales` has the shape of `counts.sales`, and `is_partial` has shape (n_periods,).
    """
    sizes = counts.segment_sizes
    period_indices, segment_indices = np.indices(sizes.shape).reshape(2, -1)
    return pl.DataFrame(
        {
            "period": period_indices,
            "segment": segment_indices,
            "customers": sizes.ravel(),
            "share": safe_divide(sizes, sizes.sum(axis=1, keepdims=True)).ravel(),
            "sales": None if sales is None else sales[:, :-1].ravel(),
            "partial": is_partial[period_indices],
        },
        schema_overrides={"sales": pl.Float64},
    )


def build_flow_table(counts: TransitionCounts, is_partial: Array) -> pl.DataFrame:
    """Return one row per transition with a nonzero observed or expected count."""
    indices = np.nonzero(counts.observed + counts.expected)
    earlier_periods, from_segments, to_segments = indices
    return pl.DataFrame(
        {
            "period": earlier_periods + 1,
            "from_segment": from_segments,
            "to_segment": to_segments,
            "customers": counts.observed[indices],
            "by_chance": counts.expected[indices].round(2),
            "beyond_chance": counts.significant[indices],
            "partial": is_partial[earlier_periods] | is_partial[earlier_periods + 1],
        }
    )


def label_table(
    table: pl.DataFrame, period_names: Sequence[str], segment_names: Sequence[str]
) -> pl.DataFrame:
    """Replace period indices with names, and segment indices with numbers from 1 and names."""
    columns = {}
    for column in table:
        if column.name == "period":
            columns["period"] = pl.Series(period_names).gather(column)
        elif column.name in _NAME_HEADERS:
            # NO_INDEX becomes a null number, and selects the trailing null name.
            columns[column.name] = (column + 1).replace(0, None)
            columns[_NAME_HEADERS[column.name]] = pl.Series([*segment_names, None]).gather(column)
        else:
            columns[column.name] = column
    return pl.DataFrame(columns)
