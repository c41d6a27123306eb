"""Exact agglomerative clustering as a scikit-learn estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, validate_data

from tillwise.errors import InputError
from tillwise.hierarchy.linkage import build_tree
from tillwise.hierarchy.methods import METHODS
from tillwise.hierarchy.metrics import Metric, project_to_unit_sphere, resolve_metric
from tillwise.hierarchy.tree import count_clusters_below, cut_tree, relabel_by_size
from tillwise.hierarchy.validation import require_finite, validate_condensed, validate_rows
from tillwise.hierarchy.zero_weights import PartialClustering
from tillwise.runtime.array_types import Array, DenseOrSparse
from tillwise.runtime.thread_pool import ThreadPool

_PRECOMPUTED_SIMILARITY = "precomputed_similarity"
_PRECOMPUTED_METRICS = ("precomputed", _PRECOMPUTED_SIMILARITY)
# Ward linkage divides by the weights, so positive ones are kept away from 0.
_MIN_RELATIVE_WEIGHT = 1e-18
_SYMMETRY_BLOCK_ROWS = 256


class AgglomerativeClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Exact agglomerative clustering, with sample weights and sparse input.

    Merge the two closest clusters until `n_clusters` remain or `distance_threshold` is reached.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The exact number of clusters, cut by the order of merging. Identical rows stay together if
        there are at least this many distinct rows. Ignored if `distance_threshold` is set.
    linkage : str, default="ward"
        One of "ward", "single", "complete", "average", "weighted", "centroid" and "median".
        Ward, centroid and median linkage need Euclidean distances.
    metric : str or callable, default="euclidean"
        A metric name of `scipy.spatial.distance.pdist`, or a function of two rows. For a square
        matrix, "precomputed" (distances) or "precomputed_similarity" (most similar merge first).
    distance_threshold : float or None, default=None
        Stop at the first merge whose distance is at least this or, with similarities, whose
        similarity is at most this.
    n_jobs : int or None, default=None
        The number of threads. None uses every core. The result does not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each sample, numbered from 0 by decreasing size.
    linkage_matrix_ : ndarray of shape (n_samples − 1, 4)
        The full tree in SciPy's format. With similarities, a height is the maximum similarity
        minus that of the merge.
    children_ : ndarray of shape (n_samples − 1, 2)
        The two children of each merge, as in scikit-learn.
    distances_ : ndarray of shape (n_samples − 1,)
        The height of each merge.
    n_clusters_ : int
        The number of clusters in `labels_`.
    n_leaves_ : int
        The number of samples.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names seen during `fit`. Defined only if they are all strings.

    See Also
    --------
    linkage : The same algorithms with SciPy's interface.

    References
    ----------
    .. [1] F. Murtagh, "A survey of recent advances in hierarchical clustering algorithms",
       The Computer Journal, 1983.
    .. [2] D. Müllner, "Modern hierarchical, agglomerative clustering algorithms",
       arXiv:1109.2378, 2011.

    Examples
    --------
    >>> from tillwise import AgglomerativeClustering
    >>> X = [[0, 0], [0, 1], [8, 8], [8, 9], [9, 8]]
    >>> AgglomerativeClustering(n_clusters=2).fit_predict(X)
    array([1, 1, 0, 0, 0])
    """

    _parameter_constraints: ClassVar[dict[str, list[object]]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "linkage": [StrOptions(set(METHODS))],
        "metric": [str, callable],
        "distance_threshold": [Interval(Real, None, None, closed="neither"), None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        linkage: str = "ward",
        metric: Metric = "euclidean",
        distance_threshold: float | None = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.metric = metric
        self.distance_threshold = distance_threshold
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree and cut it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples or, with a precomputed metric, a dense symmetric matrix of shape
            (n_samples, n_samples).
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A sample of weight w counts as w identical samples. A sample of
            weight 0 affects no other, and joins its nearest cluster, at height 0 in the tree.

        Returns
        -------
        self : AgglomerativeClustering
            The fitted estimator.
        """
        self._validate_params()
        X = validate_data(
            self, X, accept_sparse="csr", ensure_min_samples=2, ensure_all_finite=False
        )
        n_samples, threshold, weights = X.shape[0], self.distance_threshold, None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)
            min_weight = _MIN_RELATIVE_WEIGHT * weights.max()
            weights = np.where(weights > 0, np.maximum(weights, min_weight), 0)
        n_weighted = n_samples if weights is None else np.count_nonzero(weights)
        if threshold is None and (self.n_clusters is None or self.n_clusters > n_weighted):
            qualifier = "" if n_weighted == n_samples else " with positive sample_weight"
            raise InputError(
                f"n_clusters must be from 1 to the {n_weighted} rows of X{qualifier} unless "
                f"distance_threshold is set, got {self.n_clusters}."
            )

        data = _condense_matrix(X) if self.metric in _PRECOMPUTED_METRICS else X
        if self.metric == _PRECOMPUTED_SIMILARITY:
            if METHODS[self.linkage].uses_centroids:
                raise InputError(
                    f"linkage={self.linkage!r} needs Euclidean distances, "
                    f"got metric={self.metric!r}."
                )
            max_similarity = float(X.max())
            data = max_similarity - data
            threshold = None if threshold is None else max_similarity - threshold
        with ThreadPool(self.n_jobs) as pool:
            if weights is None or n_weighted == n_samples:
                tree = build_tree(data, self.linkage, self.metric, weights, pool)
                n_clusters = self._count_clusters(tree, threshold)
            else:
                tree, n_clusters = self._cluster_with_zero_weights(data, weights, threshold, pool)

        self.linkage_matrix_, self.n_leaves_, self.n_clusters_ = tree, n_samples, n_clusters
        self.children_, self.distances_ = tree[:, :2].astype(int), tree[:, 2]
        self.labels_ = _label_samples(tree, n_clusters, weights)
        return self

    def _count_clusters(self, tree: Array, threshold: float | None) -> int:
        n_clusters = self.n_clusters if threshold is None else count_clusters_below(tree, threshold)
        assert n_clusters is not None
        return n_clusters

    def _cluster_with_zero_weights(
        self, data: DenseOrSparse, weights: Array, threshold: float | None, pool: ThreadPool
    ) -> tuple[Array, int]:
        """Cluster the samples of positive weight, add the others, and return the tree and count."""
        indices, queries = np.flatnonzero(weights), np.flatnonzero(weights == 0)
        metric, is_precomputed = resolve_metric(self.metric), data.ndim == 1
        # Validate before subsetting, so that an error names the row's index in X.
        if is_precomputed:
            data = squareform(validate_condensed(data, pool)[0])
            subset = squareform(data[np.ix_(indices, indices)], checks=False)
        else:
            data = validate_rows(data, pool)
            if metric == "cosine" or (metric == "correlation" and not sparse.issparse(data)):
                project_to_unit_sphere(data, metric)
            subset = data[indices]
        tree = np.empty((0, 4))
        if len(indices) > 1:
            tree = build_tree(subset, self.linkage, metric, weights[indices], pool)
        n_clusters = self._count_clusters(tree, threshold)
        labels = relabel_by_size(cut_tree(tree, n_clusters))
        clustering = PartialClustering.from_cut(
            tree, self.linkage, indices, weights[indices], labels
        )
        if is_precomputed:
            query_labels = clustering.assign_precomputed(data, queries)
        else:
            query_labels = clustering.assign_rows(data, metric, queries)
        return clustering.extend_tree(queries, query_labels), n_clusters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric in _PRECOMPUTED_METRICS
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def _label_samples(tree: Array, n_clusters: int, weights: Array | None) -> Array:
    """Cut `tree`, and number the clusters by size. A sample of weight 0 breaks no tie."""
    nodes = cut_tree(tree, n_clusters)
    if weights is None:
        return relabel_by_size(nodes)
    order, labels = np.argsort(weights == 0, kind="stable"), np.empty_like(nodes)
    labels[order] = relabel_by_size(nodes[order], weights[order])
    return labels


def _condense_matrix(X: Any) -> Array:
    """Check that `X` is dense, square, finite and symmetric, and return its upper triangle."""
    if sparse.issparse(X) or X.shape[0] != X.shape[1]:
        raise InputError(
            "X must be dense and square with a precomputed metric, "
            f"got {type(X).__name__} of shape {X.shape}."
        )
    indices = np.arange(len(X))
    tolerance = 1e-6 * max(X.max(), -X.min())
    for start in range(0, len(X), _SYMMETRY_BLOCK_ROWS):
        block = slice(start, start + _SYMMETRY_BLOCK_ROWS)
        require_finite(X[block], indices[block], indices)
        asymmetric_entries = np.argwhere(np.abs(X[block] - X[:, block].T) > tolerance)
        if len(asymmetric_entries):
            row, column = asymmetric_entries[0]
            raise InputError(f"X is not symmetric at row {start + row}, column {column}.")
    condensed: Array = squareform(X, checks=False)
    return condensed
