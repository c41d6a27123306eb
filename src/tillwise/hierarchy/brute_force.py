"""Brute-force neighbor search in many dimensions, by filter and refine.

The filter is a blocked low-precision matrix product. For four queries at a time, it computes
‖a‖² + ‖b‖² − 2a·b minus its maximum rounding error. The few slots that may still be the nearest
are refined in float64, which alone decides the result.

Coordinates are float32 or, for wide rows, int16 with one quantization step per slot.
`panel_layout` describes the arrays.

References
----------
K. Goto and R. A. van de Geijn, "Anatomy of high-performance matrix multiplication", ACM
Transactions on Mathematical Software, 2008 (panel packing and blocking).
"""

from typing import NamedTuple, Self

import numpy as np

from tillwise.hierarchy import panel_layout as layout
from tillwise.hierarchy.centroids import REMAINDER, ROUNDED, compute_squared_distance, move_centroid
from tillwise.hierarchy.methods import LanceWilliamsCoefficients
from tillwise.hierarchy.neighbor_table import NeighborTable, search_in_parallel, update_nearest
from tillwise.hierarchy.panel_layout import (
    AXIS_ROW,
    NORM_ROW,
    PANEL_WIDTH,
    QUERY_AXES,
    SIMD_WIDTH,
    add_products,
    compute_scores,
    mask_candidates,
)
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.jit import inlined, kernel
from tillwise.runtime.simd import (
    SimdVector,
    extract_lane,
    find_first_lane,
    load,
    mask_unequal,
    pad_to_simd_width,
    zeros,
)
from tillwise.runtime.thread_pool import ThreadPool, split_evenly

_BATCH_SIZE = 128
_CACHE_BLOCK_VALUES = 50_000
_UNDERFLOW_MARGIN = 1e-30
# Integers multiply twice as fast but pass more candidates, which cancels the gain in narrow rows.
_MIN_FEATURES_TO_QUANTIZE = 48
# A vector of this norm has coordinates that fit in 16 bits, and dot products that fit in 32.
_QUANTIZED_NORM = 32_000


class BruteForceIndex(NamedTuple):
    """A `NeighborIndex` of dense centroids, of shape (n_slots, 2, n_features)."""

    centroids: Array
    panels: Array
    int_panels: Array | None
    panel_height: int
    origin: Array
    scale: float
    """The panels hold ``(centroid - origin) * scale``."""
    relative_error: float
    """A bound on a score's rounding error, relative to the magnitude of its terms."""

    @classmethod
    def build(
        cls, table: NeighborTable, centroids: Array, pool: ThreadPool
    ) -> tuple[NeighborTable, Self]:
        """Index all slots. Returns the unchanged table, and the index."""
        points = centroids[:, ROUNDED]
        # Use a median, because one outlier would move the mean away from all other points.
        sample = np.sort(points[:: 1 + len(points) // 64], axis=0)
        origin = sample[len(sample) // 2]
        extent = max((points.max(axis=0) - origin).max(), (origin - points.min(axis=0)).max())
        n_features, scale = len(origin), 1 / max(extent, 1e-140)
        if n_features >= _MIN_FEATURES_TO_QUANTIZE:
            # Each of the two vectors is off by at most half a step on each axis.
            axis_rows, relative_error = -(-n_features // 2), 1.1 * n_features**0.5 / _QUANTIZED_NORM
        else:
            axis_rows, relative_error = n_features, 3 * (n_features + 8) * 2.0**-24
        index = cls(
            centroids, np.empty(0), None, AXIS_ROW + axis_rows, origin, scale, relative_error
        )
        return table, index._pack_panels(table, pool)

    def search_neighbors(self, table: NeighborTable, slots: Array, queries: Array) -> None:
        height = self.panel_height
        block_rows = max(1, _CACHE_BLOCK_VALUES // (height * PANEL_WIDTH)) * height
        for batch_start in range(0, len(slots), _BATCH_SIZE):
            batch = slots[batch_start : batch_start + _BATCH_SIZE]
            for query_index, slot in enumerate(batch):
                _initialize_query(self, table, slot, queries[query_index])
            # Each block of panels is read from memory once, and then from the cache. Starting at
            # the batch's panel finds a tight bound early in sorted input.
            batch_offset = batch[0] // PANEL_WIDTH * height
            for start, stop in ((batch_offset, len(self.panels)), (0, batch_offset)):
                for row in range(start, stop, block_rows):
                    _scan_panels(self, table, batch, queries, row, min(row + block_rows, stop))
            for query_index, slot in enumerate(batch):
                _refine_pending_candidate(self, table, slot, queries[query_index])

    def merge_clusters(
        self, table: NeighborTable, a: int, b: int, coefficients: LanceWilliamsCoefficients
    ) -> None:
        move_centroid(self.centroids, a, b, coefficients.alpha_b)
        _pack_slot(self, table, a)
        self.panels[_get_panel_offset(self, b) + NORM_ROW, b % PANEL_WIDTH] = np.inf

    def allocate_scratch(self) -> Array:
        return np.empty((_BATCH_SIZE, QUERY_AXES + self.panel_height - AXIS_ROW), np.float32)

    def estimate_search_time(self) -> float:
        return float(200 + 4 * len(self.origin) + self.panels.size / 60)

    def compact_slots(self, table: NeighborTable, pool: ThreadPool) -> tuple[NeighborTable, Self]:
        slots = table.find_active_slots()
        _compact_centroids(self.centroids, slots)
        table, index = (
            table.take_slots(slots),
            self._replace(centroids=self.centroids[: len(slots)]),
        )
        return table, index._pack_panels(table, pool)

    def search_other_groups(self, table: NeighborTable, slots: Array, pool: ThreadPool) -> None:
        self.panels[layout.GROUP_ROW :: self.panel_height].flat[: len(table.group)] = table.group
        # A bound would save no work here, and later rounds can reuse an exact distance.
        table.distance[slots] = np.inf
        search_in_parallel(table, self, slots, pool)

    def _pack_panels(self, table: NeighborTable, pool: ThreadPool) -> Self:
        """Return a copy with new panels, packed from the centroids."""
        n_panels, height = -(-len(self.centroids) // PANEL_WIDTH), self.panel_height
        panels = pad_to_simd_width(np.empty((n_panels * height, 0)), "f4", PANEL_WIDTH)
        is_quantized = len(self.origin) >= _MIN_FEATURES_TO_QUANTIZE
        index = self._replace(panels=panels, int_panels=panels.view("i2") if is_quantized else None)
        panels[NORM_ROW::height] = np.inf
        pool.map(_pack_panel_range, split_evenly(n_panels, 10_000 / height), index, table)
        return index


@inlined
def _get_panel_offset(index: BruteForceIndex, slot: int) -> int:
    return slot // PANEL_WIDTH * index.panel_height


@inlined
def _scale_coordinate(index: BruteForceIndex, slot: int, axis: int) -> float:
    rounded, remainder = (
        index.centroids[slot, ROUNDED, axis],
        index.centroids[slot, REMAINDER, axis],
    )
    return float(((rounded - index.origin[axis]) + remainder) * index.scale)


@inlined
def _pack_axes(index: BruteForceIndex, slot: int, norm: float, int_panels: Array | None) -> None:
    """Write the quantization step and the coordinates of `slot` to its lane."""
    offset, lane = _get_panel_offset(index, slot), slot % PANEL_WIDTH
    index.panels[offset + layout.STEP_ROW, lane] = norm / _QUANTIZED_NORM
    for axis in range(len(index.origin)):
        coordinate = _scale_coordinate(index, slot, axis)
        if int_panels is None:
            index.panels[offset + AXIS_ROW + axis, lane] = coordinate
        else:
            quantized = np.rint(coordinate * (_QUANTIZED_NORM / norm))
            int_panels[offset + AXIS_ROW + axis // 2, 2 * lane + axis % 2] = quantized


@inlined
def _pack_slot(index: BruteForceIndex, table: NeighborTable, slot: int) -> None:
    """Write all rows of the lane of `slot`."""
    panel, lane = index.panels[_get_panel_offset(index, slot) :], slot % PANEL_WIDTH
    squared_norm = 0.0
    for axis in range(len(index.origin)):
        squared_norm += _scale_coordinate(index, slot, axis) ** 2
    _pack_axes(index, slot, np.sqrt(squared_norm) + _UNDERFLOW_MARGIN, index.int_panels)
    norm = table.variance[slot] * index.scale * index.scale + squared_norm
    panel[NORM_ROW, lane] = norm * (1 - index.relative_error) - _UNDERFLOW_MARGIN
    panel[layout.INVERSE_WEIGHT_ROW, lane] = table.inverse_weight[slot]
    panel[layout.GROUP_ROW, lane] = table.group[slot]


@kernel
def _pack_panel_range(start: int, stop: int, index: BruteForceIndex, table: NeighborTable) -> None:
    for slot in range(start * PANEL_WIDTH, min(stop * PANEL_WIDTH, len(index.centroids))):
        _pack_slot(index, table, slot)


@kernel
def _compact_centroids(centroids: Array, slots: Array) -> None:
    """Move the centroids of the ascending `slots`, of shape (n_clusters,), to the front."""
    for new_slot, slot in enumerate(slots):
        for part in (ROUNDED, REMAINDER):
            target, source = centroids[new_slot, part], centroids[slot, part]
            for axis in range(len(target) if slot != new_slot else 0):
                target[axis] = source[axis]


@inlined
def _initialize_query(
    index: BruteForceIndex, table: NeighborTable, slot: int, query: Array
) -> None:
    """Fill `query`, one row of the scratch array, from the lane of `slot`."""
    offset = _get_panel_offset(index, slot)
    for axis in range(index.panel_height - AXIS_ROW):
        query[QUERY_AXES + axis] = index.panels[offset + AXIS_ROW + axis, slot % PANEL_WIDTH]
    query[layout.DOT_FACTOR] = -2 * index.panels[offset + layout.STEP_ROW, slot % PANEL_WIDTH]
    query[layout.PENDING_PANEL] = NO_INDEX
    _set_bound(index, table, slot, query, table.distance[slot] * index.scale * index.scale)


@inlined
def _set_bound(
    index: BruteForceIndex, table: NeighborTable, slot: int, query: Array, bound: float
) -> None:
    """Set the query's distance bound, in scaled units.

    With inverse weights w, b is within it only if norm_b − 2a·b − bound·w_b < bound·w_a − norm_a.
    """
    bound *= 1 + index.relative_error
    query[layout.DISTANCE_BOUND] = bound
    norm = index.panels[_get_panel_offset(index, slot) + NORM_ROW, slot % PANEL_WIDTH]
    query[layout.SCORE_THRESHOLD] = bound * table.inverse_weight[slot] - norm


@inlined
def _scan_panels(
    index: BruteForceIndex,
    table: NeighborTable,
    batch: Array,
    queries: Array,
    start: int,
    stop: int,
) -> None:
    """Compare each query of `batch` with the panels in rows `start` to `stop`."""
    panels, int_panels, axis_rows = index.panels, index.int_panels, index.panel_height - AXIS_ROW
    for first in range(0, len(batch), 4):
        last = min(first + 3, len(batch) - 1)
        a, b = queries[first], queries[min(first + 1, last)]
        c, d = queries[min(first + 2, last)], queries[last]
        for offset in range(start, stop, index.panel_height):
            inverse_weights = load(panels, offset + layout.INVERSE_WEIGHT_ROW, SIMD_WIDTH)
            # Each sum accumulates the dot products, and then holds the scores.
            sum_a = sum_b = sum_c = sum_d = zeros(panels, SIMD_WIDTH)
            if last == first:
                for axis in range(axis_rows):
                    values = load(panels, offset + AXIS_ROW + axis, SIMD_WIDTH)
                    sum_a = add_products(sum_a, values, a[QUERY_AXES + axis], int_panels)
                sum_a = compute_scores(sum_a, panels, offset, a, int_panels)
                if not mask_candidates(sum_a, inverse_weights, a):
                    continue
            else:
                for axis in range(axis_rows):
                    values = load(panels, offset + AXIS_ROW + axis, SIMD_WIDTH)
                    sum_a = add_products(sum_a, values, a[QUERY_AXES + axis], int_panels)
                    sum_b = add_products(sum_b, values, b[QUERY_AXES + axis], int_panels)
                    sum_c = add_products(sum_c, values, c[QUERY_AXES + axis], int_panels)
                    sum_d = add_products(sum_d, values, d[QUERY_AXES + axis], int_panels)
                sum_a = compute_scores(sum_a, panels, offset, a, int_panels)
                sum_b = compute_scores(sum_b, panels, offset, b, int_panels)
                sum_c = compute_scores(sum_c, panels, offset, c, int_panels)
                sum_d = compute_scores(sum_d, panels, offset, d, int_panels)
                if not (
                    mask_candidates(sum_a, inverse_weights, a)
                    | mask_candidates(sum_b, inverse_weights, b)
                    | mask_candidates(sum_c, inverse_weights, c)
                    | mask_candidates(sum_d, inverse_weights, d)
                ):
                    continue
            for i in range(last + 1 - first):
                scores = sum_a if i == 0 else sum_b if i == 1 else sum_c if i == 2 else sum_d
                _visit_candidates(
                    index, table, batch[first + i], queries[first + i], offset, scores
                )


@inlined
def _visit_candidates(
    index: BruteForceIndex,
    table: NeighborTable,
    slot: int,
    query: Array,
    offset: int,
    scores: SimdVector,
) -> None:
    """Make each candidate in the panel at `offset` the pending one, and tighten the bound."""
    inverse_weights = load(index.panels, offset + layout.INVERSE_WEIGHT_ROW, SIMD_WIDTH)
    mask = mask_candidates(scores, inverse_weights, query)
    groups = load(index.panels, offset + layout.GROUP_ROW, SIMD_WIDTH)
    mask &= mask_unequal(groups, table.group[slot])
    panel = offset // index.panel_height
    query_norm = float(index.panels[_get_panel_offset(index, slot) + NORM_ROW, slot % PANEL_WIDTH])
    while mask:
        lane = find_first_lane(mask)
        mask &= mask - 1
        denominator = table.inverse_weight[slot] + table.inverse_weight[panel * PANEL_WIDTH + lane]
        lower_bound = (extract_lane(scores, lane) + query_norm) / denominator
        norm_sum = query_norm + index.panels[offset + NORM_ROW, lane]
        max_error = 3 * index.relative_error * norm_sum + 8 * _UNDERFLOW_MARGIN
        upper_bound = lower_bound + max_error / denominator
        # Most pending candidates are soon ruled out by the bounds alone, and are never refined.
        if upper_bound >= query[layout.PENDING_LOWER_BOUND]:
            _refine_pending_candidate(index, table, slot, query)
        query[layout.PENDING_PANEL], query[layout.PENDING_LANE] = panel, lane
        query[layout.PENDING_LOWER_BOUND] = lower_bound
        bound = min(upper_bound, table.distance[slot] * index.scale**2)
        _set_bound(index, table, slot, query, bound)
        mask &= mask_candidates(scores, inverse_weights, query)


@inlined
def _refine_pending_candidate(
    index: BruteForceIndex, table: NeighborTable, slot: int, query: Array
) -> None:
    """Update the neighbor of `slot` with the exact distance to the pending candidate, if any."""
    if query[layout.PENDING_PANEL] != NO_INDEX:
        candidate = int(query[layout.PENDING_PANEL]) * PANEL_WIDTH + int(query[layout.PENDING_LANE])
        distance = compute_squared_distance(index.centroids, slot, candidate, len(index.origin))
        update_nearest(table, slot, candidate, distance)
