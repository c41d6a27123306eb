"""Compensated cluster centroids, which stay accurate far from the origin.

At 1e8 a float64 resolves only 1e-8, too coarse for the mean of nearby points. So `centroids` has
shape (n_slots, 2, n_features), and a centroid is a rounded value plus its rounding error:
``centroids[slot, ROUNDED] + centroids[slot, REMAINDER]``.

References
----------
D. E. Knuth, "The Art of Computer Programming", volume 2, section 4.2.2 (the TwoSum algorithm).
"""

import numpy as np

from tillwise.runtime.array_types import Array
from tillwise.runtime.jit import inlined, inlined_sum

ROUNDED, REMAINDER = 0, 1


def initialize_centroids(rows: Array) -> Array:
    """Return one centroid for each of `rows`, of shape (n_samples, n_features)."""
    centroids = np.zeros((len(rows), 2, rows.shape[1]))
    centroids[:, ROUNDED] = rows
    return centroids


@inlined
def _subtract_coordinates(centroids: Array, a: int, b: int, axis: int) -> float:
    """Return centroid `a` minus centroid `b` on `axis`."""
    rounded = centroids[a, ROUNDED, axis] - centroids[b, ROUNDED, axis]
    return float(rounded + (centroids[a, REMAINDER, axis] - centroids[b, REMAINDER, axis]))


@inlined_sum
def compute_squared_distance(centroids: Array, a: int, b: int, n_features: int) -> float:
    """Return the squared Euclidean distance between centroids `a` and `b`."""
    squared_distance = 0.0
    for axis in range(n_features):
        difference = _subtract_coordinates(centroids, a, b, axis)
        squared_distance += difference * difference
    return squared_distance


@inlined
def move_centroid(centroids: Array, a: int, b: int, fraction: float) -> None:
    """Move centroid `a` by `fraction` of the way to centroid `b`."""
    for axis in range(centroids.shape[2]):
        start = centroids[a, ROUNDED, axis]
        shift = centroids[a, REMAINDER, axis] + fraction * _subtract_coordinates(
            centroids, b, a, axis
        )
        # TwoSum gives the exact rounding error of this addition.
        end = start + shift
        rounded_shift = end - start
        centroids[a, ROUNDED, axis] = end
        centroids[a, REMAINDER, axis] = (start - (end - rounded_shift)) + (shift - rounded_shift)
