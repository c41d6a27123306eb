"""The public `linkage`, and the selection of an algorithm and a neighbor index for each input."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.cluster.hierarchy import optimal_leaf_ordering

from tillwise.errors import InputError
from tillwise.hierarchy.brute_force import BruteForceIndex
from tillwise.hierarchy.centroids import initialize_centroids
from tillwise.hierarchy.condensed import CondensedIndex
from tillwise.hierarchy.distance_matrix import DistanceMatrixIndex
from tillwise.hierarchy.duplicates import find_first_duplicates
from tillwise.hierarchy.generic_linkage import run_generic_linkage
from tillwise.hierarchy.inverted_index import InvertedIndex
from tillwise.hierarchy.kd_tree import KdTree
from tillwise.hierarchy.methods import METHODS
from tillwise.hierarchy.metrics import FittedMetric, Metric, project_to_unit_sphere, resolve_metric
from tillwise.hierarchy.mst import build_mst_boruvka, build_mst_prim
from tillwise.hierarchy.neighbor_table import NeighborTable
from tillwise.hierarchy.pairwise import (
    compute_condensed_distances,
    make_condensed_filler,
    make_euclidean_filler,
)
from tillwise.hierarchy.reciprocal_nn import run_reciprocal_nn
from tillwise.hierarchy.tree import build_linkage_matrix, sort_by_height
from tillwise.hierarchy.validation import (
    as_read_only,
    require_distances,
    validate_condensed,
    validate_rows,
)
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.runtime.thread_pool import ThreadPool

# Up to this many samples, a matrix takes a few megabytes and is faster than Prim's loop in Python.
_MAX_SMALL_MATRIX_SAMPLES = 2048


def linkage(
    y: Any,
    method: str = "single",
    metric: Metric = "euclidean",
    optimal_ordering: bool = False,
    *,
    n_jobs: int | None = None,
) -> Array:
    """Run exact agglomerative clustering, with the arguments and result of SciPy's `linkage`.

    Parameters
    ----------
    y : array-like or sparse matrix
        Rows of shape (n_samples, n_features), or a condensed distance matrix of shape
        (n_samples·(n_samples − 1) / 2,). It is not modified.
    method : str, default="single"
        One of "single", "complete", "average", "weighted", "ward", "centroid" and "median". The
        last three need the Euclidean metric.
    metric : str or callable, default="euclidean"
        A metric name of `scipy.spatial.distance.pdist`, or a function of two rows. Ignored for a
        condensed matrix.
    optimal_ordering : bool, default=False
        Whether to minimize the distances between adjacent leaves, with SciPy. This is slow, and
        computes the distance matrix.
    n_jobs : int or None, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Returns
    -------
    tree : ndarray of shape (n_samples − 1, 4)
        The linkage matrix. Row i creates cluster n_samples + i, and holds the two merged clusters,
        their distance and the number of samples in the union.

    Raises
    ------
    InputError
        If an argument is invalid, a distance is negative, or a required distance matrix does not
        fit in memory.

    See Also
    --------
    AgglomerativeClustering : The scikit-learn estimator, which also takes sample weights.

    References
    ----------
    .. [1] F. Murtagh, "A survey of recent advances in hierarchical clustering algorithms",
       The Computer Journal, 1983.
    .. [2] D. Müllner, "Modern hierarchical, agglomerative clustering algorithms",
       arXiv:1109.2378, 2011.

    Examples
    --------
    >>> from tillwise import linkage
    >>> linkage([[0.0], [1.0], [5.0], [7.0]], "complete")
    array([[0., 1., 1., 2.],
           [2., 3., 2., 2.],
           [4., 5., 7., 4.]])
    """
    y = y if sparse.issparse(y) else np.asarray(y)
    with ThreadPool(n_jobs) as pool:
        tree = build_tree(y, method, metric, None, pool)
        if y.ndim == 2 and not sparse.issparse(y) and _is_square_distance_matrix(y):
            message = "These rows look like a square distance matrix. If so, pass squareform(y)."
            warnings.warn(message, stacklevel=2)
        return _order_leaves(tree, y, metric, pool) if optimal_ordering else tree


def build_tree(
    data: DenseOrSparse, method: str, metric: Metric, weights: Array | None, pool: ThreadPool
) -> Array:
    """Validate `data` and compute its linkage matrix.

    Parameters
    ----------
    data : ndarray or sparse matrix
        Rows or a condensed distance matrix, as `y` in `linkage`.
    method, metric
        As in `linkage`.
    weights : ndarray of shape (n_samples,) or None
        Positive weights. A row of weight w counts as w identical rows.
    pool : ThreadPool
        The threads to use.

    Returns
    -------
    tree : ndarray of shape (n_samples − 1, 4)
        The linkage matrix. Its sizes count rows, not weights.
    """
    if method not in METHODS:
        raise InputError(f"The linkage method must be one of {', '.join(METHODS)}, got {method!r}.")
    if np.iscomplexobj(data):
        raise InputError(f"Complex numbers cannot be clustered, got dtype {data.dtype}.")
    if data.ndim == 1 and not sparse.issparse(data):
        return build_linkage_matrix(_cluster_condensed(data, method, weights, pool))
    rows, metric = validate_rows(data, pool), resolve_metric(metric)
    if METHODS[method].uses_centroids and metric != "euclidean":
        raise InputError(f"{method} linkage needs the Euclidean metric, got metric={metric!r}.")
    return build_linkage_matrix(_cluster_rows(rows, method, metric, weights, pool))


def _cluster_rows(
    rows: DenseOrSparse, method: str, metric: Metric, weights: Array | None, pool: ThreadPool
) -> Array:
    """Return the merges of `rows`: duplicates at height 0, then the unique rows."""
    leaves = np.arange(rows.shape[0])
    # With these metrics, identical rows may have a nonzero distance.
    keep_duplicates = callable(metric) or metric == "russellrao"
    first_indices = leaves if keep_duplicates else find_first_duplicates(rows)
    unique_indices = np.flatnonzero(first_indices == leaves)
    duplicates = np.flatnonzero(first_indices != leaves)
    sizes = np.bincount(first_indices, weights)[unique_indices].astype(float)

    # Centering would make sparse rows dense.
    is_angular = metric == "cosine" or (metric == "correlation" and not sparse.issparse(rows))
    if is_angular:
        rows = project_to_unit_sphere(rows, metric)
    if len(unique_indices) == 1:
        merges = np.empty((0, 3))
    elif is_angular or metric in ("euclidean", "sqeuclidean"):
        rows = rows[unique_indices] if len(duplicates) else rows
        merges = _cluster_euclidean(rows, method, metric == "euclidean", sizes, pool)
        if is_angular:
            merges[:, 2] /= 2
    else:
        fitted_metric = FittedMetric.from_rows(metric, rows, weights)
        merges = _cluster_with_metric(fitted_metric, unique_indices, method, sizes, pool)
    if len(duplicates):
        merges[:, :2] = unique_indices[merges[:, :2].astype(int)]
        duplicate_merges = [first_indices[duplicates], duplicates, np.zeros(len(duplicates))]
        merges = np.vstack([np.column_stack(duplicate_merges), merges])
    return merges


def _cluster_condensed(
    condensed: Array, method: str, weights: Array | None, pool: ThreadPool
) -> Array:
    """Return the merges of a condensed distance matrix."""
    condensed, n_samples = validate_condensed(condensed, pool)
    sizes = np.ones(n_samples) if weights is None else weights
    table = NeighborTable.from_sizes(sizes, METHODS[method])
    if method == "single":
        return _compute_merges(table, CondensedIndex(condensed), method, pool, take_sqrt=False)
    is_squared = table.method.uses_centroids
    fill_rows = make_condensed_filler(condensed, n_samples, square_entries=is_squared)
    index = DistanceMatrixIndex.build(table, fill_rows, pool)
    return _compute_merges(table, index, method, pool, take_sqrt=is_squared)


def _cluster_euclidean(
    rows: DenseOrSparse, method: str, take_sqrt: bool, sizes: Array, pool: ThreadPool
) -> Array:
    """Return the merges by squared Euclidean distance or, with `take_sqrt`, Euclidean distance."""
    linkage_method, (n_samples, n_features) = METHODS[method], rows.shape
    if method in ("average", "weighted") and not take_sqrt:
        linkage_method = linkage_method._replace(uses_centroids=True, tracks_variance=True)
    table = NeighborTable.from_sizes(sizes, linkage_method)
    rows = rows if sparse.issparse(rows) else as_read_only(rows)
    if method != "single" and not linkage_method.uses_centroids:
        matrix = DistanceMatrixIndex.build(table, make_euclidean_filler(rows, take_sqrt), pool)
        return _compute_merges(table, matrix, method, pool, take_sqrt=False)
    if sparse.issparse(rows):
        return _compute_merges(table, InvertedIndex.build(rows), method, pool, take_sqrt=take_sqrt)
    # Each additional feature makes a k-d tree search about three times slower.
    use_kd_tree = n_features <= 2 or 100 * 3.0 ** min(n_features, 30) < n_samples
    index_class = KdTree if use_kd_tree else BruteForceIndex
    table, index = index_class.build(table, initialize_centroids(rows), pool)
    return _compute_merges(table, index, method, pool, take_sqrt=take_sqrt)


def _cluster_with_metric(
    metric: FittedMetric, indices: Array, method: str, sizes: Array, pool: ThreadPool
) -> Array:
    """Return the merges of ``metric.rows[indices]``, for any metric."""
    if method != "single" or len(indices) <= _MAX_SMALL_MATRIX_SAMPLES:
        condensed = compute_condensed_distances(metric, indices, pool)
        return _cluster_condensed(condensed, method, sizes, pool)

    def compute_distances(source: int, targets: Array) -> Array:
        source_rows, target_rows = indices[[source]], indices[targets]
        distances = metric.compute_distances(metric.rows[source_rows], metric.rows[target_rows])
        require_distances(distances, source_rows, target_rows)
        return distances.ravel()

    return sort_by_height(build_mst_prim(len(indices), compute_distances))


def _compute_merges(
    table: NeighborTable, index: Any, method: str, pool: ThreadPool, *, take_sqrt: bool
) -> Array:
    """Run the algorithm for `method`. With `take_sqrt`, return the roots of the heights.

    `index` is a `BoruvkaIndex` for single linkage, and a `NeighborIndex` otherwise.
    """
    if method == "single":
        build_mst_boruvka(table, index, pool)
    elif table.method.is_reducible:
        run_reciprocal_nn(table, index, pool)
    else:
        run_generic_linkage(table, index, pool)
    merges = sort_by_height(table.merges) if table.method.is_reducible else table.merges
    if take_sqrt:
        merges[:, 2] = np.sqrt(np.maximum(merges[:, 2], 0))
    return merges


def _order_leaves(tree: Array, y: DenseOrSparse, metric: Metric, pool: ThreadPool) -> Array:
    """Return `tree` with SciPy's optimal leaf ordering."""
    if y.ndim == 2:
        fitted_metric = FittedMetric.from_rows(resolve_metric(metric), validate_rows(y, pool))
        y = compute_condensed_distances(fitted_metric, np.arange(len(tree) + 1), pool)
    ordered_tree: Array = optimal_leaf_ordering(tree, y)
    return ordered_tree


def _is_square_distance_matrix(rows: Array) -> bool:
    """Return whether `rows` is symmetric and non-negative, with a zero diagonal."""
    if rows.shape[0] != rows.shape[1] or rows.diagonal().any():
        return False
    return bool((rows >= 0).all() and np.allclose(rows, rows.T))
