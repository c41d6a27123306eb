"""Encode table rows as vectors in which each column has equal variance, or as embeddings."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tillwise.commands.cluster.vectors import UniqueSamples
from tillwise.errors import InputError, format_option
from tillwise.features.inference import Feature, find_nonempty_rows
from tillwise.features.privacy.people import round_down_to_power_of_two
from tillwise.hierarchy.duplicates import find_first_duplicates
from tillwise.linalg.normalization import normalize_rows
from tillwise.persistence.archive import check_entry
from tillwise.runtime.array_types import NO_INDEX, Array

_MAX_CATEGORIES = 30
_MIN_EMBEDDING_COLUMNS = 32
_MAX_SKEWNESS = 2.0


@dataclass(frozen=True)
class NumericScaler:
    """Z-score scaler that first applies arcsinh to a skewed column, such as spend.

    Attributes
    ----------
    max_abs : float
        The divisor that is applied first. The other attributes are in the resulting units.
    median : float
        The center of the arcsinh transform.
    arcsinh_scale : float
        The median nonzero absolute deviation from `median`, or 0 for no arcsinh transform.
    mean, std : float
        The mean and standard deviation after the transform.
    """

    max_abs: float
    median: float = 0
    arcsinh_scale: float = 0
    mean: float = 0
    std: float = 1

    @classmethod
    def from_values(cls, values: Array) -> Self:
        """Fit to `values` of shape (n_rows,), with NaN for missing."""
        # The exact maximum is one person's value.
        max_abs = round_down_to_power_of_two(np.nanmax(np.abs(values)) or 1)
        scaler = cls(max_abs)._with_moments(values)
        if abs(np.nanmean(scaler._compute_z_scores(values) ** 3)) <= _MAX_SKEWNESS:
            return scaler
        median = float(np.nanmedian(values / max_abs))
        deviations = np.abs(values / max_abs - median)
        return cls(max_abs, median, np.median(deviations[deviations > 0]))._with_moments(values)

    @property
    def n_features(self) -> int:
        return 1

    def transform(self, values: Array) -> Array:
        """Return z-scores of shape (n_rows,). Missing values are imputed with the mean."""
        return np.nan_to_num(self._compute_z_scores(values))

    def to_state(self) -> list[float]:
        parameters = self.max_abs, self.median, self.arcsinh_scale, self.mean, self.std
        return [np.asarray(parameter).item() for parameter in parameters]

    @classmethod
    def from_state(cls, parameters: Array) -> Self:
        # `max_abs` and `std` are divisors.
        check_entry(parameters.shape == (5,) and parameters[[0, 4]].all(), "scaling")
        return cls(*parameters)

    def _compute_z_scores(self, values: Array) -> Array:
        values = values / self.max_abs
        if self.arcsinh_scale:
            values = np.arcsinh((values - self.median) / self.arcsinh_scale)
        z_scores: Array = (values - self.mean) / self.std
        return z_scores

    def _with_moments(self, values: Array) -> Self:
        """Fit `mean` and `std`, which must still have their defaults."""
        transformed = self._compute_z_scores(values)
        return replace(
            self, mean=float(np.nanmean(transformed)), std=float(np.nanstd(transformed)) or 1
        )


@dataclass(frozen=True)
class CategoricalEncoder:
    """Centered one-hot encoder of the most frequent categories, with a total variance of 1.

    Attributes
    ----------
    codes : ndarray of shape (n_features,)
        The codes of the encoded categories.
    frequencies : ndarray of shape (n_features,)
        Their relative frequencies.
    """

    codes: Array
    frequencies: Array

    @classmethod
    def from_values(cls, values: Array) -> Self:
        """Fit to category codes of shape (n_rows,), with NaN for missing."""
        counts = np.bincount(values[~np.isnan(values)].astype(int))
        codes = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
        return cls(codes, counts[codes] / counts.sum())

    @property
    def n_features(self) -> int:
        return len(self.codes)

    def transform(self, values: Array) -> Array:
        """Return an array of shape (n_rows, n_features). Missing values get the mean."""
        centered = np.where(
            np.isnan(values)[:, None], 0, (values[:, None] == self.codes) - self.frequencies
        )
        # The floor stops a rare category of an imbalanced column from dominating the distances.
        variance = max(self.frequencies @ (1 - self.frequencies), 0.25)
        scaled: Array = centered / np.sqrt(variance)
        return scaled

    def to_state(self) -> list[list[float]]:
        return [self.codes.tolist(), self.frequencies.tolist()]

    @classmethod
    def from_state(cls, parameters: Array) -> Self:
        check_entry(parameters.ndim == 2 and parameters.shape[1] <= _MAX_CATEGORIES, "scaling")
        return cls(*parameters)


type ColumnEncoder = NumericScaler | CategoricalEncoder


def get_encoder_class(feature: Feature) -> type[ColumnEncoder]:
    """Return the encoder class for the type of `feature`."""
    return NumericScaler if feature.categories is None else CategoricalEncoder


@dataclass(frozen=True)
class RowEncoder:
    """Encoder of whole rows.

    Attributes
    ----------
    column_encoders : list or None
        One encoder for each column, or None for embeddings, which are only L2-normalized.
    """

    column_encoders: list[ColumnEncoder] | None

    def transform(self, features: list[Feature]) -> tuple[Array, Array]:
        """Encode the rows of `features`.

        Returns
        -------
        vectors : ndarray of shape (n_rows, n_features)
        is_usable : ndarray of shape (n_rows,)
            False for an empty row or an all-zero embedding.
        """
        if self.column_encoders is None:
            if invalid := _find_non_embedding_feature(features):
                raise InputError(
                    f"Embeddings must be numbers with no missing values, unlike {invalid.name!r}. "
                    f"Leave it out with {format_option('ignore')}."
                )
            vectors = np.nan_to_num(np.column_stack([feature.values for feature in features]))
            return normalize_rows(vectors), vectors.any(axis=1)
        columns = [
            encoder.transform(feature.values)
            for encoder, feature in zip(self.column_encoders, features, strict=True)
        ]
        return np.column_stack(columns), find_nonempty_rows(features)


def detect_embeddings(features: list[Feature]) -> bool:
    """Test for many columns of signed fractions on one scale, missing only in whole rows."""
    if len(features) < _MIN_EMBEDDING_COLUMNS or _find_non_embedding_feature(features):
        return False
    stds = np.array([np.nanstd(feature.values) for feature in features])
    signed_fraction_share = np.mean(
        [(feature.values < 0).any() and (feature.values % 1 > 0).any() for feature in features]
    )
    return bool(stds.max() < 20 * np.median(stds) and signed_fraction_share > 0.5)


def vectorize_rows(
    features: list[Feature], as_embeddings: bool
) -> tuple[UniqueSamples, RowEncoder]:
    """Fit a `RowEncoder` to `features`, and return the distinct encoded rows."""
    encoder = RowEncoder(
        None
        if as_embeddings
        else [get_encoder_class(feature).from_values(feature.values) for feature in features]
    )
    vectors, is_usable = encoder.transform(features)
    usable_rows = np.flatnonzero(is_usable)
    first_indices, inverse = np.unique(
        find_first_duplicates(vectors[usable_rows]), return_inverse=True
    )
    sample_indices = np.full(len(vectors), NO_INDEX)
    sample_indices[usable_rows] = inverse
    samples = UniqueSamples(
        vectors=vectors[usable_rows[first_indices]],
        sample_indices=sample_indices,
        default_linkage="ward",
        default_metric="euclidean",
    )
    return samples, encoder


def _find_non_embedding_feature(features: list[Feature]) -> Feature | None:
    """Return a feature that is categorical, or is missing in other rows than the first feature."""
    missing_mask = np.isnan(features[0].values)
    for feature in features:
        if feature.categories or (np.isnan(feature.values) != missing_mask).any():
            return feature
    return None
