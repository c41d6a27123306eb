"""Fit a proximity clustering to features and a target, for `drivers` and `OutcomeClustering`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tillwise.features.inference import Feature
from tillwise.features.target import Target
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.similarity.config import ProximityConfig, TrainingData
from tillwise.similarity.fit import ProximityClustering, fit_proximity_clustering


def stack_features(features: list[Feature], rows: Array | slice = slice(None)) -> Array:
    """Return the selected rows as a matrix of shape (n_rows, n_features)."""
    values = np.empty((len(features[0].values[rows]), len(features)))
    for index, feature in enumerate(features):
        values[:, index] = feature.values[rows]
    return values


def configure_for_target[Label](
    config: ProximityConfig, target: Target[Label], class_weight: Mapping[Label, float] | None
) -> ProximityConfig:
    """Set the hyperparameters that depend on the classes. An unlisted class has weight 1."""
    # With more than two classes, none is favored unless the user asks for it.
    is_focused = len(target.classes) == 2 or target.is_positive_explicit or config.focus == "only"
    weights = [class_weight.get(label, 1) for label in target.classes] if class_weight else None
    positive_class = target.positive_class if is_focused else None
    return replace(config, positive_class=positive_class, class_weights=weights)


def fit_and_assign[Label](
    features: list[Feature],
    target: Target[Label],
    train_rows: Array,
    eligible_rows: Array,
    config: ProximityConfig,
    pool: ThreadPool,
    *,
    values: Array | None = None,
    entities: Array | None = None,
) -> tuple[ProximityClustering, Array]:
    """Fit on `train_rows`, then assign the other `eligible_rows` to their nearest subclusters.

    Parameters
    ----------
    features : list of Feature
    target : Target
    train_rows, eligible_rows : ndarray
        Sorted row indices. Every training row must have a class.
    config : ProximityConfig
    pool : ThreadPool
    values : ndarray of shape (n_rows, n_features), optional
        ``stack_features(features)``. If the caller has it already, passing it saves a copy.
    entities : ndarray of shape (n_rows,), optional
        The entity of each training row. An entity is in or out of a classifier's bag as a whole.

    Returns
    -------
    clustering : ProximityClustering
    row_items : ndarray of shape (n_rows,)
        Each row's item in `clustering`, or NO_INDEX for a row that is not eligible.
    """

    def select_values(rows: Array) -> Array:
        if values is None:
            return stack_features(features, rows)
        return values if len(rows) == len(values) else values[rows]

    is_categorical = np.array([feature.categories is not None for feature in features])
    groups = None
    if entities is not None and np.bincount(entities[train_rows]).max() > 1:
        groups = np.unique(entities[train_rows], return_inverse=True)[1]
    clustering = fit_proximity_clustering(
        TrainingData(
            select_values(train_rows),
            is_categorical,
            target.codes[train_rows],
            len(target.classes),
            groups,
        ),
        config,
        pool,
    )
    row_items = np.full(len(target.codes), NO_INDEX)
    row_items[train_rows] = clustering.row_items
    other_rows = eligible_rows[row_items[eligible_rows] == NO_INDEX]
    if len(other_rows):
        row_items[other_rows] = clustering.predict_items(select_values(other_rows), pool)
    return clustering, row_items
