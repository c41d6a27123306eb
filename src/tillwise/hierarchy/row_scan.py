"""SIMD linear scan of a row of raw distances for a slot's nearest neighbor."""

from tillwise.hierarchy.neighbor_table import NeighborTable, update_nearest
from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined
from tillwise.runtime.simd import (
    find_first_lane,
    get_simd_width,
    load,
    mask_below,
    mask_unequal,
    zeros,
)

_LANE_COUNT = 16
_SIMD_WIDTH = get_simd_width(_LANE_COUNT)


@inlined
def scan_row(table: NeighborTable, slot: int, distances: Array) -> None:
    """Update the neighbor of `slot` from raw `distances` of shape (n_slots,).

    The entries of inactive slots may hold any value.
    """
    # Later slots first: in sorted input, the very next slot already gives a tight bound.
    scan_range(table, slot, distances[slot + 1 :], slot + 1)
    scan_range(table, slot, distances[:slot], 0)


@inlined
def scan_range(table: NeighborTable, slot: int, distances: Array, first_slot: int) -> None:
    """Update the neighbor of `slot` from its raw `distances` to the slots from `first_slot` on."""
    variance, inverse_weight = table.variance[slot], table.inverse_weight[slot]
    group = table.group[slot]
    simd_stop, bound = len(distances) - len(distances) % _LANE_COUNT, table.distance[slot]
    for start in range(0, simd_stop, _LANE_COUNT):
        base_slot, numerators = first_slot + start, load(distances, start, _SIMD_WIDTH) + variance
        # Most vectors are rejected on the distances alone, without reading the table.
        inverse_weights = (
            load(table.inverse_weight, base_slot, _SIMD_WIDTH)
            if table.method.is_ward
            else zeros(distances, _SIMD_WIDTH) + inverse_weight
        )
        if not mask_below(numerators, (inverse_weights + inverse_weight) * bound):
            continue
        candidate_mask = mask_below(
            numerators + load(table.variance, base_slot, _SIMD_WIDTH),
            (inverse_weights + inverse_weight) * bound,
        )
        candidate_mask &= mask_unequal(load(table.group, base_slot, _SIMD_WIDTH), group)
        while candidate_mask:
            lane = find_first_lane(candidate_mask)
            candidate_mask &= candidate_mask - 1
            update_nearest(table, slot, base_slot + lane, distances[start + lane])
            bound = table.distance[slot]
    for offset in range(simd_stop, len(distances)):
        update_nearest(table, slot, first_slot + offset, distances[offset])
