"""Select the number of components by how many of them replicate between halves of the customers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tillwise.factorization.stability import CustomerSplit, SplitHalfTest
from tillwise.runtime import progress
from tillwise.runtime.array_types import Array

_MAX_SPLITS = 11
_SPLITS_PER_STEP = 2
_MAX_COMPONENTS = 16
# The merit that is lost for each component that does not replicate.
_FAILURE_COST = 3.0
# Real data has many high ranks at which nine in ten replicate, and a choice among those would be
# arbitrary. So a higher rank than this needs nearly all, or it keeps only a fraction of its merit.
_MAX_LOW_RANK = 8
_HIGH_RANK_FAILURE_COST = 24.0
_HIGH_RANK_MERIT_FRACTION = 1 / 3
# A component replicates at 0.7. Partial credit around that value reduces the variance.
_REPLICATION_RAMP = 0.65, 0.75
# About three standard deviations of the number of failures on one split.
_FAILURE_COUNT_MARGIN = 2.5


@dataclass(frozen=True)
class RankCandidate:
    """The scores of one rank."""

    k: int
    """The number of components."""
    stability: float
    """The mean split-half stability of the components."""
    replication_rate: float
    """The share of the components that replicate."""
    merit: float
    """k, minus a cost for each component that does not replicate."""
    n_splits: int

    @classmethod
    def from_stability(cls, stability: Array) -> Self:
        """Summarize `stability`, of shape (n_splits, n_components)."""
        n_splits, k = stability.shape
        rate = float(np.interp(stability, _REPLICATION_RAMP, (0, 1)).mean())
        return cls(k, float(stability.mean()), rate, _compute_merit(k, k * (1 - rate)), n_splits)

    @property
    def optimistic_merit(self) -> float:
        """An upper confidence bound, which equals `merit` once every split has been used."""
        margin = _FAILURE_COUNT_MARGIN * (self.n_splits**-0.5 - _MAX_SPLITS**-0.5)
        return _compute_merit(self.k, max(0, self.k * (1 - self.replication_rate) - margin))


def _compute_merit(rank: int, failure_count: float) -> float:
    merit = rank - _FAILURE_COST * failure_count
    if rank <= _MAX_LOW_RANK:
        return merit
    return max(rank - _HIGH_RANK_FAILURE_COST * failure_count, _HIGH_RANK_MERIT_FRACTION * merit)


def evaluate_ranks(test: SplitHalfTest) -> tuple[RankCandidate, ...]:
    """Score every rank from 2 upward, on more splits where it may be the best.

    The curve is jagged, because a rank that cuts between two equally strong directions is
    unstable while the next is not. So there is no early stopping. Too few customers give no
    candidate.
    """
    max_rank, pool = min(_MAX_COMPONENTS, test.max_components), test.pool
    if max_rank < 2:
        return ()

    def draw_split(index: int) -> CustomerSplit:
        # Not the user's seed: where two ranks are about as good, it must not decide between them.
        return test.draw_split([1, index], max_rank)

    progress.report_stage("Choosing the number of segments")
    splits = pool.map_items(draw_split, range(2))
    # More components than the halves have directions in common cannot all replicate.
    n_shared = max(split.count_shared_directions() for split in splits)
    ranks = range(2, min(max_rank, max(n_shared + 1, _MAX_LOW_RANK)) + 1)
    stability: dict[int, list[Array]] = {rank: [] for rank in ranks}

    def evaluate_pairs(pairs: list[tuple[int, int]]) -> None:
        """Score each (rank, split index), in parallel."""
        new_indices = range(len(splits), max(index for _, index in pairs) + 1)
        splits.extend(pool.map_items(draw_split, new_indices))
        results = pool.map_items(lambda pair: test.compare_halves(splits[pair[1]], pair[0]), pairs)
        for (rank, _), result in zip(pairs, results, strict=True):
            stability[rank].append(result)

    evaluate_pairs([(rank, 0) for rank in stability])
    while True:
        candidates = tuple(RankCandidate.from_stability(np.array(v)) for v in stability.values())
        leader = max(candidates, key=lambda candidate: candidate.optimistic_merit)
        if leader.n_splits == _MAX_SPLITS or leader.optimistic_merit <= 1:
            return candidates
        evaluate_pairs([(leader.k, leader.n_splits + step) for step in range(_SPLITS_PER_STEP)])


def select_best_rank(candidates: Sequence[RankCandidate]) -> int:
    """Return the rank with the highest merit. A single component has a merit of 1."""
    best = max(candidates, key=lambda candidate: candidate.merit)
    return best.k if best.merit > 1 else 1
