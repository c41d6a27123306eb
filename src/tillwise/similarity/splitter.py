"""Evaluate the splits of one node on one feature by their weighted entropy."""

from typing import NamedTuple

import numpy as np

from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined
from tillwise.similarity.nodes import are_different

# Gains closer than this are a tie, which the first feature and the lowest threshold win.
TIE_TOLERANCE = 1e-9
# In nats: slightly more than a split would gain by chance.
_PENALTY_PER_BRANCH = 1.2
_PENALTY_PER_LOG_THRESHOLD = 0.8


class SortedSamples(NamedTuple):
    """The training rows of one tree, with scratch buffers, since kernels cannot allocate."""

    values: Array
    """Shape (n_features, n_samples)."""
    is_categorical: Array
    """Shape (n_features,)."""
    target: Array
    weight: Array
    """Both of shape (n_samples,)."""
    order: Array
    """Shape (n_features, n_samples): the rows by value within each node, with missing ones last."""
    child_buffer: Array
    order_buffer: Array
    """Both of shape (n_samples,)."""
    count_buffers: Array
    """Shape (3, n_classes)."""


@inlined
def compute_weighted_entropy(class_counts: Array) -> float:
    """Return the entropy in nats of `class_counts`, of shape (n_classes,), times their sum."""
    total = xlogx_sum = 0.0
    for count in class_counts:
        if count > 1e-12:
            total += count
            xlogx_sum += count * np.log(count)
    return float(total * np.log(total) - xlogx_sum) if total else 0.0


@inlined
def evaluate_categorical_split(
    samples: SortedSamples, feature: int, order: Array, penalize: bool
) -> float:
    """Return the cost of a split with a branch for each category, including the missing one.

    `order` holds the node's rows, sorted by `feature`.
    """
    values, counts = samples.values[feature], samples.count_buffers[0]
    counts[:] = 0.0
    entropy, branch_count = 0.0, 0
    for index, row in enumerate(order):
        counts[samples.target[row]] += samples.weight[row]
        if index + 1 == len(order) or are_different(values[row], values[order[index + 1]]):
            entropy += compute_weighted_entropy(counts)
            counts[:] = 0.0
            branch_count += 1
    if branch_count <= 1:
        return np.inf
    penalty = _PENALTY_PER_BRANCH * (branch_count - 1) * (len(counts) - 1)
    return entropy + penalty if penalize else entropy


@inlined
def find_best_threshold(
    samples: SortedSamples, feature: int, order: Array, node_counts: Array, penalize: bool
) -> tuple[float, float, bool]:
    """Return the lowest cost of a split at a midpoint, the midpoint, and whether NaN goes left.

    `order` holds the node's rows, sorted by `feature`. `node_counts` has shape (n_classes,).
    """
    values, buffers = samples.values[feature], samples.count_buffers
    left_counts, missing_counts, child_counts = buffers[0], buffers[1], buffers[2]
    buffers[:] = 0.0
    valid_count = len(order)
    while valid_count and np.isnan(values[order[valid_count - 1]]):
        valid_count -= 1
        missing_counts[samples.target[order[valid_count]]] += samples.weight[order[valid_count]]
    has_missing = valid_count < len(order)

    min_entropy, threshold, missing_goes_left, candidate_count = np.inf, np.nan, False, 0
    # The candidate after the last valid value separates the valid values from the missing ones.
    for index in range(valid_count if has_missing else valid_count - 1):
        left_counts[samples.target[order[index]]] += samples.weight[order[index]]
        value, next_value = values[order[index]], values[order[index + 1]]
        if value == next_value:
            continue
        candidate_count += 1
        is_interior = index + 1 < valid_count
        # The weight of the missing rows in the left child is 0 or 1.
        for missing_weight in range(2 if is_interior and has_missing else 1):
            for label in range(len(child_counts)):
                child_counts[label] = left_counts[label] + missing_weight * missing_counts[label]
            entropy = compute_weighted_entropy(child_counts)
            for label in range(len(child_counts)):
                child_counts[label] = node_counts[label] - child_counts[label]
            entropy += compute_weighted_entropy(child_counts)
            if entropy < min_entropy - TIE_TOLERANCE:
                midpoint = value / 2 + next_value / 2 if is_interior else np.inf
                min_entropy, threshold = entropy, value if midpoint == next_value else midpoint
                is_left_larger = 2 * (index + 1) >= valid_count
                missing_goes_left = bool(missing_weight) if has_missing else is_left_larger
    cost = min_entropy
    if penalize:
        threshold_penalty = _PENALTY_PER_LOG_THRESHOLD * np.log(max(candidate_count, 1))
        cost += _PENALTY_PER_BRANCH * (len(left_counts) - 1) + threshold_penalty
    return cost, threshold, missing_goes_left
