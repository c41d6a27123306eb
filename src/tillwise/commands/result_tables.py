"""Columns that the result tables of several commands share."""

from collections.abc import Mapping, Sequence

import polars as pl

from tillwise.runtime.array_types import Array


def build_segment_columns(
    segments: Array, names: Sequence[str], **statistics: Sequence[float | None]
) -> dict[str, pl.Series]:
    """Return the columns `segment` (from 1) and `name`, and one for each statistic.

    `segments` has shape (n_rows,), with NO_INDEX for an unassigned row, whose cells are null.
    `names` and each statistic have one entry for each segment.
    """
    columns = {
        "segment": pl.Series(segments + 1, dtype=pl.Int64).replace(0, None),
        "name": pl.Series([*names, None], dtype=pl.String).gather(segments),
    }
    for header, values in statistics.items():
        columns[header] = pl.Series([*values, None], dtype=pl.Float64).gather(segments)
    return columns


def append_user_columns(table: pl.DataFrame, columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Append input columns. One whose header is already in `table` gets the prefix "input_"."""
    return table.with_columns(
        column.alias(f"input_{header}" if header in table.columns else header)
        for header, column in columns.items()
    )


def build_rows_table(
    id_columns: Mapping[str, pl.Series],
    passthrough_columns: Mapping[str, pl.Series],
    **result_columns: pl.Series | Array,
) -> pl.DataFrame:
    """Return the row number, then the id, result and passthrough columns of each input row."""
    table = pl.DataFrame(result_columns).with_columns(row=pl.int_range(1, pl.len() + 1))
    table = append_user_columns(table, id_columns)
    table = table.select(*table.columns[len(result_columns) :], *result_columns)
    remaining = {
        header: column for header, column in passthrough_columns.items() if header not in id_columns
    }
    return append_user_columns(table, remaining)
