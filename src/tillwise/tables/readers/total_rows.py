"""Confirmation of total and subtotal rows against the other rows of their file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tillwise.runtime.array_types import Array
from tillwise.tables.readers.header_detection import NUMBER_PATTERN, drop_blank_cells
from tillwise.tables.readers.total_candidates import (
    MAX_FOOTER_ROWS,
    Candidate,
    find_candidates,
    parse_amounts,
)

# A sum of fewer rows can equal a single number by chance, as in the ids 0, 1, 2, 3.
_MIN_CONCLUSIVE_ROWS = 4
_MIN_OUTLIER_ROWS = 10


@dataclass(frozen=True)
class TotalRows:
    """The `count` of a file's totals, and the `indices` of them and their footer by block key."""

    indices: dict[int, list[int]]
    count: int


@dataclass(frozen=True)
class _Entry:
    """A candidate, with the footer rows after it and the sums of the ordinary rows before it.

    `sums` has shape (n_columns + 1,). Its last element is the number of rows.
    """

    block_key: int
    candidate: Candidate
    footer_indices: Sequence[int]
    sums: Array


@dataclass(frozen=True)
class _FileSummary:
    """The candidates of a file, and column statistics of its ordinary rows."""

    entries: list[_Entry]
    sums: Array
    maxima: Array
    filled_counts: Array


def find_total_rows(blocks: Iterable[tuple[int, pl.DataFrame, bool]]) -> TotalRows:
    """Find the totals of a file. The result does not depend on how it is split into blocks.

    Parameters
    ----------
    blocks : iterable of tuple
        For each block in file order: a key, its string cells, and whether it ends the file.
    """
    indices: dict[int, list[int]] = defaultdict(list)
    totals = _confirm_entries(_summarize_blocks(blocks))
    for entry in totals:
        indices[entry.block_key] += [entry.candidate.row_index, *entry.footer_indices]
    return TotalRows(dict(indices), len(totals))


def find_block_totals(frame: pl.DataFrame, is_last: bool = True) -> tuple[list[int], int]:
    """Return the row indices to drop and the number of totals, from one block alone."""
    if not find_candidates(frame, is_last):
        return [], 0
    totals = find_total_rows([(0, frame, is_last)])
    return totals.indices.get(0, []), totals.count


def _summarize_blocks(blocks: Iterable[tuple[int, pl.DataFrame, bool]]) -> _FileSummary:
    """Accumulate the statistics of `blocks` in one pass."""
    entries: list[_Entry] = []
    sums = maxima = filled_counts = np.zeros(1)
    for key, frame, is_last in blocks:
        candidates = find_candidates(frame, is_last)
        footer = _find_footer(frame, candidates[-1]) if candidates and is_last else ()
        row_indices = [candidate.row_index for candidate in candidates]
        is_ordinary = np.ones(frame.height, bool)
        is_ordinary[[*row_indices, *footer]] = False
        values = np.column_stack([parse_amounts(frame).fill_null(0).to_numpy(), is_ordinary])
        values[~is_ordinary] = 0
        maxima = np.maximum(maxima, np.abs(values).max(axis=0, initial=0))
        prefix_sums = sums + values.cumsum(axis=0)[row_indices]
        sums = sums + values.sum(axis=0)
        is_filled = frame.filter(is_ordinary).select(pl.all().str.contains(r"\S").sum())
        filled_counts = filled_counts + np.array(is_filled.row(0))
        entries += [
            _Entry(key, candidate, footer if candidate is candidates[-1] else (), prefix)
            for candidate, prefix in zip(candidates, prefix_sums, strict=True)
        ]
    return _FileSummary(entries, sums, maxima, filled_counts)


def _find_footer(frame: pl.DataFrame, candidate: Candidate) -> Sequence[int]:
    """Return the rows after `candidate` if all are remarks, such as the time of printing."""
    indices = range(candidate.row_index + 1, frame.height)
    rows = (drop_blank_cells(frame.row(index)) for index in indices)
    is_footer = len(indices) <= MAX_FOOTER_ROWS and all(
        len(cells) == 1
        or (len(cells) == 2 < frame.width and not any(map(NUMBER_PATTERN.fullmatch, cells)))
        for cells in rows
    )
    return indices if is_footer else ()


def _confirm_entries(summary: _FileSummary) -> list[_Entry]:
    """Return the entries that are totals."""
    required_columns = set(np.flatnonzero(summary.filled_counts == summary.sums[-1]).tolist())
    unused_columns = set(np.flatnonzero(summary.filled_counts == 0).tolist())
    periodic_labels = _find_periodic_labels(summary)
    totals = []
    # A group starts at the top of the file, or after the latest total of some nesting level.
    group_starts: dict[object, Array] = {"file": np.zeros_like(summary.sums)}
    rejected_sums = np.zeros_like(summary.sums)
    for entry in summary.entries:
        candidate, sums = entry.candidate, entry.sums + rejected_sums
        missing_columns = (candidate.blank_columns & required_columns) - unused_columns
        groups = [sums - start for start in group_starts.values()]
        if not sums[-1]:
            # A grand total may precede the data.
            groups.append(summary.sums)
        if _lacks_key(candidate, missing_columns, unused_columns) and (
            candidate.label in periodic_labels
            or _is_total_by_layout(candidate, missing_columns)
            or _is_total_by_magnitude(candidate, summary)
            or any(_is_total_by_sum(candidate, group, missing_columns) for group in groups)
        ):
            totals.append(entry)
            group_starts[candidate.label] = sums
        else:
            rejected_sums = np.add(
                rejected_sums, [*(number or 0 for number in candidate.numbers), 1]
            )
    return totals


def _find_periodic_labels(summary: _FileSummary) -> set[object]:
    """Return the labels that recur and always sum the rows before them, or those after them."""
    entries_by_label = defaultdict(list)
    for entry in summary.entries:
        if entry.candidate.label:
            entries_by_label[entry.candidate.label].append(entry)
    labels: set[object] = set()
    for label, entries in entries_by_label.items():
        limits = [np.zeros_like(summary.sums), *(entry.sums for entry in entries), summary.sums]
        groups = np.diff(limits, axis=0)
        if len(entries) > 1 and any(
            all(
                all(_compare_sums(entry.candidate, group))
                for entry, group in zip(entries, side, strict=True)
            )
            for side in (groups[:-1], groups[1:])
        ):
            labels.add(label)
    return labels


def _lacks_key(
    candidate: Candidate, missing_columns: frozenset[int], unused_columns: set[int]
) -> bool:
    """Return whether a row lacks a column that all data rows fill, or a value in the first one."""
    blank_columns = candidate.blank_columns - unused_columns
    starts_with_label = candidate.label is not None and candidate.label.column_index == 0
    return bool(missing_columns or 0 in blank_columns or (blank_columns and starts_with_label))


def _is_total_by_layout(candidate: Candidate, missing_columns: frozenset[int]) -> bool:
    """Return whether a labeled row cannot be data, as it lacks columns that all data rows have."""
    label = candidate.label
    if label is None or not missing_columns:
        return False
    if label.is_explicit:
        return True
    # An anonymous sale lacks one column, and a continuation line those before the product.
    return label.is_bare and len(missing_columns) > 1 and max(missing_columns) > label.column_index


def _is_total_by_magnitude(candidate: Candidate, summary: _FileSummary) -> bool:
    """Return whether a row labeled "Total" is far larger than any data row in each number.

    This includes a count below a column that has no numbers.
    """
    label = candidate.label
    if not (label and label.is_bare and summary.sums[-1] >= _MIN_OUTLIER_ROWS):
        return False
    return all(
        abs(number) > max(5 * summary.maxima[column], abs(summary.sums[column]) / 2)
        for column, number in _get_measures(candidate)
    )


def _is_total_by_sum(candidate: Candidate, group: Array, missing_columns: frozenset[int]) -> bool:
    """Return whether `candidate` equals the sums of `group` beyond coincidence."""
    matches, label, row_count = _compare_sums(candidate, group), candidate.label, group[-1]
    if label is None:
        return all(matches) and row_count >= (3 if missing_columns else _MIN_OUTLIER_ROWS)
    if max(missing_columns, default=-1) > label.column_index:
        # The smaller numbers may be counts or averages.
        return matches[0]
    # The row may be a continuation line, or a row of a sparse table.
    if row_count >= _MIN_CONCLUSIVE_ROWS:
        return matches[0] and (
            bool(missing_columns) or sum(matches) > 1 or row_count >= _MIN_OUTLIER_ROWS
        )
    return (
        all(matches)
        and row_count > 1
        and (len(matches) > 1 or bool(missing_columns and label.is_bare))
    )


def _compare_sums(candidate: Candidate, group: Array) -> list[bool]:
    """Return whether each measure of `candidate` is the sum of its column in `group`."""
    measures = _get_measures(candidate)
    if not (group[-1] and measures[0][1]):
        return [False]
    # Each row may be rounded to cents, and independent errors grow with the square root.
    tolerance = 0.011 * group[-1] ** 0.5
    return [abs(number - group[column]) <= tolerance for column, number in measures]


def _get_measures(candidate: Candidate) -> list[tuple[int, float]]:
    """Return the column and value of each aggregate, largest first."""
    numbers = [(i, number) for i, number in enumerate(candidate.numbers) if number is not None]
    # A number before the label identifies the group.
    first_column = candidate.label.column_index if candidate.label else 0
    measures = [(column, number) for column, number in numbers if column >= first_column]
    return sorted(measures or numbers, key=lambda measure: -abs(measure[1]))
