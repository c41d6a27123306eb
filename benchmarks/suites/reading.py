"""From a clean CSV of ten million lines to the count matrix, each way in a process of its own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import (
    format_ratio,
    format_seconds,
    measure_best_time,
    measure_peak_megabytes,
)

PEERS = ["pandas"]
READERS = {"tillwise": "", "pandas, ids as text": "text", "pandas, ids as numbers": "numbers"}


def run(data_directory):
    import polars as pl

    from tillwise.datasets.transactions import make_transactions

    with tempfile.TemporaryDirectory() as temporary_directory:
        path, lines = (
            Path(temporary_directory, "lines.csv"),
            make_transactions(125_000, 10, products_per_segment=2000).lines,
        )
        # Receipts that never restart spare pandas the date and the store.
        lines.with_columns(receipt=pl.struct("date", "store", "receipt").rle_id()).write_csv(path)
        results = {}
        for name, id_type in READERS.items():
            command = [sys.executable, "-m", __name__, str(path), id_type]
            elapsed, purchases = json.loads(subprocess.check_output([*command, "3"]))
            results[name] = elapsed, measure_peak_megabytes([*command, "1"])
            yield {
                "way": name,
                "purchases counted": f"{purchases:,.0f}",
                "time": format_seconds(elapsed),
                "peak memory": f"{results[name][1]:,} MB",
                "time ÷ ours": format_ratio(elapsed / results["tillwise"][0]),
                "memory ÷ ours": format_ratio(results[name][1] / results["tillwise"][1]),
            }


def create_reader(id_type):
    if id_type:
        from benchmarks.peers.pandas_peer import build_count_matrix

        return lambda path: build_count_matrix(path, id_type == "text")
    from tillwise.options import TransactionOptions
    from tillwise.runtime.thread_pool import ThreadPool
    from tillwise.sharding.local import LocalBackend
    from tillwise.transactions.baskets import BasketShard
    from tillwise.transactions.loader import load_transactions

    def read(path):
        with ThreadPool() as pool:
            return load_transactions(path, TransactionOptions(), LocalBackend(pool)).baskets.gather(
                BasketShard.count_by_customer
            )

    return read


if __name__ == "__main__":
    path, id_type, repeats = sys.argv[1:]
    read = create_reader(id_type)
    runs = [
        measure_best_time(lambda: sum(x.sum() for x in read(path)), 1) for _ in range(int(repeats))
    ]
    print(json.dumps(min(runs)))
