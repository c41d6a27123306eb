"""Measure how strongly each feature is associated with the segments or with the outcome."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import chdtrc

from tillwise.features.inference import Feature
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.serialization import Key

_DEFAULT_BIN_COUNT = 5
_MAX_AUC_BINS = 40
_MIN_ROWS_PER_BIN = 10
_MAX_QUANTILE_SAMPLE_SIZE = 100_000


@dataclass(frozen=True)
class Association:
    """Pearson's chi-squared test of independence, with Cramér's V as the effect size."""

    attribute: Annotated[str, Key("attribute")]
    chi2: Annotated[float, Key("chi2")]
    dof: Annotated[int, Key("dof")]
    p_value: Annotated[float, Key("p_value")]
    cramers_v: Annotated[float, Key("cramers_v")]
    cramers_v_corrected: Annotated[float, Key("cramers_v_corrected")]
    """With Bergsma's bias correction, which subtracts the value expected under independence."""


def compute_association(name: str, counts: Array) -> Association:
    """Run Pearson's chi-squared test, without continuity correction, on a contingency table.

    `counts` has shape (n_categories, n_segments). Its empty rows and columns are ignored.
    """
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)].astype(float)
    (n_rows, n_columns), total = counts.shape, counts.sum()
    if min(n_rows, n_columns) < 2:
        return Association(name, 0.0, 0, 1.0, 0.0, 0.0)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / total
    chi2 = float(((counts - expected) ** 2 / expected).sum())
    dof = (n_rows - 1) * (n_columns - 1)
    v_squared = chi2 / total / (min(n_rows, n_columns) - 1)
    corrected_phi_squared = max(chi2 / total - dof / (total - 1), 0)
    max_phi_squared = min(size - (size - 1) ** 2 / (total - 1) for size in counts.shape) - 1
    corrected_v_squared = corrected_phi_squared / max_phi_squared if max_phi_squared > 0 else 0
    return Association(
        attribute=name,
        chi2=chi2,
        dof=dof,
        p_value=float(chdtrc(dof, chi2)),
        cramers_v=float(v_squared**0.5),
        cramers_v_corrected=float(corrected_v_squared**0.5),
    )


def compute_crosstab(row_codes: Array, column_codes: Array) -> Array:
    """Count the pairs of two code arrays of shape (n_samples,), except those with `NO_INDEX`."""
    shape = int(row_codes.max(initial=0)) + 2, int(column_codes.max(initial=0)) + 2
    counts = np.bincount(
        (row_codes + 1) * np.int64(shape[1]) + column_codes + 1, minlength=shape[0] * shape[1]
    )
    return counts.reshape(shape)[1:, 1:]


def compute_bin_edges(values: Array, bin_count: int) -> Array:
    """Return the inclusive upper edges of quantile bins, except that of the last bin.

    With at most `bin_count` distinct values, each value is an edge. NaN is ignored.
    """
    sample = values[:: 1 + len(values) // _MAX_QUANTILE_SAMPLE_SIZE]
    sample = np.sort(sample[~np.isnan(sample)])
    distinct: Array = sample[np.diff(sample, prepend=-np.inf) > 0]
    if len(distinct) <= bin_count:
        return distinct
    return np.unique(sample[len(sample) * np.arange(1, bin_count) // bin_count])


def discretize_feature(feature: Feature, bin_count: int = _DEFAULT_BIN_COUNT) -> Array:
    """Return each row's category code or quantile bin, or `NO_INDEX` for a missing value."""
    codes = values = feature.values
    if feature.categories is None:
        # With so few edges, comparing with all is several times faster than a binary search.
        codes = (values > compute_bin_edges(values, bin_count)[:, None]).sum(axis=0, dtype=np.int8)
    return np.where(np.isnan(values), NO_INDEX, codes).astype(int)


def rank_associations(features: list[Feature], segments: Array) -> list[Association]:
    """Test each feature against `segments` of shape (n_rows,), by descending corrected V.

    A feature with missing values gets a second entry for its missing indicator.
    """
    associations = []
    for feature in features:
        counts = compute_crosstab(discretize_feature(feature) + 1, segments)
        missing_counts, present_counts = counts[0], counts[1:]
        associations.append(compute_association(feature.name, present_counts))
        if missing_counts.any():
            indicator_counts = np.array([missing_counts, present_counts.sum(axis=0)])
            associations.append(compute_association(f"{feature.name} (missing)", indicator_counts))
    return sorted(associations, key=lambda association: -association.cramers_v_corrected)


def compute_auc(positives: Array, negatives: Array) -> float:
    """Compute the ROC AUC from class counts of shape (n_groups,), ordered by descending score."""
    pair_count = positives.sum() * negatives.sum()
    if not pair_count:
        return 0.5
    return float(negatives @ (positives.cumsum() - positives / 2) / pair_count)


def compute_univariate_auc(feature: Feature, is_positive: Array, folds: Array) -> float:
    """Compute the holdout ROC AUC of one feature for the mask `is_positive` of shape (n_rows,).

    The positive rate of each bin is estimated where `folds` is 0, and scored where it is 1.
    """
    bin_count = min(_MAX_AUC_BINS, max(2, len(is_positive) // (4 * _MIN_ROWS_PER_BIN)))
    codes = discretize_feature(feature, bin_count) + 1
    # The flattened axes are (bin, fold, class).
    counts = np.bincount(4 * codes + 2 * folds + is_positive, minlength=4 * codes.max() + 4)
    train_counts, test_counts = counts.reshape(-1, 2, 2).transpose(1, 0, 2)
    rates = (train_counts[:, 1] + is_positive.mean()) / (train_counts.sum(axis=1) + 1)
    ranks = np.unique(-rates, return_inverse=True)[1]
    return compute_auc(np.bincount(ranks, test_counts[:, 1]), np.bincount(ranks, test_counts[:, 0]))
