"""How far the headline kernels are from what this machine's memory and arithmetic allow.

Each floor is the least work that the method must do, at the best rate that numpy gets here.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import tillwise
from benchmarks.problems import build_count_matrix, load_purchases, make_points
from benchmarks.timing import format_ratio, format_seconds, measure_best_time
from tillwise.runtime.thread_pool import resolve_thread_count

PEERS = ["numpy", "scipy"]


def measure_warm_time(function):
    """The best time after an untimed run, which pays for compiling and for memory never used."""
    function()
    return measure_best_time(function)[0]


def run(data_directory):
    cores, square = resolve_thread_count(None), np.ones((3000, 3000), np.float32)
    flops = 2 * 3000**3 / measure_best_time(lambda: square @ square)[0]
    blocks = np.ones((cores, 50_000_000))
    with ThreadPoolExecutor(cores) as pool:
        read_rate = blocks.nbytes / measure_best_time(lambda: list(pool.map(np.max, blocks)))[0]
        fill = partial(np.full, len(blocks[0]))
        fill_rate = blocks.nbytes / measure_warm_time(lambda: list(pool.map(fill, np.ones(cores))))

    def format_row(kernel, elapsed, floor, description):
        return {
            "kernel": kernel,
            "time": format_seconds(elapsed),
            "floor": format_seconds(floor),
            "time ÷ floor": format_ratio(elapsed / floor),
            "the floor is": description,
        }

    X = build_count_matrix(next(load_purchases(None))[1])

    def time_fit(n_iter):
        model = tillwise.JointNMF(
            16, shrinkage=0, init="random", max_iter=n_iter, tol=0, random_state=0
        )
        return measure_warm_time(partial(model.fit, X))

    # The factors stay in the cache; only an entry's index and value must come from memory.
    floor = 2 * X.nnz * 8 / read_rate
    description = f"reading each entry twice, at {read_rate / 1e9:.0f} GB/s"
    yield format_row(
        "a KL iteration, Complete Journey, 16 segments",
        (time_fit(120) - time_fit(20)) / 100,
        floor,
        description,
    )

    def time_linkage(y, method):
        return measure_warm_time(partial(tillwise.linkage, y, method))

    flat = make_points("structureless", 100_000, 2)
    floor = measure_best_time(lambda: KDTree(flat).query(flat, 2, workers=-1))[0]
    for method in ("ward", "single"):
        description = "SciPy's kd-tree finding each point's neighbour once"
        yield format_row(f"{method}, 100,000 × 2", time_linkage(flat, method), floor, description)
    for n_samples, n_features in (20_000, 50), (10_000, 384):
        elapsed, description = (
            time_linkage(make_points("structureless", n_samples, n_features), "ward"),
            f"each pair once, at {flops / 1e9:.0f} GFLOP/s",
        )
        yield format_row(
            f"ward, {n_samples:,} × {n_features}",
            elapsed,
            n_samples**2 * n_features / flops,
            description,
        )
    condensed = pdist(make_points("structureless", 15_000, 16))
    floor = condensed.nbytes * (1 / read_rate + 1 / fill_rate)
    description = f"reading it and filling a copy, at {fill_rate / 1e9:.1f} GB/s for fresh memory"
    yield format_row(
        "average, condensed, 15,000", time_linkage(condensed, "average"), floor, description
    )
