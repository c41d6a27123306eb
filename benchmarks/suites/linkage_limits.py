"""Shapes that could make `linkage` slow, and the memory that large inputs take."""

import sys
import tempfile
from functools import partial

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist

import tillwise
from benchmarks import problems
from benchmarks.peers.fastcluster_peer import list_linkage_calls
from benchmarks.suites.linkage import METHODS
from benchmarks.timing import (
    format_ratio,
    format_seconds,
    measure_best_time,
    measure_peak_megabytes,
)

PEERS = ["fastcluster"]
_MILLION_POINTS_SCRIPT = """
import numpy as np, tillwise
tillwise.linkage(np.random.default_rng(0).standard_normal((1_000_000, 2)), "ward")
"""


def run(data_directory):
    for name, X in problems.make_adversarial_points(10_000):
        cases = [
            (method, form, y)
            for form, y in [("rows", X), ("condensed", pdist(X))]
            for method in METHODS
        ]
        speedup, tillwise_time, case = min(
            (*compare_times(y, method), f"{method}, {form}") for method, form, y in cases
        )
        yield {
            "input": name,
            "case": case,
            "time": format_seconds(tillwise_time),
            "against fastcluster": format_ratio(speedup),
            "peak": "–",
        }

    with tempfile.TemporaryDirectory() as temporary_directory:
        pl.DataFrame({"text": make_short_texts(data_directory, 100_000)}).write_csv(
            f"{temporary_directory}/texts.csv"
        )
        command = [
            "-m",
            "tillwise",
            "cluster",
            f"{temporary_directory}/texts.csv",
            "--text",
            "text",
            "--out",
            f"{temporary_directory}/out",
        ]
        large = [
            ("1,000,000 × 2", "ward", ["-c", _MILLION_POINTS_SCRIPT]),
            ("100,000 short texts", "cluster --text", command),
        ]
        for name, case, arguments in large:
            time, peak = measure_best_time(
                partial(measure_peak_megabytes, [sys.executable, *arguments]), 2
            )
            yield {
                "input": name,
                "case": case,
                "time": format_seconds(time),
                "against fastcluster": "–",
                "peak": f"{peak:,} MB",
            }


def compare_times(y, method):
    tillwise_time = measure_best_time(partial(tillwise.linkage, y, method, n_jobs=2), 2)[0]
    return min(
        measure_best_time(call, 1)[0] for call in list_linkage_calls(y, method)
    ) / tillwise_time, tillwise_time


def make_short_texts(data_directory, count):
    """Distinct ones: two of Banking77's queries joined or, without those, random words."""
    rng = np.random.default_rng(0)
    if data_directory:
        queries = problems.load_banking77(data_directory)["text"]
        return (
            queries.sample(count, with_replacement=True, seed=0)
            + " "
            + queries.sample(count, with_replacement=True, seed=1)
        )
    words = ["".join(rng.choice(list("abcdefghilmnoprstu"), 6)) for _ in range(20_000)]
    return [
        " ".join(words[index % len(words)] for index in text) for text in rng.zipf(1.2, (count, 12))
    ]
