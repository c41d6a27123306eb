"""A customer sample that is small enough for many trial fits. Small data sets are used in full."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tillwise.commands.segment.customer_shard import CustomerShard
from tillwise.factorization.holdout import build_split_sample
from tillwise.factorization.inputs import NMFInputs
from tillwise.factorization.tuning import HoldoutSplit
from tillwise.runtime.array_types import Sparse
from tillwise.sharding.local import Shards

# The default size of the sample, in identified transaction lines.
MAX_SAMPLE_LINES = 1_500_000


class TuningSample(NamedTuple):
    """The sampled purchases and their train/test split."""

    inputs: NMFInputs
    split: HoldoutSplit | None
    """None if too few purchases can be held out."""
    fraction: float
    """The fraction of the customers that was sampled."""


def compute_sample_fraction(identified_line_count: int, max_lines: int | None = None) -> float:
    """Return the fraction of customers that has about `max_lines` (or `SAMPLE_LINES`) lines."""
    return min(1.0, (max_lines or MAX_SAMPLE_LINES) / identified_line_count)


def build_tuning_sample(
    customer_shards: Shards[CustomerShard],
    anonymous: Sparse,
    unit: float,
    fraction: float,
    seed: int,
) -> TuningSample:
    """Gather the sampled customers, and add the same `fraction` of the `anonymous` purchases.

    The test set is the shards' held-out baskets if they have them, and single purchases otherwise.
    """
    identified, membership, held_out = zip(*customer_shards.gather(_get_sampled_rows), strict=True)
    inputs, split = build_split_sample(
        identified=sparse.vstack(identified, "csr"),
        membership=sparse.vstack(membership, "csr"),
        anonymous=anonymous,
        unit=unit,
        fraction=fraction,
        rng=np.random.default_rng(seed),
        held_out=None if held_out[0] is None else sparse.vstack(held_out, "csr"),
    )
    return TuningSample(inputs, split, fraction)


def _get_sampled_rows(shard: CustomerShard) -> tuple[Sparse, Sparse, Sparse | None]:
    rows = shard.sampled_indices
    return shard.identified[rows], shard.membership[rows], shard.held_out
