"""Compute the median spend and visits of each segment's customers."""

from typing import NamedTuple

import numpy as np

from tillwise.commands.segment.aggregates import AssignedShard
from tillwise.features.privacy.rule import MIN_PEOPLE
from tillwise.runtime.array_types import Array
from tillwise.sharding.local import Shards

_DIGIT_BITS = 8
_SIGN_BIT = np.uint64(1 << 63)


class SegmentMedians(NamedTuple):
    """None with fewer than `MIN_PEOPLE` customers, where a median discloses one of them."""

    spend: float | None
    visits: float | None


def compute_medians(shards: Shards[AssignedShard], customer_counts: Array) -> list[SegmentMedians]:
    """Return each segment's exact medians, by radix selection, so that only counts are fetched.

    `customer_counts` has shape (n_segments,).
    """
    sorted_keys = shards.map(_sort_by_segment)
    # Shape (n_segments, 1, 2): the ranks of the two middle values.
    ranks = np.stack([(customer_counts - 1) // 2, customer_counts // 2], axis=-1)[:, None]
    selected = np.zeros((len(ranks), len(SegmentMedians._fields), 2), np.uint64)
    digits = np.arange(1, 1 << _DIGIT_BITS, dtype=np.uint64)
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        counts = sorted_keys.map_reduce(_count_keys_below, selected[..., None] + (digits << shift))
        selected += (counts <= ranks[..., None]).sum(axis=-1, dtype=np.uint64) << shift
    values = np.where(selected & _SIGN_BIT, selected ^ _SIGN_BIT, ~selected).view(np.float64)
    return [
        SegmentMedians(*middle_values.mean(axis=1).tolist())
        if count >= MIN_PEOPLE
        else SegmentMedians(None, None)
        for middle_values, count in zip(values, customer_counts, strict=True)
    ]


def _sort_by_segment(shard: AssignedShard) -> list[Array]:
    """Return each segment's spend and visits as sorted keys, of shape (2, n_customers)."""
    rfm, assignment = shard.customers.rfm, shard.assignment
    bits = np.stack([rfm.spend, rfm.visits], dtype=np.float64).view(np.uint64)
    # These unsigned integers have the order of the floats.
    keys = np.where(bits & _SIGN_BIT, ~bits, bits | _SIGN_BIT)
    n_segments = assignment.shares.shape[1]
    return [np.sort(keys[:, assignment.segment == index]) for index in range(n_segments)]


def _count_keys_below(sorted_keys: list[Array], thresholds: Array) -> Array:
    """Count the keys below `thresholds`, whose first two axes are the segment and the measure."""
    pairs = zip(sorted_keys, thresholds, strict=True)
    return np.array([list(map(np.searchsorted, *pair, strict=True)) for pair in pairs])
