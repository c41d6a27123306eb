"""The fit beside a forest with fgclustering, and the whole command on large tables."""

import sys
import tempfile
from functools import partial

from benchmarks.peers import forest_guided
from benchmarks.problems import load_outcome_tables
from benchmarks.timing import (
    format_ratio,
    format_seconds,
    measure_best_time,
    measure_peak_megabytes,
)
from tillwise import OutcomeClustering
from tillwise.datasets.campaign import make_campaign

PEERS = ["fgclustering", "scikit-learn"]
ROWS = 10_000


def run(data_directory):
    for name, X, y in load_outcome_tables(data_directory):
        rows = X.with_columns(outcome=y).sample(min(ROWS, len(X)), seed=0)
        X, y = rows.drop("outcome"), rows["outcome"]
        forest_guided.fit_predict(X[:300], y[:300], 6)
        tillwise_time = measure_best_time(partial(OutcomeClustering(6, random_state=0).fit, X, y))[
            0
        ]
        peer_time = measure_best_time(partial(forest_guided.fit_predict, X, y, 6), 2)[0]
        yield {
            "case": f"fit, {name}, {len(X):,} rows",
            "time": format_seconds(tillwise_time),
            "against the peer": format_ratio(peer_time / tillwise_time),
            "peak": "–",
        }

    with tempfile.TemporaryDirectory() as temporary_directory:
        for row_count in (100_000, 1_000_000):
            make_campaign(row_count).table.write_csv(f"{temporary_directory}/table.csv")
            command = [
                "tillwise",
                "drivers",
                f"{temporary_directory}/table.csv",
                "--outcome",
                "bought",
                "--out",
                f"{temporary_directory}/out",
            ]
            time, peak = measure_best_time(
                partial(measure_peak_megabytes, [sys.executable, "-m", *command]), 2
            )
            yield {
                "case": f"command, {row_count:,} × 20",
                "time": format_seconds(time),
                "against the peer": "–",
                "peak": f"{peak:,} MB",
            }
