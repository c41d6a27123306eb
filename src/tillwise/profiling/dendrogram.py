"""Truncate a linkage tree to its top nodes, and name them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from tillwise.hierarchy.tree import cut_tree
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.serialization import Key
from tillwise.tables.categorical import take_with_fill

_MAX_LEAVES = 100
# Splits below the segments are shown only up to this many leaves.
_MAX_EXPANDED_LEAVES = 36


@dataclass(frozen=True)
class DendrogramNode:
    """A node of a truncated dendrogram."""

    name: Annotated[str, Key("name")]
    rows: Annotated[int, Key("rows")]
    """The number of rows below the node."""
    parts: Annotated[list[int], Key("parts")]
    """The indices of its two children in the list of nodes. Empty for a leaf."""
    split_cluster_count: Annotated[int, Key("splits_into")]
    """The cluster count at which the node splits. For a leaf, the leaf count plus 1."""
    segment: Annotated[int | None, Key("segment")]
    """The one-based segment that contains the node, or None if it spans several."""


def truncate_dendrogram(
    tree: Array,
    sample_indices: Array,
    row_segments: Array,
    segment_names: list[str],
    name_groups: Callable[[Sparse], list[str]],
) -> list[DendrogramNode]:
    """Return the nodes of `tree` from the root to a few splits below the segments.

    Parameters
    ----------
    tree : ndarray of shape (n_samples - 1, 4)
        The linkage matrix.
    sample_indices : ndarray of shape (n_rows,)
        The sample of each row, or `NO_INDEX`.
    row_segments : ndarray of shape (n_rows,)
        The zero-based segment of each row, or `NO_INDEX`.
    segment_names : list of str
        A node that equals a segment takes that segment's name.
    name_groups : callable
        Names the other nodes, from a sparse indicator of shape (n_nodes, n_rows).

    Returns
    -------
    list of DendrogramNode
        The leaves, then the internal nodes in merge order. The root is last.
    """
    sample_count, segment_count = len(tree) + 1, len(segment_names)
    expanded_count = min(segment_count + max(4, segment_count // 2), _MAX_EXPANDED_LEAVES)
    leaf_count = min(sample_count, _MAX_LEAVES, max(segment_count, expanded_count))
    leaf_ids, sample_leaves = np.unique(cut_tree(tree, leaf_count), return_inverse=True)
    index_by_id = {int(node_id): index for index, node_id in enumerate(leaf_ids)}
    children: list[list[int]] = [[] for _ in leaf_ids]
    node_leaves = list(np.eye(leaf_count))
    for merge_index in range(sample_count - leaf_count, sample_count - 1):
        left, right = (index_by_id[int(node_id)] for node_id in tree[merge_index, :2])
        index_by_id[sample_count + merge_index] = len(children)
        children.append([left, right])
        node_leaves.append(node_leaves[left] + node_leaves[right])

    row_leaves = take_with_fill(sample_leaves, sample_indices, NO_INDEX)
    node_rows = sparse.csr_array(node_leaves) @ make_indicator_matrix(row_leaves, leaf_count)
    crosstab = (node_rows @ make_indicator_matrix(row_segments, segment_count).T).toarray()
    segment_sizes = crosstab[-1]
    nodes = []
    for index, name in enumerate(name_groups(node_rows)):
        row_count, segment = crosstab[index].sum(), int(crosstab[index].argmax())
        is_within_segment = crosstab[index, segment] == row_count
        is_whole_segment = is_within_segment and row_count == segment_sizes[segment]
        nodes.append(
            DendrogramNode(
                name=segment_names[segment] if is_whole_segment else name,
                rows=int(row_count),
                parts=children[index],
                split_cluster_count=min(leaf_count + 1, 2 * leaf_count - index),
                segment=segment + 1 if is_within_segment else None,
            )
        )
    return nodes
