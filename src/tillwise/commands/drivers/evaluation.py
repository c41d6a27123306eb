"""Evaluate segments on the test rows, with tests and intervals that count entities."""

import numpy as np

from tillwise.commands.drivers.summary import HoldoutEvaluation, RateEstimate
from tillwise.features.target import Target
from tillwise.profiling.association import compute_association, compute_auc
from tillwise.runtime.array_types import Array

# The 97.5th percentile of the standard normal distribution.
_Z = 1.959964
_SIGNIFICANCE_LEVEL = 0.01
_MIN_EXPECTED_COUNT = 10
_PERMUTATION_COUNT = 2000


def estimate_rate(positive_count: int, row_count: int, design_effect: float) -> RateEstimate:
    """Return the rate with its 95% Wilson score interval on the effective sample size."""
    if not row_count:
        return RateEstimate(0, 0, None, None, None)
    rate, size = positive_count / row_count, row_count / design_effect
    center = (rate * size + _Z**2 / 2) / (size + _Z**2)
    margin = _Z * (size * rate * (1 - rate) + _Z**2 / 4) ** 0.5 / (size + _Z**2)
    low, high = max(0, center - margin), min(1, center + margin)
    return RateEstimate(row_count, positive_count, rate, low, high)


def compute_design_effects(
    labels: Array, codes: Array, entities: Array, n_segments: int, *, within_segments: bool
) -> Array:
    """Return each segment's rows per independent observation: Kish's 1 + (m - 1) * ICC.

    The arrays have shape (n_test_rows,). With `within_segments`, the intraclass correlation (ICC)
    of the classes `codes` excludes what the segments explain, which a null hypothesis must not.
    """
    entity_sizes = np.bincount(entities)
    within_dof = len(entities) - np.count_nonzero(entity_sizes)
    if not within_dof:
        return np.ones(n_segments)
    sizes, correlations = np.maximum(np.bincount(labels, minlength=n_segments), 1), []
    for code in np.unique(codes):
        residuals = (codes == code).astype(float)
        if within_segments:
            residuals -= (np.bincount(labels, residuals, n_segments) / sizes)[labels]
        deviations = residuals - np.bincount(entities, residuals)[entities] / entity_sizes[entities]
        correlations.append(1 - deviations @ deviations / within_dof / (residuals.var() or 1))
    cells, counts = np.unique(entities * n_segments + labels, return_counts=True)
    mean_sizes = np.maximum(np.bincount(cells % n_segments, counts**2, n_segments) / sizes, 1)
    design_effects: Array = 1 + (mean_sizes - 1) * max(0, *correlations)
    return design_effects


def count_classes(labels: Array, target: Target[str], rows: Array) -> Array:
    """Cross-tabulate `rows` by segment and class, with shape (n_segments, n_classes)."""
    n_segments, n_classes = int(labels.max()) + 1, len(target.classes)
    pairs = labels[rows] * n_classes + target.codes[rows]
    return np.bincount(pairs, minlength=n_segments * n_classes).reshape(n_segments, n_classes)


def evaluate_holdout(
    labels: Array,
    target: Target[str],
    train_rows: Array,
    test_rows: Array,
    entities: Array,
    seed: int,
) -> HoldoutEvaluation:
    """Test whether the segments predict the outcome of `test_rows`, which have `entities`.

    Only `train_rows` rank the segments, so the AUC and the gains are out of sample.
    """
    train_counts = count_classes(labels, target, train_rows)
    test_counts = count_classes(labels, target, test_rows)
    positive_class, codes = target.positive_class, target.codes[test_rows]
    design_effects = compute_design_effects(
        labels[test_rows], codes, entities, len(test_counts), within_segments=False
    )
    (overall_effect,) = compute_design_effects(
        np.zeros_like(codes), codes, entities, 1, within_segments=False
    )
    train_rates = train_counts[:, positive_class] / np.maximum(train_counts.sum(axis=1), 1)
    order = np.argsort(-train_rates, kind="stable")
    sizes, positives = test_counts.sum(axis=1)[order], test_counts[order, positive_class]
    auc = compute_auc(positives, sizes - positives)
    p_value = _compute_p_value(test_counts / design_effects[:, None], seed)
    is_reliable = p_value < _SIGNIFICANCE_LEVEL and (auc > 0.5 or train_counts.shape[1] > 2)
    row_shares, positive_shares = (
        (counts.cumsum() / max(counts.sum(), 1)).tolist() for counts in (sizes, positives)
    )
    gains = list(zip((order + 1).tolist(), row_shares, positive_shares, strict=True))
    return HoldoutEvaluation(
        is_reliable=is_reliable,
        p_value=p_value,
        auc=auc,
        overall=estimate_rate(int(positives.sum()), int(sizes.sum()), float(overall_effect)),
        gains=gains if is_reliable else [],
    )


def _compute_p_value(counts: Array, seed: int) -> float:
    """Run Pearson's χ² test, as a Monte Carlo permutation test if an expected count is small.

    `counts` are divided by the design effects (Rao and Scott, 1981), and may be fractional.
    """
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    observed = compute_association("", counts)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    if not observed.dof or expected.min() >= _MIN_EXPECTED_COUNT:
        return observed.p_value
    # Round the cumulative sums, so that the total is kept.
    counts = np.diff(counts.cumsum().round(), prepend=0).astype(int).reshape(counts.shape)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    # Sequential hypergeometric draws give random tables with the same margins.
    rng, statistics = np.random.default_rng(seed), np.zeros(_PERMUTATION_COUNT)
    remaining = np.tile(counts.sum(axis=0), (_PERMUTATION_COUNT, 1))
    for segment, size in enumerate(counts.sum(axis=1)):
        draw_counts = np.full(_PERMUTATION_COUNT, size)
        for label in range(counts.shape[1]):
            later_classes = remaining[:, label + 1 :].sum(axis=1)
            drawn = rng.hypergeometric(remaining[:, label], later_classes, draw_counts)
            remaining[:, label] -= drawn
            draw_counts -= drawn
            statistics += (drawn - expected[segment, label]) ** 2 / expected[segment, label]
    extreme_count = np.count_nonzero(statistics >= observed.chi2 - 1e-9)
    return float((1 + extreme_count) / (1 + _PERMUTATION_COUNT))
