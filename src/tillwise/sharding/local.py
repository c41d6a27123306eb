"""Shards in this process, processed on a thread pool.

`tillwise.sharding.dask` implements the same interface on a cluster.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from tillwise.linalg.sparse import sum_rows_by_group
from tillwise.runtime import progress
from tillwise.runtime.thread_pool import ThreadPool

# Every backend uses the same reduction tree, so that floating-point sums are identical.
FAN_IN = 8


def sum_results(results: Sequence[Any]) -> Any:
    """Sum numbers, dense arrays or sparse arrays. Tuples are summed element by element."""
    first = results[0]
    if sparse.issparse(first) and len(results) > 2:
        n_rows = first.shape[0]
        row_indices = np.tile(np.arange(n_rows), len(results))
        return sum_rows_by_group(sparse.vstack(results, "csr"), row_indices, n_rows)
    if not isinstance(first, tuple):
        return sum(results[1:], first)
    sums = map(sum_results, zip(*results, strict=True))
    return first._make(sums) if hasattr(first, "_make") else tuple(sums)


def tree_reduce[Result](
    results: Sequence[Result], combine: Callable[[Sequence[Result]], Result]
) -> Result:
    """Reduce `results` in order, calling `combine` on at most `FAN_IN` values at a time."""
    while len(results) > FAN_IN:
        results = [
            combine(results[start : start + FAN_IN]) for start in range(0, len(results), FAN_IN)
        ]
    return combine(results)


class Shards[Shard]:
    """An ordered collection of shards. Functions are sent to the shards, which do not move."""

    is_local = True

    def __init__(self, shards: Sequence[Shard], pool: ThreadPool) -> None:
        self._shards: list[Any] = list(shards)
        self.pool = pool

    def __len__(self) -> int:
        return len(self._shards)

    def map[Result](self, function: Callable[..., Result], *args: Any) -> Shards[Result]:
        """Return ``function(shard, *args)`` for each shard, as new shards."""
        return Shards(self.gather(function, *args), self.pool)

    def gather[Result](self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """Return ``function(shard, *args)`` for each shard, as a list in this process."""

        def process_shard(index: int, _: int) -> Result:
            progress.report_fraction(index / len(self) if len(self) > 1 else None)
            return function(self._shards[index], *args)

        return self.pool.map(process_shard, [(index, index + 1) for index in range(len(self))])

    def map_reduce[Result](
        self,
        function: Callable[..., Result],
        *args: Any,
        combine: Callable[[Sequence[Result]], Result] = sum_results,
    ) -> Result:
        """Compute ``function(shard, *args)`` for each shard and reduce the results with `add`."""
        return tree_reduce(self.gather(function, *args), combine)

    def update_and_reduce[Result](self, function: Callable[..., Result], *args: Any) -> Result:
        """Run `map_reduce` with a `function` that mutates its shard."""
        return self.map_reduce(function, *args)

    def repartition[Result](
        self,
        split: Callable[..., list[Any]],
        join: Callable[..., Result],
        n_shards: int,
        *args: Any,
    ) -> Shards[Result]:
        """Shuffle the data into `n_shards` new shards, consuming these shards.

        ``split(shard, n_shards, *args)`` returns `n_shards` partitions. New shard i is the result
        of `join` on the list of every shard's partition i.
        """

        def take_item(items: list[Any], index: int) -> Any:
            # Dropping the reference frees each input as soon as it has been processed.
            item, items[index] = items[index], None
            return item

        def split_shard(index: int) -> list[Any]:
            return split(take_item(self._shards, index), n_shards, *args)

        def join_partitions(index: int) -> Result:
            return join([take_item(partitions, index) for partitions in partitions_by_shard])

        partitions_by_shard = Shards(range(len(self)), self.pool).gather(split_shard)
        return Shards(range(n_shards), self.pool).map(join_partitions)


def identity[Shard](shard: Shard) -> Shard:
    """Return `shard` unchanged."""
    return shard


class LocalBackend:
    """A backend that stores shards in this process and processes them on `pool`."""

    def __init__(self, pool: ThreadPool) -> None:
        self.pool = pool

    def scatter[Shard](self, shards: Sequence[Shard]) -> Shards[Shard]:
        """Store `shards` on this backend."""
        return Shards(shards, self.pool)
