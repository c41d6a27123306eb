"""Merge leaves that state the same rule in different branches of a tree.

A tree that splits on income first must learn "young app users buy" once on each side, which would
divide those buyers between two leaves. Two leaves are equivalent if the rows of each, sent down
the other's branch where their paths diverge, often arrive in the other.
"""

import numpy as np

from tillwise.hierarchy.tree import find_root
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import kernel
from tillwise.similarity.nodes import Nodes, find_child, find_leaf

_MIN_ARRIVAL_RATE = 0.45
_MIN_AGREEING_CHILD_FRACTION = 0.7
_MIN_PURITY = 0.85
_MAX_LEAVES = 1000


def merge_equivalent_leaves(
    nodes: Nodes, root: int, leaves: Array, values: Array, positive_class: int | None
) -> Array:
    """Return, for each of a tree's sorted `leaves`, the first leaf of its equivalence class.

    `values`, of shape (n_samples, n_features), holds the tree's training rows.
    """
    if not 2 < len(leaves) <= _MAX_LEAVES:
        return leaves
    leaf_indices = np.zeros(leaves[-1] + 1 - root, np.int64)
    leaf_indices[leaves - root] = np.arange(len(leaves))
    counts = nodes.class_counts[leaves]
    classes = counts.argmax(axis=1)
    # Impure leaves may differ in their rates, even if they predict the same class.
    is_mergeable = counts.max(axis=1) >= _MIN_PURITY * counts.sum(axis=1)
    if positive_class is not None:
        is_mergeable &= classes == positive_class
    # A distinct negative class keeps a leaf from matching any other.
    classes = np.where(is_mergeable, classes, -1 - np.arange(len(leaves)))

    arrivals, parents = np.zeros((len(leaves), len(leaves))), np.arange(len(leaves))
    _count_arrivals(nodes, root, leaf_indices, classes, values, arrivals)
    _union_leaves(arrivals, classes, parents)
    representatives: Array = leaves[parents]
    return representatives


@kernel
def _count_arrivals(
    nodes: Nodes, root: int, leaf_indices: Array, classes: Array, values: Array, arrivals: Array
) -> None:
    """Count where the rows of each leaf arrive when diverted at one node of their path.

    `leaf_indices` maps ``node - root`` to an index into `classes`, of shape (n_leaves,).
    `arrivals` has shape (n_leaves, n_leaves), and its diagonal receives the leaves' row counts.
    """
    for row in values:
        leaf, node = find_leaf(nodes, root, row), root
        source = leaf_indices[leaf - root]
        arrivals[source, source] += 1
        while node != leaf and classes[source] >= 0:
            first_child, child_count = nodes.first_child[node], nodes.child_count[node]
            agreeing_count = 0
            for child in range(first_child, first_child + child_count):
                if classes[leaf_indices[find_leaf(nodes, child, row) - root]] == classes[source]:
                    agreeing_count += 1
            next_node = find_child(nodes, node, row)
            # A rule that holds for only some of a split's categories does depend on the split.
            if agreeing_count >= _MIN_AGREEING_CHILD_FRACTION * child_count:
                for child in range(first_child, first_child + child_count):
                    if child != next_node:
                        arrivals[source, leaf_indices[find_leaf(nodes, child, row) - root]] += 1
            node = next_node


@kernel
def _union_leaves(arrivals: Array, classes: Array, parents: Array) -> None:
    """Run union-find on `parents`, of shape (n_leaves,), leaving each set's lowest index in it."""
    for first in range(len(parents)):
        for second in range(first):
            forward_rate = arrivals[first, second] / arrivals[first, first]
            backward_rate = arrivals[second, first] / arrivals[second, second]
            is_same_class = classes[first] == classes[second]
            if is_same_class and min(forward_rate, backward_rate) >= _MIN_ARRIVAL_RATE:
                first_root, second_root = find_root(parents, first), find_root(parents, second)
                parents[max(first_root, second_root)] = min(first_root, second_root)
    # A parent precedes its children, so one pass compresses every path.
    for leaf in range(len(parents)):
        parents[leaf] = parents[parents[leaf]]
