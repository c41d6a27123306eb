"""Match the spellings of a product name, a category or a zero-padded code."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.tables.categorical import Categorical, get_indexer
from tillwise.tables.parsing.common import normalize_unicode
from tillwise.transactions.id_padding import strip_leading_zeros


def fold_names(names: pl.Series) -> pl.Series:
    """Return keys that are equal for `names` that differ only in letter case or Unicode form."""
    lowercased = normalize_unicode(names, "NFKC").str.to_lowercase()
    # These letters do not survive a round trip through uppercase.
    return lowercased.str.replace_many(["ß", "ς"], ["ss", "σ"])


@dataclass(frozen=True, kw_only=True)
class SpellingRule:
    """The differences between two values that do not make them different products."""

    folds_names: bool = False
    strips_zeros: bool = False

    def compute_keys(self, values: pl.Series) -> pl.Series:
        """Return keys that are equal for the `values` that match."""
        values = fold_names(values) if self.folds_names else values
        return strip_leading_zeros(values) if self.strips_zeros else values

    def find_indices(self, vocabulary: pl.Series, values: pl.Series) -> Array:
        """Return each value's index in the unique `vocabulary`, or `NO_INDEX`.

        An exact match takes precedence. Otherwise the first match does.
        """
        indices = get_indexer(vocabulary, values)
        is_unmatched = indices == NO_INDEX
        if (self.folds_names or self.strips_zeros) and is_unmatched.any():
            keys = self.compute_keys(vocabulary)
            is_first = keys.is_first_distinct()
            key_indices = get_indexer(
                keys.filter(is_first), self.compute_keys(values.filter(is_unmatched))
            )
            indices[is_unmatched] = np.append(is_first.arg_true(), NO_INDEX)[key_indices]
        return indices

    def is_in(self, values: Categorical, vocabulary: pl.Series) -> Array:
        """Return the mask of the rows of `values` that match a value in `vocabulary`."""
        is_match = self.find_indices(vocabulary.unique(), values.categories) != NO_INDEX
        return values.is_in(values.categories.filter(is_match))

    def merge_spellings(
        self, values: Categorical, vocabulary: pl.Series | None, weights: Array | None = None
    ) -> Categorical:
        """Respell `values` as in `vocabulary`, else in the spelling with the largest `weights`."""
        if not (self.folds_names or self.strips_zeros):
            return values
        spellings = values.categories
        keys = Categorical.from_strings(self.compute_keys(spellings))
        if len(keys.categories) < len(spellings):
            modes = values.compute_mode_by(keys.take(values.codes), weights)
            spellings = modes.take(keys.codes).to_series().fill_null(spellings)
        if vocabulary is not None:
            indices = self.find_indices(vocabulary, values.categories)
            spellings = Categorical(indices, vocabulary).to_series().fill_null(spellings)
        return values.rename_categories(spellings)
