"""Find the columns whose values identify an entity, such as a customer, that has several rows.

A key starts from one column, the anchor, and is extended by the columns on which rows with equal
keys agree. The control is rows with *adjacent* anchor values: they are as similar as equal ones if
the anchor is a measurement, and unrelated if it identifies an entity.
"""

from dataclasses import dataclass

import numpy as np

from tillwise.features.inference import Feature
from tillwise.runtime.array_types import Array
from tillwise.tables.categorical import factorize_columns

MIN_ENTITY_COUNT = 20
_SAMPLE_SIZE = 8000
_MAX_ANCHORS = 6
_MAX_KEY_COLUMNS = 16
_MIN_REPEATED_FRACTION = 0.15
_CONCLUSIVE_REPEATED_FRACTION = 0.85
# A value in more of the rows than this is a placeholder, such as 0 or "guest".
_PLACEHOLDER_FRACTION = 0.1
# Larger groups are stores or regions, unless their outcome or several measurements are static.
_MAX_TYPICAL_ROWS = 20
_MIN_STATIC_KAPPA = 0.9
_MIN_EXACT_KAPPA = 0.995
_MAX_PAIRS = 3000
_MIN_MATCH_EXCESS = 3
# Suffices with strong evidence from the outcome, as where many entities share their attributes.
_MIN_WEAK_MATCH_EXCESS = 1.3
# Minimum t statistics of the outcome's correlation within groups, by the other evidence.
_MIN_T_FOR_ATTRIBUTES, _MIN_T_FOR_TEXT, _MIN_T_FOR_NUMBERS = 2.5, 3.0, 4.5


@dataclass(frozen=True)
class EntityKey:
    columns: list[Feature]
    """The anchor comes first."""
    is_single_column: bool
    """Whether the anchor alone identifies the entity."""


def find_entity_keys(columns: list[Feature], y: Array) -> list[EntityKey]:
    """Return the keys that start from one of `columns`. `y` marks the positive rows."""
    counts = {anchor.name: _count_distinct(anchor.values) for anchor in columns}
    ranking = sorted(columns, key=lambda anchor: -counts[anchor.name])
    keys, tested_count = [], 0
    for anchor in ranking:
        is_fine = counts[anchor.name] >= MIN_ENTITY_COUNT
        if tested_count >= _MAX_ANCHORS and not (is_fine and _is_discrete(anchor)):
            continue
        rows = _sample_rows(mask_placeholders(anchor.values))
        if len(rows) < 2 * MIN_ENTITY_COUNT:
            continue
        groups = np.unique(anchor.values[rows], return_inverse=True)[1]
        if groups.max() == 0 or _compute_repeated_fraction(groups) < _MIN_REPEATED_FRACTION:
            continue
        # One coarse anchor is enough, since all lead to the same dependent columns.
        tested_count = tested_count + 1 if is_fine else _MAX_ANCHORS
        others = [column for column in columns if column is not anchor]
        if key := _build_key(anchor, others, rows, groups, y[rows].astype(float)):
            keys.append(key)
    return keys


def mask_placeholders(values: Array) -> Array:
    """Replace by NaN the values of a high-cardinality column that are too frequent for an id."""
    sample = values[:: 1 + len(values) // _SAMPLE_SIZE]
    distinct, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    placeholders = distinct[counts > _PLACEHOLDER_FRACTION * len(sample)]
    if len(distinct) < MIN_ENTITY_COUNT or not len(placeholders):
        return values
    return np.where(np.isin(values, placeholders), np.nan, values)


def encode_values(values: Array) -> Array:
    """Return the dense rank of each value. All NaN share the last rank."""
    return np.unique(values, return_inverse=True)[1]


def _count_distinct(values: Array) -> int:
    return len(np.unique(values[:: 1 + len(values) // _SAMPLE_SIZE]))


def _is_discrete(column: Feature) -> bool:
    return bool((np.nan_to_num(column.values[:100]) % 1 == 0).all())


def _sample_rows(values: Array) -> Array:
    """Select the rows in a central range of `values`, which keeps groups whole and adjacent."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) <= _SAMPLE_SIZE:
        return rows
    sample = np.sort(values[rows[:: 1 + len(rows) // _SAMPLE_SIZE]])
    margin = len(sample) * _SAMPLE_SIZE // (2 * len(rows))
    low, high = sample[len(sample) // 2 - margin], sample[len(sample) // 2 + margin]
    rows = np.flatnonzero((values >= low) & (values <= high))
    return rows[:: 1 + len(rows) // (2 * _SAMPLE_SIZE)]


def _compute_repeated_fraction(groups: Array) -> float:
    return float(1 - np.count_nonzero(np.bincount(groups) == 1) / len(groups))


def _compute_typical_size(groups: Array) -> float:
    """Return the size of the median row's group."""
    sizes = np.sort(np.bincount(groups))
    return float(sizes[np.searchsorted(sizes.cumsum(), len(groups) / 2)])


def _build_key(
    anchor: Feature, others: list[Feature], rows: Array, anchor_codes: Array, y: Array
) -> EntityKey | None:
    """Return the key that starts from `anchor`, if the sample `rows` shows that there is one."""
    # The outcome is the last row of `values`. Infinity makes missing values compare equal.
    values = np.array([*(column.values[rows] for column in others), y])
    values[np.isnan(values)] = np.inf
    is_numeric = np.array([*(column.categories is None for column in others), False])
    is_usable = np.ones(len(values), bool)
    if anchor.categories is None:
        is_usable = ~_detect_derived_columns(values, is_numeric, anchor_codes)
    kappas = _compute_kappas(values, anchor_codes) * is_usable
    static = np.flatnonzero(kappas >= _MIN_STATIC_KAPPA)
    is_fine = np.count_nonzero(np.bincount(anchor_codes) > 1) >= MIN_ENTITY_COUNT
    is_key = is_fine and _is_single_column_key(
        anchor, anchor_codes, values[static], is_numeric[static], y
    )
    # A number that only the outcome marks as a key may be an attribute that entities share.
    if is_key and (len(static) or anchor.categories is not None):
        exact = np.flatnonzero(kappas[:-1] >= _MIN_EXACT_KAPPA)
        return EntityKey([anchor, *(others[index] for index in exact)], True)

    selected, groups = _extend_key(values[:-1], is_usable[:-1], anchor_codes)
    if selected and np.count_nonzero(np.bincount(groups) > 1) >= MIN_ENTITY_COUNT:
        codes = [*(encode_values(values[index]) for index in selected), anchor_codes]
        if _is_attribute_key(codes, y):
            return EntityKey([anchor, *(others[index] for index in selected)], False)
    return EntityKey([anchor], False) if is_key else None


def _is_single_column_key(
    anchor: Feature, groups: Array, static_values: Array, is_numeric: Array, y: Array
) -> bool:
    """Judge `anchor` by the columns that are constant within its `groups`, and by the outcome."""
    if _compute_typical_size(groups) > _MAX_TYPICAL_ROWS:
        distinct_counts = np.array([_count_distinct(values) for values in static_values])
        has_static_outcome = any(np.array_equal(values, y) for values in static_values[-1:])
        return has_static_outcome or int((is_numeric & (distinct_counts > 10)).sum()) >= 2
    # A date determines its weekday and its holidays.
    if len(static_values) and not anchor.is_date:
        return True
    threshold = _MIN_T_FOR_NUMBERS if anchor.categories is None else _MIN_T_FOR_TEXT
    return _compute_outcome_t(groups, y) > threshold


def _is_attribute_key(codes: list[Array], y: Array) -> bool:
    """Return whether the columns `codes`, with the anchor last, repeat together beyond chance."""
    groups = factorize_columns(codes)[0]
    repeated_fraction = _compute_repeated_fraction(groups)
    if repeated_fraction < _MIN_REPEATED_FRACTION:
        return False
    # Coarse columns often depend on each other, so without a fine anchor each must show an excess.
    is_fine = codes[-1].max() >= MIN_ENTITY_COUNT
    for index in [len(codes) - 1] if is_fine else range(len(codes)):
        excess = _compute_match_excess(codes[index], codes[:index] + codes[index + 1 :])
        if excess < _MIN_MATCH_EXCESS:
            return (
                bool(is_fine)
                and excess >= _MIN_WEAK_MATCH_EXCESS
                and _compute_outcome_t(groups, y) > _MIN_T_FOR_NUMBERS
            )
    if _compute_typical_size(groups) > _MAX_TYPICAL_ROWS:
        return bool(_compute_kappas(y[None], groups)[0] >= _MIN_STATIC_KAPPA)
    return (
        repeated_fraction >= _CONCLUSIVE_REPEATED_FRACTION
        or _compute_outcome_t(groups, y) > _MIN_T_FOR_ATTRIBUTES
    )


def _extend_key(values: Array, is_usable: Array, groups: Array) -> tuple[list[int], Array]:
    """Greedily split `groups` by the most static column. Return the columns and the new groups."""
    selected: list[int] = []
    is_usable, previous_kappa = is_usable.copy(), 0.0
    while is_usable.any() and len(selected) < _MAX_KEY_COLUMNS:
        kappas = np.where(is_usable, _compute_kappas(values, groups), -np.inf)
        index = int(kappas.argmax())
        is_small = _compute_typical_size(groups) <= _MAX_TYPICAL_ROWS
        # A static column's kappa is the fraction of pairs that are one entity, which only rises.
        if kappas[index] <= (max(0.1, 0.8 * previous_kappa) if is_small else previous_kappa / 2):
            break
        selected.append(index)
        groups = factorize_columns([groups, encode_values(values[index])])[0]
        is_usable[index], previous_kappa = False, kappas[index]
        if _compute_repeated_fraction(groups) < _MIN_REPEATED_FRACTION:
            break
    return selected, groups


def _compute_kappas(values: Array, groups: Array) -> Array:
    """Return Cohen's kappa of each of `values` (n_columns, n_rows) over pairs within `groups`."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    # A sample has fewer than 2**16 rows, which allows a radix sort.
    order = shuffled[np.argsort(groups[shuffled].astype(np.uint16), kind="stable")]
    lags = range(1, 1 + min(8, max(1, _SAMPLE_SIZE // len(groups))))
    left = np.concatenate([order[:-lag] for lag in lags])
    right = np.concatenate([order[lag:] for lag in lags])
    pairs = np.flatnonzero(groups[left] == groups[right])
    pairs = pairs[:: 1 + len(pairs) // _MAX_PAIRS]
    left, right = left[pairs], right[pairs]
    left_values = values.take(left, axis=1)
    observed = (left_values != values.take(right, axis=1)).sum(axis=1)
    expected = (left_values != values.take(shuffled[right], axis=1)).sum(axis=1)
    # A nearly constant column agrees within any groups.
    return np.where(expected >= MIN_ENTITY_COUNT, 1 - observed / np.maximum(expected, 1), 0.0)


def _detect_derived_columns(values: Array, is_numeric: Array, anchor_codes: Array) -> Array:
    """Mark the columns that barely change between adjacent anchor values, as an age band does."""
    ordered = values.take(np.unique(anchor_codes, return_index=True)[1], axis=1)
    shuffled = ordered.take(np.random.default_rng(0).permutation(ordered.shape[1]), axis=1)

    def sum_changes(columns: Array) -> Array:
        steps = np.abs(np.diff(np.where(np.isinf(columns), -1, columns)))
        return np.where(is_numeric, steps.sum(axis=1), (steps > 0).sum(axis=1))

    is_derived: Array = sum_changes(ordered) <= 0.3 * sum_changes(shuffled)
    return is_derived if ordered.shape[1] >= MIN_ENTITY_COUNT else np.zeros_like(is_derived)


def _compute_match_excess(codes: Array, other_codes: list[Array]) -> float:
    """Return the factor by which matching on `other_codes` favors equal over adjacent `codes`."""
    value_count = int(codes.max()) + 1

    def compute_odds(strata: Array) -> float:
        cells, counts = np.unique(strata * value_count + codes, return_counts=True)
        adjacent = cells - cells % value_count + (cells + 1) % value_count
        indices = np.searchsorted(cells, adjacent) % len(cells)
        adjacent_count = counts @ np.where(cells[indices] == adjacent, counts[indices], 0)
        return float(counts @ (counts - 1) / (adjacent_count + MIN_ENTITY_COUNT))

    return compute_odds(factorize_columns(other_codes)[0]) / compute_odds(np.zeros_like(codes))


def _compute_outcome_t(groups: Array, y: Array) -> float:
    """Return the t statistic of the covariance of `y` within `groups`, less that between them."""
    sizes, centered = np.bincount(groups), y - y.mean()
    sums, squares = np.bincount(groups, centered), np.bincount(groups, centered**2)
    means = sums / sizes
    within = (sums**2 - squares) / np.maximum(sizes * (sizes - 1), 1)
    between = means * (np.roll(means, 1) + np.roll(means, -1)) / 2
    differences = ((within - between) * np.minimum(sizes - 1, 5))[sizes > 1]
    return float(differences.sum() / (np.sqrt(differences @ differences) or 1))
