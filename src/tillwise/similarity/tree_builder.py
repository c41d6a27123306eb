"""Grow one entropy tree, with a branch for each category and a threshold for a number.

The rows are sorted once by every feature. A node owns the same range of each sort order, and a
split partitions that range stably among its children, so nothing is sorted again.
"""

import numpy as np

from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.similarity.config import TrainingData
from tillwise.similarity.nodes import LEAF, Nodes, are_different
from tillwise.similarity.sampling import Subset
from tillwise.similarity.splitter import (
    TIE_TOLERANCE,
    SortedSamples,
    compute_weighted_entropy,
    evaluate_categorical_split,
    find_best_threshold,
)


def grow_tree(data: TrainingData, subset: Subset, penalize: bool) -> Nodes:
    """Grow an unpruned tree on `subset`. Its feature indices refer to the columns of `data`."""
    values = np.ascontiguousarray(data.values[subset.rows][:, subset.features].T)
    target, n_samples = data.target[subset.rows], len(subset.rows)
    samples = SortedSamples(
        values=values,
        is_categorical=data.is_categorical[subset.features],
        target=target,
        weight=subset.class_weights[target],
        order=np.argsort(values, axis=1),
        child_buffer=np.empty(n_samples, np.int64),
        order_buffer=np.empty(n_samples, np.int64),
        count_buffers=np.empty((3, data.n_classes)),
    )
    capacity = 2 * n_samples
    feature, first_child, child_count, default_child, starts, stops = np.zeros(
        (6, capacity), np.int64
    )
    threshold, category = np.full((2, capacity), np.nan)
    counts = np.zeros((capacity, data.n_classes))
    nodes = Nodes(feature, threshold, first_child, child_count, default_child, category, counts)
    node_count = _grow_nodes(samples, nodes, starts, stops, penalize)
    feature[:] = np.where(feature == LEAF, LEAF, subset.features[feature])
    return Nodes(*(array[:node_count].copy() for array in nodes))


@kernel
def _grow_nodes(
    samples: SortedSamples, nodes: Nodes, starts: Array, stops: Array, penalize: bool
) -> int:
    """Fill `nodes` breadth-first, and return their number.

    `starts` and `stops`, of shape (capacity,), receive each node's range in `samples.order`.
    """
    stops[0], node_count, node = len(samples.target), 1, 0
    while node < node_count:
        start, stop, counts = starts[node], stops[node], nodes.class_counts[node]
        for row in samples.order[0, start:stop]:
            counts[samples.target[row]] += samples.weight[row]
        entropy = compute_weighted_entropy(counts)
        best_gain, nodes.feature[node], best_missing_goes_left = TIE_TOLERANCE, LEAF, False
        if stop - start > 2 and entropy > TIE_TOLERANCE:
            for feature in range(len(samples.values)):
                order = samples.order[feature, start:stop]
                if samples.is_categorical[feature]:
                    cost = evaluate_categorical_split(samples, feature, order, penalize)
                    threshold, missing_goes_left = np.nan, False
                else:
                    cost, threshold, missing_goes_left = find_best_threshold(
                        samples, feature, order, counts, penalize
                    )
                if entropy - cost > best_gain + TIE_TOLERANCE:
                    best_gain, best_missing_goes_left = entropy - cost, missing_goes_left
                    nodes.feature[node], nodes.threshold[node] = feature, threshold
        if nodes.feature[node] != LEAF:
            node_count = _split_node(
                samples, nodes, node, node_count, starts, stops, best_missing_goes_left
            )
        node += 1
    return node_count


@inlined
def _split_node(
    samples: SortedSamples,
    nodes: Nodes,
    node: int,
    first_child: int,
    starts: Array,
    stops: Array,
    missing_goes_left: bool,
) -> int:
    """Create the children of `node` from index `first_child` on, and return the new node count."""
    feature, start, stop = nodes.feature[node], starts[node], stops[node]
    values, order = samples.values[feature], samples.order[feature, start:stop]
    child, child_count = first_child, 2
    # Counting sort by child. `stops` first holds the sizes, then the write positions.
    for index, row in enumerate(order):
        if samples.is_categorical[feature]:
            if index > 0 and are_different(values[row], values[order[index - 1]]):
                child += 1
            nodes.category[child], child_count = values[row], child + 1 - first_child
        else:
            value = values[row]
            goes_left = missing_goes_left if np.isnan(value) else value <= nodes.threshold[node]
            child = first_child if goes_left else first_child + 1
        samples.child_buffer[row] = child
        stops[child] += 1

    node_count, largest_child, offset = first_child + child_count, first_child, start
    for child in range(first_child, node_count):
        if stops[child] > stops[largest_child]:
            largest_child = child
    for child in range(first_child, node_count):
        starts[child], offset = offset, offset + stops[child]
    for order in samples.order:
        for child in range(first_child, node_count):
            stops[child] = starts[child]
        for row in order[start:stop]:
            samples.order_buffer[stops[samples.child_buffer[row]]] = row
            stops[samples.child_buffer[row]] += 1
        for index in range(start, stop):
            order[index] = samples.order_buffer[index]

    nodes.first_child[node], nodes.child_count[node] = first_child, child_count
    if samples.is_categorical[feature]:
        nodes.default_child[node] = largest_child
    else:
        nodes.default_child[node] = first_child if missing_goes_left else first_child + 1
    return node_count
