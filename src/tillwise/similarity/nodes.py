"""The array representation of multiway decision trees, and their traversal."""

from typing import NamedTuple

import numpy as np

from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.jit import inlined

LEAF = NO_INDEX
"""The split feature of a terminal node."""


class Nodes(NamedTuple):
    """Arrays of shape (n_nodes,). A node's children are consecutive, and come after it."""

    feature: Array
    """The index of the split feature, or LEAF."""
    threshold: Array
    """The largest value that goes to the first child. NaN for a categorical split."""
    first_child: Array
    child_count: Array
    default_child: Array
    """The child for a missing number, and for a category that the node was not trained on."""
    category: Array
    """The category that leads here from the parent. Siblings are sorted by it, with NaN last."""
    class_counts: Array
    """Shape (n_nodes, n_classes), weighted."""


@inlined
def are_different(first: float, second: float) -> bool:
    """Compare two values, treating NaN as equal to NaN."""
    return bool(first != second and not (np.isnan(first) and np.isnan(second)))


@inlined
def find_leaf(nodes: Nodes, node: int, row: Array) -> int:
    """Return the terminal node that `row`, of shape (n_features,), reaches from `node`."""
    while nodes.feature[np.uint64(node)] != LEAF:
        node = find_child(nodes, node, row)
    return node


@inlined
def find_child(nodes: Nodes, node: int, row: Array) -> int:
    """Return the child of `node` that `row`, of shape (n_features,), goes to.

    Booleans are used as integers here, since a branch on the data would often be mispredicted.
    """
    index = np.uint64(node)
    child, count = nodes.first_child[index], nodes.child_count[index]
    threshold, value = nodes.threshold[index], row[np.uint64(nodes.feature[index])]
    if not np.isnan(threshold):
        has_child = not np.isnan(value)
        child += value > threshold
    else:
        # Binary search for the first category that is not lower. NaN sorts last on both sides.
        while count > 1:
            half = count // 2
            category = nodes.category[np.uint64(child + half - 1)]
            is_lower = not category >= value and not np.isnan(category)
            child, count = child + half * is_lower, count - half
        has_child = not are_different(nodes.category[np.uint64(child)], value)
    return int(child if has_child else nodes.default_child[index])
