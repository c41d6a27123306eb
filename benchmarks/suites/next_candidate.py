"""The next-candidate table beside a search of all pairs at each step."""

from functools import partial

import numba
import numpy as np
from scipy.spatial.distance import pdist, squareform

import tillwise
from benchmarks.problems import make_points
from benchmarks.timing import format_ratio, format_seconds, measure_best_time

PEERS = ["numba"]


def run(_):
    for n_samples in (250, 500, 1000, 2000, 4000):
        condensed = pdist(make_points("clustered", n_samples, 16))
        tillwise_time, tree = measure_best_time(
            partial(tillwise.linkage, condensed, "average", n_jobs=1)
        )
        baseline_time, heights = measure_best_time(
            partial(link_by_full_search, squareform(condensed))
        )
        np.testing.assert_allclose(tree[:, 2], heights)
        yield {
            "rows": f"{n_samples:,}",
            "all pairs": format_seconds(baseline_time),
            "table, one thread": format_seconds(tillwise_time),
            "gain": format_ratio(baseline_time / tillwise_time),
        }


@numba.njit
def link_by_full_search(matrix):
    matrix, sizes, heights = matrix.copy(), np.ones(len(matrix)), []
    for last in range(len(matrix) - 1, 0, -1):
        min_distance, a, b = np.inf, 0, 0
        for row in range(last + 1):
            for column in range(row):
                if matrix[row, column] < min_distance:
                    min_distance, a, b = matrix[row, column], column, row
        heights.append(min_distance)
        merged = (sizes[a] * matrix[a] + sizes[b] * matrix[b]) / (sizes[a] + sizes[b])
        matrix[a], matrix[:, a], sizes[a] = merged, merged, sizes[a] + sizes[b]
        moved = matrix[last].copy()
        matrix[b], matrix[:, b], sizes[b] = moved, moved, sizes[last]
    return heights
