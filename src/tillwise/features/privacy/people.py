"""Count the people behind rows, and pool the categories that too few of them share."""

from hashlib import blake2s

import numpy as np
import polars as pl

from tillwise.features.privacy.patterns import EMAIL
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import Categorical, normalize_spellings

POOLED_CATEGORY = "(other)"


def encode_people(ids: Categorical) -> Array | None:
    """Return each row's person index, or None if no id repeats. A row with no id is one person."""
    if np.count_nonzero(ids.is_valid) == len(ids.categories):
        return None
    return np.where(ids.is_valid, ids.codes, len(ids.categories) + np.cumsum(~ids.is_valid) - 1)


def count_people(column_codes: Array, code_count: int, people: Array | None) -> Array:
    """Return the number of people with each of `code_count` codes. Negative codes are skipped."""
    is_valid = column_codes >= 0
    codes = column_codes[is_valid]
    if people is not None:
        pairs = pl.Series(people[is_valid].astype(np.int64) * code_count + codes).unique()
        codes = pairs.to_numpy() % code_count
    return np.bincount(codes, minlength=code_count)


def pool_rare_categories(column: Categorical, people: Array | None) -> Categorical:
    """Merge rare and contact-bearing categories into `POOLED_CATEGORY`, or return `column`."""
    categories = column.categories
    is_pooled = categories.str.contains(EMAIL) | pl.Series(
        count_people(column.codes, len(categories), people) < MIN_PEOPLE
    )
    if not is_pooled.any():
        return column
    is_pooled |= normalize_spellings(categories) == POOLED_CATEGORY
    return column.rename_categories(categories.set(is_pooled, POOLED_CATEGORY))


def hash_categories(categories: pl.Series) -> pl.Series:
    """Return a label for each category that is equal for its spellings and does not show it."""
    keys = normalize_spellings(categories)
    labels = [f"(value {blake2s(key.encode(), digest_size=3).hexdigest()})" for key in keys]
    return pl.Series(labels, dtype=pl.String)


def round_down_to_power_of_two(value: float) -> float:
    """Return the largest power of two up to a positive `value`, as a step to coarsen numbers by."""
    return float(np.ldexp(0.5, np.frexp(value)[1]))
