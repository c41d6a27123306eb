"""Distance metrics, given by SciPy's names or as callables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
lazy from scipy.spatial.distance import cdist

from tillwise.errors import InputError
from tillwise.linalg.normalization import compute_row_norms, divide_rows
from tillwise.runtime.array_types import Array, DenseOrSparse

type Metric = str | Callable[[Array, Array], float]

_ALIASES = {
    **dict.fromkeys(["euclid", "eu", "e", "l2"], "euclidean"),
    **dict.fromkeys(["sqeuclid", "sqe"], "sqeuclidean"),
    **dict.fromkeys(["manhattan", "l1", "cblock", "cb", "c"], "cityblock"),
    **dict.fromkeys(["chebychev", "cheby", "cheb", "ch"], "chebyshev"),
    **dict.fromkeys(["matching", "hamm", "ha", "h"], "hamming"),
    **dict.fromkeys(["jacc", "ja", "j"], "jaccard"),
    **dict.fromkeys(["pnorm", "mi", "m"], "minkowski"),
    **dict.fromkeys(["se", "s"], "seuclidean"),
    **dict.fromkeys(["mahal", "mah"], "mahalanobis"),
    "cos": "cosine",
    "co": "correlation",
    "js": "jensenshannon",
}
# Columns in which both rows are zero do not affect these metrics.
_ZERO_INVARIANT_METRICS = {
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "cosine",
    "dice",
    "euclidean",
    "jaccard",
    "minkowski",
    "sqeuclidean",
}
_MAX_TILE_VALUES = 1 << 21


def resolve_metric(metric: Metric) -> Metric:
    """Return SciPy's canonical name for `metric`, or the callable itself."""
    return metric if callable(metric) else resolve_metric_name(str(metric))


def resolve_metric_name(name: str) -> str:
    """Return SciPy's canonical name for an alias of SciPy or scikit-learn, in any letter case."""
    name = name.lower()
    return _ALIASES.get(name, name)


def project_to_unit_sphere(rows: DenseOrSparse, metric: Metric) -> DenseOrSparse:
    """Return unit rows whose squared distance is twice the cosine or correlation distance."""
    if metric == "correlation":
        # Centering a constant row may leave rounding errors, so test it before centering.
        is_constant = np.ptp(rows, axis=1) == 0
        rows = rows - rows.mean(axis=1, keepdims=True)
        norms = np.where(is_constant, 0, compute_row_norms(rows))
    else:
        norms = compute_row_norms(rows)
    if not norms.all():
        cause = "all zeros" if metric == "cosine" else "constant"
        raise InputError(f"Row {norms.argmin()} is {cause}, so it has no {metric} distance.")
    return divide_rows(rows, norms)


@dataclass(frozen=True)
class FittedMetric:
    """A metric with the rows that it was fitted to, of shape (n_samples, n_features)."""

    metric: Metric
    rows: DenseOrSparse
    parameters: dict[str, Array]
    """Keyword arguments for `cdist`."""

    @classmethod
    def from_rows(cls, metric: Metric, rows: DenseOrSparse, weights: Array | None = None) -> Self:
        """Estimate the parameters from all `rows`, so that every tile uses the same ones."""
        return cls(metric, rows, _estimate_parameters(metric, rows, weights))

    def compute_distances(self, rows_a: DenseOrSparse, rows_b: DenseOrSparse) -> Array:
        """Return the pairwise distances, with shape (n_rows_a, n_rows_b)."""
        if not sparse.issparse(rows_a):
            return self._compute_dense_distances(rows_a, rows_b)
        if self.metric in _ZERO_INVARIANT_METRICS:
            columns = np.unique(np.concatenate([[0], rows_a.indices, rows_b.indices]))
            rows_a, rows_b = rows_a[:, columns], rows_b[:, columns]
        # Only one tile of each operand is dense at a time.
        tile_rows = max(1, _MAX_TILE_VALUES // rows_a.shape[1])
        tiles_a, tiles_b = (
            [rows[start : start + tile_rows] for start in range(0, rows.shape[0], tile_rows)]
            for rows in (rows_a, rows_b)
        )
        return np.block(
            [
                [self._compute_dense_distances(a.toarray(), b.toarray()) for b in tiles_b]
                for a in tiles_a
            ]
        )

    def _compute_dense_distances(self, rows_a: Array, rows_b: Array) -> Array:
        try:
            distances: Array = cdist(rows_a, rows_b, self.metric, **self.parameters)
        except ValueError as error:
            if callable(self.metric):
                raise
            raise InputError(f"The metric {self.metric!r} cannot be used: {error}") from None
        return distances


def _estimate_parameters(
    metric: Metric, rows: DenseOrSparse, weights: Array | None
) -> dict[str, Array]:
    """Return the variances for "seuclidean", or the inverse covariance for "mahalanobis"."""
    if metric not in ("seuclidean", "mahalanobis"):
        return {}
    n_samples, n_features = rows.shape
    weights = np.ones(n_samples) if weights is None else weights
    # Bessel's correction, kept positive for fractional weights.
    degrees_of_freedom = weights.sum() - min(1, weights.min())
    tiles = _iterate_deviations(rows, weights)
    if metric == "seuclidean":
        return {
            "V": np.asarray(sum((tile * tile).sum(axis=0) for tile in tiles)) / degrees_of_freedom
        }
    if n_samples <= n_features:
        raise InputError(
            f"The Mahalanobis metric needs more than {n_features} rows (the number of columns), "
            f"got {n_samples}."
        )
    covariance = np.asarray(sum(tile.T @ tile for tile in tiles)) / degrees_of_freedom
    try:
        return {"VI": np.linalg.inv(covariance)}
    except np.linalg.LinAlgError:
        raise InputError(
            "The Mahalanobis metric needs an invertible covariance matrix, but a column is "
            "constant or a linear combination of others."
        ) from None


def _iterate_deviations(rows: DenseOrSparse, weights: Array) -> Iterator[Array]:
    """Yield dense tiles of ``(rows - mean) * sqrt(weights)``.

    Centering before squaring keeps a large offset from causing cancellation.
    """
    mean = rows.T @ weights / weights.sum()
    tile_rows = max(1, _MAX_TILE_VALUES // rows.shape[1])
    for start in range(0, len(weights), tile_rows):
        block = slice(start, start + tile_rows)
        tile = rows[block].toarray() if sparse.issparse(rows) else rows[block]
        yield (tile - mean) * np.sqrt(weights[block, None])
