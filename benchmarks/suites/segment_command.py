"""The whole command beside a script that only reads the file and fits scikit-learn's KL NMF."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.problems import get_complete_journey_path
from benchmarks.timing import (
    format_ratio,
    format_seconds,
    measure_best_time,
    measure_peak_megabytes,
)
from tillwise.datasets.transactions import make_transactions

PEERS = ["scikit-learn", "pandas"]


def run(data_directory):
    with tempfile.TemporaryDirectory() as temporary_directory:
        cases = [
            (
                "Complete Journey",
                get_complete_journey_path(),
                "store_id",
                "household_id product_id quantity",
            )
        ]
        if data_directory:
            retail = data_directory / "online-retail.csv.gz"
            cases.append(("Online Retail", retail, "Country", "CustomerID StockCode Quantity"))
        for customers in (2_000, 100_000):
            lines, path = (
                make_transactions(customers, 10, products_per_segment=300).lines,
                Path(temporary_directory, f"{customers}.csv"),
            )
            lines.write_csv(path)
            cases.append(
                (f"made-up, {len(lines):,} lines", path, "store", "customer_id sku quantity")
            )

        for name, path, group, columns in cases:
            tillwise_command = [
                "tillwise",
                "segment",
                str(path),
                "--group",
                group,
                "--out",
                f"{temporary_directory}/out",
            ]
            peer_command = ["benchmarks.peers.scikit_learn", str(path), *columns.split()]
            measure_peak_megabytes([sys.executable, "-m", *tillwise_command])
            (tillwise_time, tillwise_memory), (peer_time, peer_memory) = (
                measure_best_time(partial(measure_peak_megabytes, [sys.executable, "-m", *command]))
                for command in (tillwise_command, peer_command)
            )
            yield {
                "data": name,
                "script": f"{format_seconds(peer_time)}, {peer_memory} MB",
                "tillwise segment": f"{format_seconds(tillwise_time)}, {tillwise_memory} MB",
                "speed": format_ratio(peer_time / tillwise_time),
            }
