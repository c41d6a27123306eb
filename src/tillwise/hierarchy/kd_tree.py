"""Neighbor search in few dimensions, with a k-d tree of bounding boxes.

The tree is complete: node k has children 2k and 2k + 1, and each leaf is a fixed-size range of
slots. A merged cluster stays in its slot, and its ancestors' boxes expand to contain its centroid.

References
----------
J. H. Friedman, J. L. Bentley and R. A. Finkel, "An algorithm for finding best matches in
logarithmic expected time", ACM Transactions on Mathematical Software, 1977.
"""

from typing import NamedTuple, Self

import numpy as np

from tillwise.hierarchy.centroids import ROUNDED, compute_squared_distance, move_centroid
from tillwise.hierarchy.methods import LanceWilliamsCoefficients
from tillwise.hierarchy.neighbor_table import (
    NeighborTable,
    compute_linkage_distance,
    search_in_parallel,
)
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.thread_pool import ThreadPool, split_evenly

_LEAF_BITS = 3
_LEAF_SIZE = 1 << _LEAF_BITS
_MIXED_GROUPS = -1.0
# Boxes are computed from the rounded centroids, which have up to this relative error.
_EPSILON = 2.0**-52


class KdTree(NamedTuple):
    """A `NeighborIndex` of dense centroids with few features."""

    centroids: Array
    """Shape (n_slots, 2, n_features)."""
    boxes: Array
    """Shape (n_nodes, n_features, 2): lower and upper bounds. An empty node has (inf, −inf)."""
    max_inverse_weight: Array
    """Shape (n_nodes,). Merges only lower an inverse weight, so this remains an upper bound."""
    group: Array
    """Shape (n_nodes,): the group that all of the node's slots share, or _MIXED_GROUPS."""
    axes: tuple[int, ...]
    """A tuple's length is known at compile time, so the loops over the axes are unrolled."""

    @classmethod
    def build(
        cls, table: NeighborTable, centroids: Array, pool: ThreadPool
    ) -> tuple[NeighborTable, Self]:
        """Index the active slots. Returns the table in leaf order, and the tree."""
        slots = table.find_active_slots()
        points = centroids[slots, ROUNDED]
        n_leaves = 1 << ((len(slots) - 1) >> _LEAF_BITS).bit_length()
        node_size = n_leaves * _LEAF_SIZE
        while node_size > _LEAF_SIZE:
            # The top levels are split one at a time. Then each block builds complete subtrees.
            final_size = node_size // 2 if node_size > 8192 else _LEAF_SIZE
            blocks = split_evenly(-(-len(slots) // node_size), 16384 / node_size)
            pool.map(_split_nodes, blocks, node_size, final_size, points, slots)
            node_size = final_size
        table, n_nodes, n_features = table.take_slots(slots), 2 * n_leaves, points.shape[1]
        tree = cls(
            centroids=centroids.take(slots, axis=0),
            boxes=np.empty((n_nodes, n_features, 2)),
            max_inverse_weight=np.zeros(n_nodes),
            group=np.full(n_nodes, _MIXED_GROUPS),
            axes=tuple(range(n_features)),
        )
        _compute_bounds(tree, table)
        return table, tree

    def search_neighbors(self, table: NeighborTable, slots: Array, scratch: Array) -> None:
        previous_slot = slots[0]
        for slot in slots:
            # In single linkage, only the nearest neighbor of the whole group matters.
            if table.group[previous_slot] == table.group[slot]:
                table.distance[slot] = min(table.distance[slot], table.distance[previous_slot])
            _search_from_leaf(self, table, slot, scratch)
            previous_slot = slot

    def merge_clusters(
        self, table: NeighborTable, a: int, b: int, coefficients: LanceWilliamsCoefficients
    ) -> None:
        move_centroid(self.centroids, a, b, coefficients.alpha_b)
        node = _get_leaf(self, a)
        while node and _expand_box(self, node, a):
            node >>= 1

    def allocate_scratch(self) -> Array:
        return np.empty(128, np.int64)

    def estimate_search_time(self) -> float:
        return float(100 * 2 ** self.centroids.shape[2])

    def compact_slots(self, table: NeighborTable, pool: ThreadPool) -> tuple[NeighborTable, Self]:
        return self.build(table, self.centroids, pool)

    def search_other_groups(self, table: NeighborTable, slots: Array, pool: ThreadPool) -> None:
        _update_node_groups(self, table)
        search_in_parallel(table, self, slots, pool)


@inlined
def _get_leaf(tree: KdTree, slot: int) -> int:
    return len(tree.group) // 2 + (slot >> _LEAF_BITS)


@inlined
def _search_from_leaf(tree: KdTree, table: NeighborTable, slot: int, stack: Array) -> None:
    """Search the leaf of `slot`, then each ancestor's sibling, so near nodes tighten the bound.

    `stack` holds the nodes that remain to be visited, at most one per level.
    """
    first_leaf, ancestor = len(tree.group) // 2, _get_leaf(tree, slot)
    group, variance = table.group[slot], table.variance[slot]
    inverse_weight = table.inverse_weight[slot]
    bound, node, stack_size = table.distance[slot], ancestor, 0
    while True:
        max_denominator = inverse_weight + tree.max_inverse_weight[node]
        if (
            tree.group[node] != group
            and _compute_box_distance(tree, node, slot) + variance < bound * max_denominator
        ):
            if node < first_leaf:
                node = 2 * node + (
                    _compute_box_distance(tree, 2 * node + 1, slot)
                    < _compute_box_distance(tree, 2 * node, slot)
                )
                stack[stack_size], stack_size = node ^ 1, stack_size + 1
                continue
            start = (node - first_leaf) << _LEAF_BITS
            stop = min(start + _LEAF_SIZE, len(tree.centroids))
            # A branchless minimum over the leaf is faster than `update_nearest` for each slot.
            nearest, min_distance = slot, bound
            for candidate in range(np.uint64(start), np.uint64(stop)):
                squared = compute_squared_distance(tree.centroids, slot, candidate, len(tree.axes))
                distance = compute_linkage_distance(table, slot, candidate, squared)
                is_nearer = (distance < min_distance) & (table.group[candidate] != group)
                nearest, min_distance = (
                    int(np.int64(candidate)) if is_nearer else nearest,
                    distance if is_nearer else min_distance,
                )
            if min_distance < bound:
                table.nearest[slot], table.distance[slot] = nearest, min_distance
                bound = min_distance
        if stack_size:
            stack_size -= 1
            node = stack[stack_size]
        elif ancestor > 1:
            node, ancestor = ancestor ^ 1, ancestor >> 1
        else:
            return


@inlined
def _compute_box_distance(tree: KdTree, node: int, slot: int) -> float:
    """Return a lower bound on the squared distance from the centroid of `slot` to a node's box."""
    squared_distance = 0.0
    for axis in range(len(tree.axes)):
        value = tree.centroids[np.uint64(slot), ROUNDED, axis]
        box = tree.boxes[np.uint64(node), axis]
        distance = max(max(box[0] - value, value - box[1]) - 2 * _EPSILON * abs(value), 0.0)
        squared_distance += distance * distance
    return squared_distance


@inlined
def _expand_box(tree: KdTree, node: int, slot: int) -> bool:
    """Expand a node's box to contain the centroid of `slot`, and return whether it changed."""
    is_changed = False
    for axis in range(len(tree.axes)):
        value, box = tree.centroids[slot, ROUNDED, axis], tree.boxes[node, axis]
        is_changed |= value < box[0] or value > box[1]
        box[0], box[1] = min(box[0], value), max(box[1], value)
    return is_changed


@kernel
def _compute_bounds(tree: KdTree, table: NeighborTable) -> None:
    """Fill `tree.boxes` and `tree.max_inverse_weight`, bottom-up."""
    boxes, max_inverse_weight = tree.boxes, tree.max_inverse_weight
    boxes[:, :, 0], boxes[:, :, 1] = np.inf, -np.inf
    for slot in range(len(tree.centroids)):
        leaf = _get_leaf(tree, slot)
        _expand_box(tree, leaf, slot)
        max_inverse_weight[leaf] = max(max_inverse_weight[leaf], table.inverse_weight[slot])
    for node in range(len(boxes) - 1, 1, -1):
        parent = node >> 1
        max_inverse_weight[parent] = max(max_inverse_weight[parent], max_inverse_weight[node])
        for axis in range(boxes.shape[1]):
            boxes[parent, axis, 0] = min(boxes[parent, axis, 0], boxes[node, axis, 0])
            boxes[parent, axis, 1] = max(boxes[parent, axis, 1], boxes[node, axis, 1])


@kernel
def _update_node_groups(tree: KdTree, table: NeighborTable) -> None:
    """Fill `tree.group` from `table.group`, bottom-up."""
    group, first_leaf = tree.group, len(tree.group) // 2
    for slot in range(len(table.group)):
        leaf = _get_leaf(tree, slot)
        is_uniform = slot % _LEAF_SIZE == 0 or group[leaf] == table.group[slot]
        group[leaf] = table.group[slot] if is_uniform else _MIXED_GROUPS
    for node in range(first_leaf - 1, 0, -1):
        group[node] = group[2 * node] if group[2 * node] == group[2 * node + 1] else _MIXED_GROUPS


@kernel
def _split_nodes(
    start_node: int, stop_node: int, node_size: int, final_size: int, points: Array, slots: Array
) -> None:
    """Halve a range of one level's nodes on their widest axes, down to `final_size` slots each.

    `points`, of shape (n_slots, n_features), and `slots`, of shape (n_slots,), are permuted alike.
    """
    block_start, block_stop = start_node * node_size, min(stop_node * node_size, len(slots))
    while node_size > final_size:
        for start in range(block_start, block_stop - node_size // 2, node_size):
            stop = min(start + node_size, block_stop)
            axis = _find_widest_axis(points, start, stop)
            _quickselect(points, slots, start, stop, start + node_size // 2, axis)
        node_size //= 2


@inlined
def _find_widest_axis(points: Array, start: int, stop: int) -> int:
    """Return the axis with the largest range in a sample of rows `start` to `stop`."""
    widest_axis, max_width = 0, -1.0
    for axis in range(points.shape[1]):
        low = high = points[start, axis]
        for row in range(start, stop, 1 + (stop - start) // 32):
            low, high = min(low, points[row, axis]), max(high, points[row, axis])
        if high - low > max_width:
            widest_axis, max_width = axis, high - low
    return widest_axis


@inlined
def _quickselect(
    points: Array, slots: Array, start: int, stop: int, middle: int, axis: int
) -> None:
    """Reorder rows so that none before `middle` is greater on `axis` than any from `middle` on."""
    while start < middle < stop:
        # A hashed pivot index avoids the worst case on regularly ordered rows.
        pivot = points[start + (start * 40503 + stop * 2654435761 >> 7) % (stop - start), axis]
        boundary = _partition_rows(points, slots, start, stop, axis, pivot)
        if boundary == start:
            next_pivot = np.nextafter(pivot, np.inf)
            boundary = _partition_rows(points, slots, start, stop, axis, next_pivot)
            start = boundary
        elif middle < boundary:
            stop = boundary
        else:
            start = boundary


@inlined
def _partition_rows(
    points: Array, slots: Array, start: int, stop: int, axis: int, pivot: float
) -> int:
    """Move the rows below `pivot` to the front, and return their end (Lomuto's partition)."""
    boundary = np.uint64(start)
    for row in range(np.uint64(start), np.uint64(stop)):
        is_less = points[row, axis] < pivot
        # Swapping unconditionally is faster than mispredicting a branch.
        slots[row], slots[boundary] = slots[boundary], slots[row]
        for column in range(points.shape[1]):
            points[row, column], points[boundary, column] = (
                points[boundary, column],
                points[row, column],
            )
        boundary += np.uint64(is_less)
    return np.int64(boundary)  # type: ignore[return-value]
