"""Dictionary encoding of string columns: integer codes and sorted categories."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.hashing import factorize_keys, hash_rows
from tillwise.tables.parsing.common import normalize_unicode


@dataclass(frozen=True)
class Categorical:
    """A dictionary-encoded string column.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
        The index of each row's value in `categories`, or `NO_INDEX` if it is missing.
    categories : polars.Series of shape (n_categories,)
        The unique values. They are sorted, so the codes do not depend on the row order.
    """

    codes: Array
    categories: pl.Series

    @classmethod
    def from_strings(cls, strings: pl.Series) -> Self:
        """Encode `strings`, with nulls as missing values."""
        inverse, first_indices = factorize_keys(hash_rows(strings))
        unique_values = strings.gather(first_indices)
        order = unique_values.arg_sort(nulls_last=True)[: unique_values.count()]
        ranks = np.full(len(unique_values), NO_INDEX, np.int32)
        ranks[order.to_numpy()] = np.arange(len(order))
        return cls(ranks[inverse], unique_values.gather(order))

    @classmethod
    def from_constant(cls, value: str | None, row_count: int) -> Self:
        """Repeat `value`, or a missing value if it is None, `row_count` times."""
        categories = pl.Series([] if value is None else [value], dtype=pl.String)
        return cls(np.full(row_count, NO_INDEX if value is None else 0, np.int32), categories)

    @property
    def is_valid(self) -> Array:
        """The mask of the rows that are not missing, of shape (n_rows,)."""
        mask: Array = self.codes != NO_INDEX
        return mask

    def to_series(self) -> pl.Series:
        """Decode the rows to strings, with null for a missing value."""
        return self.categories.extend_constant(None, 1).gather(self.codes)

    def take(self, row_indices: Array | slice) -> Self:
        """Select rows. An index of `NO_INDEX` gives a missing value."""
        if isinstance(row_indices, slice):
            return type(self)(self.codes[row_indices], self.categories)
        return type(self)(take_with_fill(self.codes, row_indices, NO_INDEX), self.categories)

    def rename_categories(self, names: pl.Series) -> Self:
        """Replace the categories by `names`. Equal names merge, and null names become missing."""
        return type(self).from_strings(names).take(self.codes)

    def merge_spellings(self, weights: Array | None = None) -> Self:
        """Merge categories that `normalize_spellings` makes equal, under the most frequent one.

        `weights`, of shape (n_rows,), weights the frequencies.
        """
        merged = self.rename_categories(normalize_spellings(self.categories))
        if len(merged.categories) == len(self.categories):
            return self
        return merged.rename_categories(self.compute_mode_by(merged, weights).to_series())

    def set_categories(self, categories: pl.Series) -> Self:
        """Recode the rows against `categories`. Values that it lacks become missing."""
        new_codes = get_indexer(categories, self.categories)
        return type(self)(take_with_fill(new_codes, self.codes, NO_INDEX), categories)

    def search_categories(self, values: pl.Series) -> Array:
        """Return the code of each value, or `NO_INDEX`, by binary search.

        This is fast even if there are far more categories than `values`.
        """
        indices = self.categories.search_sorted(values).to_numpy().astype(np.int32)
        is_match = self.categories.extend_constant(None, 1).gather(indices) == values
        return np.where(is_match.fill_null(False).to_numpy(), indices, NO_INDEX)

    def keep_rows(self, mask: Array) -> Self:
        """Set the rows outside `mask` to missing, and drop the categories that become unused."""
        codes = np.where(mask, self.codes, NO_INDEX)
        # NO_INDEX addresses the extra last element.
        is_used = np.zeros(len(self.categories) + 1, bool)
        is_used[codes] = True
        new_codes = np.cumsum(is_used[:-1], dtype=np.int32) - 1
        return type(self)(
            take_with_fill(new_codes, codes, NO_INDEX), self.categories.filter(is_used[:-1])
        )

    def fill_missing(self, other: Categorical) -> Self:
        """Fill the missing rows from the same rows of `other`."""
        if self.is_valid.all():
            return self
        other = other.keep_rows(~self.is_valid)
        categories = union_categories([self.categories, other.categories])
        codes = np.maximum(
            self.set_categories(categories).codes, other.set_categories(categories).codes
        )
        return type(self)(codes, categories)

    def is_in(self, values: Iterable[str]) -> Array:
        """Return the mask, of shape (n_rows,), of the rows whose value is in `values`."""
        return take_with_fill(self.categories.is_in(list(values)).to_numpy(), self.codes, False)

    def compute_mode_by(self, key: Categorical, weights: Array | None = None) -> Self:
        """Return the most frequent value for each category of `key`.

        `weights`, of shape (n_rows,), weights the frequencies. The lowest code wins a tie.
        """
        weights = np.ones(len(self.codes)) if weights is None else weights
        pairs = pl.DataFrame({"key": key.codes, "code": self.codes, "weight": weights})
        totals = pairs.filter(key.is_valid & self.is_valid).group_by("key", "code").sum()
        modes = totals.sort("weight", "code", descending=[True, False]).unique("key", keep="first")
        codes = np.full(len(key.categories), NO_INDEX, np.int32)
        codes[modes["key"].to_numpy()] = modes["code"].to_numpy()
        return type(self)(codes, self.categories)


def normalize_spellings(values: pl.Series) -> pl.Series:
    """Return keys that are equal for spelling variants of one value.

    Applies NFKC and strips ".0" from integers. Values of over two characters are also lowercased
    and lose a period that follows a final word.
    """
    values = normalize_unicode(values, "NFKC").str.replace(r"^(-?\d+)\.0$", "$1")
    lowercased = values.str.to_lowercase().str.replace(r"(\p{L}{3})\.$", "$1")
    return lowercased.zip_with(values.str.len_chars() > 2, values)


def get_indexer(categories: pl.Series, values: pl.Series) -> Array:
    """Return the index of each value in `categories`, which must be unique, or `NO_INDEX`."""
    codes, _ = factorize_keys(np.append(hash_rows(categories), hash_rows(values)))
    indices = codes[len(categories) :]
    indices[indices >= len(categories)] = NO_INDEX
    return indices


def take_with_fill(values: Array, indices: Array, fill_value: float) -> Array:
    """Return ``values[indices]``, with `fill_value` where an index is `NO_INDEX`."""
    selected: Array = np.append(values, np.array(fill_value, values.dtype)).take(indices)
    return selected


def union_categories(category_sets: Sequence[pl.Series]) -> pl.Series:
    """Return the sorted union of several sets of categories."""
    return pl.concat([categories.alias("") for categories in category_sets]).unique().sort()


def factorize_columns(columns: Sequence[Array]) -> tuple[Array, Array]:
    """Encode the unique rows of integer columns as consecutive integers, in sorted order.

    Parameters
    ----------
    columns : sequence of ndarray of shape (n_rows,)

    Returns
    -------
    codes : ndarray of shape (n_rows,)
        The code of each row.
    first_indices : ndarray of shape (n_unique,)
        The first row with each code.
    """
    keys, key_range = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        minimum = int(column.min(initial=0))
        value_range = int(column.max(initial=0)) - minimum + 1
        if key_range * value_range >= 2**62:
            # Compact the mixed-radix keys before they overflow.
            keys, first_indices = factorize_columns([keys])
            key_range = len(first_indices)
        keys, key_range = keys * value_range + (column - minimum), key_range * value_range
    # Transaction lines are grouped by basket, so only the first row of each run is sorted.
    run_starts = np.flatnonzero(np.diff(keys, prepend=-1))
    _, first_runs, run_codes = np.unique(keys[run_starts], return_index=True, return_inverse=True)
    return np.repeat(run_codes, np.diff(run_starts, append=len(keys))), run_starts[first_runs]


def cross_categoricals(columns: Sequence[Categorical], missing_label: str) -> Categorical:
    """Return one category, such as "North / Web", for each combination of values in `columns`."""
    codes, first_indices = factorize_columns([column.codes for column in columns])
    labels = [column.take(first_indices).to_series().fill_null(missing_label) for column in columns]
    names = pl.select(pl.concat_str([pl.lit(label) for label in labels], separator=" / "))
    return Categorical.from_strings(names.to_series()).take(codes)
