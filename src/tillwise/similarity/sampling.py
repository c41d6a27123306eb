"""Draw the rows and features that each classifier is trained on."""

from typing import NamedTuple

import numpy as np

from tillwise.errors import InputError, format_option
from tillwise.runtime.array_types import Array
from tillwise.similarity.config import ProximityConfig, TrainingData

_MIN_DEFAULT_SIZE = 100
_MAX_DEFAULT_SIZE = 1000
# A larger class is sampled before it is grouped.
_MAX_GROUPED_ROWS = 5000
_MIN_GROUPS_FOR_SINGLE_ROWS = 25


class Subset(NamedTuple):
    rows: Array
    """Row indices, which may repeat."""
    features: Array
    """Feature indices."""
    class_weights: Array
    """Shape (n_classes,)."""


def draw_subsets(
    data: TrainingData, config: ProximityConfig, rng: np.random.Generator
) -> list[Subset]:
    """Draw a training subset for each classifier."""
    if config.class_weights is None:
        requested_weights = np.ones(data.n_classes)
    else:
        requested_weights = np.array(config.class_weights, float)
    subsets = []
    for rows in _draw_rows(data, config, rng):
        weights = requested_weights
        if isinstance(config.sampling, str) and config.sampling == "balanced":
            # A class that is too rare to fill its quota gets a higher weight instead.
            counts = np.bincount(data.target[rows], minlength=data.n_classes)
            weights = weights * len(rows) / (np.count_nonzero(counts) * np.maximum(counts, 1))
        subsets.append(Subset(rows, _draw_features(data.values.shape[1], config, rng), weights))
    return subsets


def _draw_features(n_features: int, config: ProximityConfig, rng: np.random.Generator) -> Array:
    requested = config.subset_features
    if requested is None:
        return np.arange(n_features)
    if not isinstance(requested, int | np.integer):
        return np.array(requested)
    if not 1 <= requested <= n_features:
        raise InputError(
            f"{format_option('subset_attributes')} must be from 1 to {n_features}, got {requested}."
        )
    return np.sort(rng.choice(n_features, requested, replace=False))


def _compute_subset_sizes(config: ProximityConfig, n_samples: int) -> Array:
    requested = config.subset_size
    if requested is None:
        # Small trees differ from each other, and large ones detect rare or weak effects.
        max_size = min(_MAX_DEFAULT_SIZE, max(0.7 * n_samples, min(n_samples, 20)))
        sizes = np.geomspace(min(_MIN_DEFAULT_SIZE, max_size), max_size, config.n_subsets)
        return sizes.round().astype(int)
    if not 0 < requested <= 100 * n_samples:
        raise InputError(
            f"{format_option('subset_size')} must be a fraction in (0, 1] or a number of rows up "
            f"to {100 * n_samples:,}, got {requested}."
        )
    size = max(2, round(requested * n_samples)) if requested <= 1 else int(requested)
    return np.full(config.n_subsets, size)


def _draw_group_rows(rows: Array, groups: Array, rng: np.random.Generator) -> Array:
    """Draw one of `rows` from each of two thirds of the groups, or all their rows if they are few.

    A tree would take a group's repeated rows for independent evidence, and split on noise.
    """
    rows = rng.choice(rows, min(len(rows), _MAX_GROUPED_ROWS), replace=False)
    distinct, first_indices = np.unique(groups[rows], return_index=True)
    drawn = rng.choice(len(distinct), (2 * len(distinct) + 2) // 3, replace=False)
    if len(distinct) < _MIN_GROUPS_FOR_SINGLE_ROWS:
        return rows[np.isin(groups[rows], distinct[drawn])]
    return rows[first_indices[drawn]]


def _draw_rows(
    data: TrainingData, config: ProximityConfig, rng: np.random.Generator
) -> list[Array]:
    n_samples = len(data.target)
    if not isinstance(config.sampling, str):
        return [np.arange(n_samples)[rows] for rows in config.sampling]
    sizes = _compute_subset_sizes(config, n_samples)
    if config.sampling == "random":
        return [rng.integers(n_samples, size=size) for size in sizes]
    if config.sampling == "in_order":
        return np.split(np.arange(sizes.sum()) % n_samples, sizes.cumsum()[:-1])
    rows_by_class = [np.flatnonzero(data.target == label) for label in range(data.n_classes)]

    def draw_class_rows(rows: Array, quota: int) -> Array:
        if data.groups is not None and len(rows):
            rows = _draw_group_rows(rows, data.groups, rng)
            return rng.choice(rows, min(max(1, quota), len(rows)), replace=False)
        # Taking at most two thirds of a rare class keeps the classifiers different.
        max_count = (2 * len(rows) + 2) // 3
        return rng.choice(rows, min(max(1, quota), max_count), replace=False)

    return [
        np.concatenate([draw_class_rows(rows, size // data.n_classes) for rows in rows_by_class])
        for size in sizes
    ]
