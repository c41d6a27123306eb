"""The column types and ranges of a training table, and the rate of unseen values in a new one."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from tillwise.errors import InputError
from tillwise.features.inference import Feature, parse_feature
from tillwise.features.privacy.people import POOLED_CATEGORY, round_down_to_power_of_two
from tillwise.persistence.archive import ModelArchive, check_entry
from tillwise.persistence.model import read_column_formats
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.serialization import Key
from tillwise.tables.format_inference import ColumnFormats
from tillwise.tables.table import Table

# The fitted range of a numeric feature excludes this fraction of the values at each end.
_TAIL_FRACTION = 0.01
_MAX_QUANTILE_SAMPLES = 20_000
_MIN_RANGE_STEPS = 8
_MAX_LISTED_COLUMNS = 8


class UnseenRate(NamedTuple):
    """The fraction of a column's values that are out of range, unseen or missing."""

    column: Annotated[str, Key("column")]
    description: Annotated[str, Key("what")]
    share: Annotated[float, Key("share")]
    baseline_share: Annotated[float, Key("usual")]
    """The fraction that is expected from the training data."""


@dataclass(frozen=True)
class FeatureSchema:
    """What is needed to parse a new table like the training table.

    Attributes
    ----------
    features : list of Feature
        The name, type and categories of each feature, with zero rows.
    ranges : ndarray of shape (n_features, 3)
        The lower quantile, upper quantile and missing fraction of each feature.
    formats : ColumnFormats
        The decimal marks and date orders that were inferred from the training table.
    """

    features: list[Feature]
    ranges: Array
    formats: ColumnFormats

    @classmethod
    def from_features(cls, features: list[Feature], formats: ColumnFormats) -> Self:
        """Compute the schema of the training `features`."""
        ranges = np.array([_compute_range(feature.values) for feature in features], float)
        return cls([feature.select_rows(slice(0)) for feature in features], ranges, formats)

    @classmethod
    def from_state(cls, archive: ModelArchive) -> Self:
        """Read and validate the entries that `to_state` wrote."""
        names = archive.read_list("columns", str)
        category_lists = archive.read_list("levels", list | None, len(names))
        check_entry(names, "levels")
        for categories in category_lists:
            check_entry(all(isinstance(category, str) for category in categories or []), "levels")
        date_flags = archive.read_list("dates", bool, len(names))
        features = [
            Feature(name, np.empty(0), categories, is_date)
            for name, categories, is_date in zip(names, category_lists, date_flags, strict=True)
        ]
        if archive.has_value("pooled_shares"):
            shares = archive.read_list("pooled_shares", float, len(names))
            hash_flags = archive.read_list("hashed", bool, len(names))
            features = [
                replace(feature, pooled_share=share, is_hashed=is_hashed)
                for feature, share, is_hashed in zip(features, shares, hash_flags, strict=True)
            ]
            for feature in features:
                has_pool = POOLED_CATEGORY in (feature.categories or [])
                check_entry(has_pool or not feature.pooled_share, "pooled_shares")
        ranges = archive.read_array("ranges", float, len(names), 3)
        return cls(features, ranges, read_column_formats(archive))

    def to_state(self) -> dict[str, Any]:
        """Return the schema's entries of the model file."""
        return {
            "columns": [feature.name for feature in self.features],
            "levels": [feature.categories for feature in self.features],
            "dates": [feature.is_date for feature in self.features],
            "pooled_shares": [feature.pooled_share for feature in self.features],
            "hashed": [feature.is_hashed for feature in self.features],
            "ranges": self.ranges,
            "spellings": self.formats,
        }

    def parse_table(self, table: Table) -> tuple[list[Feature], list[UnseenRate]]:
        """Parse the schema's features from `table`, and compute two unseen rates for each.

        `formats` becomes the default of `table` for any column whose format is ambiguous.
        """
        missing_names = [
            repr(feature.name) for feature in self.features if not table.has_column(feature.name)
        ]
        if missing_names:
            raise InputError(
                f"{table.name} lacks {len(missing_names)} of the {len(self.features)} columns that "
                f"the model learned from: {', '.join(missing_names[:_MAX_LISTED_COLUMNS])}. "
                f"{table.format_columns()}"
            )
        table = table.with_default_formats(self.formats)
        features = [
            parse_feature(table, table.resolve_header(feature.name, "the model"), feature)
            for feature in self.features
        ]
        unseen_rates: list[UnseenRate] = []
        for feature, fitted_range in zip(features, self.ranges.tolist(), strict=True):
            unseen_rates += _compute_unseen_rates(feature, *fitted_range)
        return features, unseen_rates


def _compute_range(values: Array) -> list[float]:
    """Return the lower quantile, upper quantile and missing fraction of a strided sample."""
    sample = values[:: 1 + len(values) // _MAX_QUANTILE_SAMPLES]
    observed = sample[~np.isnan(sample)]
    if not len(observed):
        return [0, 0, 1]
    low, high = np.quantile(observed, [_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    # An extreme quantile is one person's value, so the bounds are rounded outward.
    step = round_down_to_power_of_two((high - low or abs(high)) / _MIN_RANGE_STEPS)
    return [
        np.floor(low / step) * step,
        np.ceil(high / step) * step,
        1 - len(observed) / len(sample),
    ]


def _compute_unseen_rates(
    feature: Feature, low: float, high: float, fitted_missing_share: float
) -> tuple[UnseenRate, UnseenRate]:
    """Return the rate of out-of-range values or new categories, and the rate of missing values."""
    name, values = feature.name, feature.values
    if feature.categories is None:
        share = float(np.mean((values < low) | (values > high)))
        unseen_rate = UnseenRate(name, "outside its usual range", share, 2 * _TAIL_FRACTION)
    else:
        unseen_code = (
            feature.categories.index(POOLED_CATEGORY) if feature.pooled_share else NO_INDEX
        )
        share = float(np.mean(values == unseen_code))
        unseen_rate = UnseenRate(name, "new categories", share, feature.pooled_share)
    missing_share = float(np.isnan(values).mean())
    return unseen_rate, UnseenRate(name, "empty", missing_share, fitted_missing_share)
