"""Building and cutting SciPy's linkage matrix.

`tree` has shape (n_leaves − 1, 4). Row i creates node n_leaves + i, and holds its two children,
its height and its number of leaves. `merges` has shape (n_leaves − 1, 3), and holds one leaf of
each child and the height.
"""

import heapq

import numpy as np

from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel


def sort_by_height(merges: Array) -> Array:
    """Sort `merges` stably, so that a child precedes a parent of the same height."""
    order = np.argsort(merges[:, 2])
    # The unstable sort is several times faster, and is sufficient unless there are ties.
    if not np.diff(merges[order, 2]).all():
        order = np.argsort(merges[:, 2], kind="stable")
    return merges.take(order, axis=0)


def build_linkage_matrix(merges: Array) -> Array:
    """Return the linkage matrix that applies `merges` in their order."""
    tree = np.empty((len(merges), 4))
    _assign_node_ids(merges, np.arange(2 * len(merges) + 1), tree)
    return tree


def cut_tree(tree: Array, n_clusters: int) -> Array:
    """Return the node id of each leaf's cluster, omitting the last `n_clusters` − 1 merges."""
    n_leaves = len(tree) + 1
    labels = np.arange(2 * n_leaves - 1)
    _propagate_labels(tree[: n_leaves - n_clusters], n_leaves, labels)
    return labels[:n_leaves]


def defer_small_splits(tree: Array, weights: Array, min_weight: float) -> Array:
    """Reorder the merges so that a cut makes the splits with a small child last.

    Parameters
    ----------
    tree : ndarray of shape (n_leaves − 1, 4)
        A linkage matrix.
    weights : ndarray of shape (n_leaves,)
        The weight of each leaf.
    min_weight : float
        A split is deferred if either child weighs less than this.

    Returns
    -------
    tree : ndarray of shape (n_leaves − 1, 4)
        The same hierarchy. Its heights may not be monotonic.
    """
    n_leaves, children = len(tree) + 1, tree[:, :2].astype(int).tolist()
    node_weights, node_leaves = weights.tolist(), list(range(n_leaves))
    for left, right in children:
        node_weights.append(node_weights[left] + node_weights[right])
        node_leaves.append(node_leaves[left])
    # Entries are (is_deferred, −step), so later merges are split first.
    heap, splits = [(False, 1 - len(tree))], []
    while heap:
        step = -heapq.heappop(heap)[1]
        splits.append((*(node_leaves[child] for child in children[step]), tree[step, 2]))
        for child_step in (child - n_leaves for child in children[step] if child >= n_leaves):
            is_deferred = min(node_weights[node] for node in children[child_step]) < min_weight
            heapq.heappush(heap, (is_deferred, -child_step))
    return build_linkage_matrix(np.array(splits[::-1]))


def count_clusters_below(tree: Array, threshold: float) -> int:
    """Return the number of clusters if merging stops at the first height ≥ `threshold`."""
    return 1 + int(np.count_nonzero(np.maximum.accumulate(tree[:, 2]) >= threshold))


def relabel_by_size(labels: Array, weights: Array | None = None) -> Array:
    """Renumber `labels` from 0 by decreasing total weight, breaking ties by first occurrence."""
    _, first_indices, codes = np.unique(labels, return_index=True, return_inverse=True)
    ranks: Array = np.argsort(np.lexsort([first_indices, -np.bincount(codes, weights)]))[codes]
    return ranks


@inlined
def find_root(parents: Array, node: int) -> int:
    """Return the root of `node` in a union-find forest, with path halving."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _assign_node_ids(merges: Array, parents: Array, tree: Array) -> None:
    """Fill `tree` from `merges`. `parents` is a union-find forest of shape (2·n_leaves − 1,)."""
    n_leaves = len(merges) + 1
    for step in range(len(merges)):
        a, b = find_root(parents, int(merges[step, 0])), find_root(parents, int(merges[step, 1]))
        parents[a] = parents[b] = n_leaves + step
        size = 0.0
        for child in (a, b):
            size += 1.0 if child < n_leaves else tree[child - n_leaves, 3]
        row = tree[step]
        row[0], row[1], row[2], row[3] = min(a, b), max(a, b), merges[step, 2], size


@kernel
def _propagate_labels(tree: Array, n_leaves: int, labels: Array) -> None:
    """Copy each node's label to its children, top-down. `labels` has shape (2·n_leaves − 1,)."""
    for step in range(len(tree) - 1, -1, -1):
        labels[int(tree[step, 0])] = labels[int(tree[step, 1])] = labels[n_leaves + step]
