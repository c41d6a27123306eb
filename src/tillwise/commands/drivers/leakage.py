"""Detect target leakage: features that were probably recorded after the outcome."""

from collections.abc import Collection

import numpy as np
from scipy.special import bdtr

from tillwise.commands.drivers.summary import LeakageWarning
from tillwise.features.inference import Feature
from tillwise.features.target import Target
from tillwise.profiling.association import compute_univariate_auc
from tillwise.runtime.array_types import Array

_CERTAIN_AUC = 0.95
_SUSPECTED_AUC = 0.78
_SUSPECTED_MARGIN = 0.08
_MAX_SAMPLE_SIZE = 100_000
_MIN_CERTAIN_CLASS_SIZE = 10
_MIN_SUSPECTED_CLASS_SIZE = 20
# An implication may have exceptions, at this fraction of their rate among the other rows.
_MAX_EXCEPTION_RATIO = 0.03
_IMPLICATION_P_VALUE = 1e-4


def detect_target_leakage(
    features: list[Feature],
    target: Target[str],
    rows: Array,
    entities: Array,
    kept_headers: Collection[str],
) -> list[LeakageWarning]:
    """Judge each feature on the training `rows`, whose `entities` have the same shape.

    A certain leak is marked to be set aside, unless it is in `kept_headers`.
    """
    step = 1 + len(rows) // _MAX_SAMPLE_SIZE
    rows, entities = rows[::step], np.unique(entities[::step], return_inverse=True)[1]
    codes = target.codes[rows]
    is_positive = codes == target.positive_class
    class_size = min(_count_entities(entities[mask]) for mask in (is_positive, ~is_positive))
    leaks, ranking = [], []
    for feature in features:
        sample = feature.select_rows(rows)
        auc = compute_univariate_auc(sample, is_positive, entities % 2)
        is_implied = _implies_class(np.isnan(sample.values), codes, entities)
        if is_implied or (auc >= _CERTAIN_AUC and class_size >= _MIN_CERTAIN_CLASS_SIZE):
            leaks.append(
                LeakageWarning(
                    feature.name,
                    auc,
                    is_certain=True,
                    is_set_aside=feature.name not in kept_headers,
                    is_by_presence=is_implied,
                )
            )
        else:
            ranking.append((auc, feature.name))
    leaks.sort(key=lambda leak: -leak.auc)
    if len(ranking) > 1 and class_size >= _MIN_SUSPECTED_CLASS_SIZE:
        (best_auc, best_name), (second_auc, _) = sorted(ranking, reverse=True)[:2]
        if best_auc >= max(_SUSPECTED_AUC, second_auc + _SUSPECTED_MARGIN):
            leaks.append(LeakageWarning(best_name, best_auc, is_certain=False))
    return leaks


def _count_entities(entities: Array) -> int:
    return int(np.count_nonzero(np.bincount(entities)))


def _implies_class(is_missing: Array, codes: Array, entities: Array) -> bool:
    """Return whether the filled rows, or the empty rows, have one class beyond chance."""
    if is_missing.all() or not is_missing.any():
        return False
    for mask in (is_missing, ~is_missing):
        is_exception = codes != np.bincount(codes[mask]).argmax()
        rate = is_exception[mask].mean()
        if rate <= _MAX_EXCEPTION_RATIO * is_exception[~mask].mean():
            count = _count_entities(entities[mask])
            if bdtr(np.ceil(rate * count), count, is_exception.mean()) < _IMPLICATION_P_VALUE:
                return True
    return False
