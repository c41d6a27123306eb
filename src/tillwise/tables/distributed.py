"""A table whose partitions stay on the workers of a Dask cluster."""

import polars as pl

from tillwise.sharding.local import Shards, identity

# Sorting a longer table after concatenation would double its memory use.
_MAX_SORTED_ROWS = 1_000_000


class DistributedTable:
    """A table that is partitioned over Dask workers.

    When a result is saved, each worker writes its own partitions.

    Parameters
    ----------
    partitions : Shards of polars.DataFrame
        The partitions, each sorted by `sort_column`.
    sort_column : str
        The column by which `collect` sorts the rows.
    """

    def __init__(self, partitions: Shards[pl.DataFrame], sort_column: str) -> None:
        self.partitions = partitions
        self._sort_column = sort_column

    def __len__(self) -> int:
        return self.partitions.map_reduce(len)

    def collect(self) -> pl.DataFrame:
        """Transfer all partitions to this process.

        Returns
        -------
        polars.DataFrame
            All rows. Above a million rows, they are sorted only within each partition.
        """
        frames: list[pl.DataFrame] = self.partitions.gather(identity)
        frame = pl.concat(frames)
        if len(frames) > 1 and len(frame) <= _MAX_SORTED_ROWS:
            return frame.sort(self._sort_column)
        return frame

    def __repr__(self) -> str:
        return (
            f"<table in {len(self.partitions)} parts on Dask's workers; collect() brings it here>"
        )


AnyTable = pl.DataFrame | DistributedTable


def combine_partitions(partitions: Shards[pl.DataFrame], sort_column: str) -> AnyTable:
    """Return one data frame if `partitions` are local, and a `DistributedTable` otherwise."""
    table = DistributedTable(partitions, sort_column)
    return table.collect() if partitions.is_local else table
