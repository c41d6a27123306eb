"""An ensemble of entropy trees with error-based pruning, as in C4.5 (Quinlan, 1993)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv

from tillwise.runtime import progress
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import kernel
from tillwise.runtime.thread_pool import ThreadPool, split_evenly
from tillwise.similarity.config import ProximityConfig, TrainingData
from tillwise.similarity.leaf_merging import merge_equivalent_leaves
from tillwise.similarity.nodes import LEAF, Nodes, find_leaf
from tillwise.similarity.sampling import Subset
from tillwise.similarity.tree_builder import grow_tree


def estimate_errors(class_counts: Array, confidence: float) -> Array:
    """Return each node's row count times the upper binomial confidence limit of its error rate.

    `class_counts` has shape (n_nodes, n_classes).
    """
    totals, correct = class_counts.sum(axis=1), class_counts.max(axis=1)
    upper_limits = betaincinv(totals - correct + 1, np.maximum(correct, 1e-9), 1 - confidence)
    errors: Array = totals * upper_limits
    return errors


@dataclass(frozen=True)
class Forest:
    nodes: Nodes
    """The nodes of all trees, concatenated."""
    roots: Array
    """Shape (n_trees,)."""
    node_leaf_ids: Array
    """Shape (n_nodes,): the leaf id of each terminal node. Merged leaves share an id."""
    leaf_classes: Array
    """Shape (n_leaves,): the class that each leaf predicts."""

    @classmethod
    def fit(
        cls, data: TrainingData, subsets: list[Subset], config: ProximityConfig, pool: ThreadPool
    ) -> Self:
        """Grow and prune a tree on each subset, and number the leaves."""
        nodes, roots, node_trees = _grow_trees(data, subsets, config.penalize_splits, pool)
        if config.confidence < 1:
            _prune_nodes(nodes, estimate_errors(nodes.class_counts, config.confidence))
        is_reachable = np.isin(np.arange(len(node_trees)), roots)
        _mark_reachable_nodes(nodes, is_reachable)
        leaves = np.flatnonzero(is_reachable & (nodes.feature == LEAF))
        node_classes = nodes.class_counts.argmax(axis=1)

        # Leaves with equal keys get the same id.
        keys = leaves
        if config.agreement == "class":
            keys = (node_trees * data.n_classes + node_classes)[leaves]
        elif config.merge_leaves:
            leaves_by_tree = np.split(leaves, leaves.searchsorted(roots[1:]))
            keys = np.concatenate(
                [
                    merge_equivalent_leaves(
                        nodes, root, tree_leaves, data.values[subset.rows], config.positive_class
                    )
                    for root, tree_leaves, subset in zip(
                        roots, leaves_by_tree, subsets, strict=True
                    )
                ]
            )
        node_leaf_ids = np.zeros(len(node_trees), np.int32)
        _, first_indices, leaf_ids = np.unique(keys, return_index=True, return_inverse=True)
        node_leaf_ids[leaves] = leaf_ids
        return cls(nodes, roots, node_leaf_ids, node_classes[leaves[first_indices]])

    def compute_leaf_ids(self, values: Array, classifiers: slice = slice(None)) -> Array:
        """Return each row's leaf in the selected trees, with shape (n_samples, n_trees)."""
        roots = self.roots[classifiers]
        leaf_ids = np.empty((len(values), len(roots)), np.int32)
        values = np.require(values, float, ["C", "W"])
        _apply_trees(self.nodes, roots, self.node_leaf_ids, values, leaf_ids)
        return leaf_ids


def _grow_trees(
    data: TrainingData, subsets: list[Subset], penalize_splits: bool, pool: ThreadPool
) -> tuple[Nodes, Array, Array]:
    """Return the concatenated nodes, the root of each tree, and the tree of each node."""

    def grow_block(start: int, stop: int) -> list[Nodes]:
        progress.report_stage("Growing trees", start / len(subsets))
        return [grow_tree(data, subset, penalize_splits) for subset in subsets[start:stop]]

    blocks = split_evenly(len(subsets), 1e5 / subsets[0].rows.size / subsets[0].features.size)
    trees = [tree for block in pool.map(grow_block, blocks) for tree in block]
    node_counts = [len(tree.feature) for tree in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    node_trees = np.repeat(np.arange(len(trees)), node_counts)
    nodes = Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    nodes.first_child[:] += roots[node_trees]
    nodes.default_child[:] += roots[node_trees]
    return nodes, roots, node_trees


@kernel
def _prune_nodes(nodes: Nodes, errors: Array) -> None:
    """Bottom-up, make a leaf of each node whose children have more estimated errors than it has.

    `errors`, of shape (n_nodes,), is overwritten with the errors of the pruned subtrees.
    """
    for node in range(len(errors) - 1, -1, -1):
        if nodes.feature[node] != LEAF:
            subtree_errors = 0.0
            for offset in range(nodes.child_count[node]):
                subtree_errors += errors[nodes.first_child[node] + offset]
            if subtree_errors > errors[node]:
                nodes.feature[node] = LEAF
            else:
                errors[node] = subtree_errors


@kernel
def _mark_reachable_nodes(nodes: Nodes, is_reachable: Array) -> None:
    """Extend `is_reachable`, of shape (n_nodes,), from the roots to their descendants."""
    for node in range(len(is_reachable)):
        if is_reachable[node] and nodes.feature[node] != LEAF:
            first_child = nodes.first_child[node]
            is_reachable[first_child : first_child + nodes.child_count[node]] = True


@kernel
def _apply_trees(
    nodes: Nodes, roots: Array, node_leaf_ids: Array, values: Array, leaf_ids: Array
) -> None:
    """Fill `leaf_ids` (n_samples, n_trees) for `values` (n_samples, n_features)."""
    for tree, root in enumerate(roots):
        for row in range(len(values)):
            leaf_ids[row, tree] = node_leaf_ids[find_leaf(nodes, root, values[row])]
