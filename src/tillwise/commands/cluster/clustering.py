"""Build the linkage tree of the samples, and cut it into flat clusters."""

from dataclasses import dataclass

import numpy as np

from tillwise.commands.cluster.vectors import UniqueSamples
from tillwise.errors import InputError, format_option
from tillwise.hierarchy.cluster_count import ClusterCountEstimate, estimate_cluster_count
from tillwise.hierarchy.linkage import build_tree
from tillwise.hierarchy.methods import METHODS
from tillwise.hierarchy.metrics import resolve_metric_name
from tillwise.hierarchy.tree import count_clusters_below, cut_tree, relabel_by_size
from tillwise.runtime import progress
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.tables.categorical import take_with_fill

MAX_CLUSTERS = 10_000


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """A linkage tree and its cut.

    Attributes
    ----------
    tree : ndarray of shape (n_samples - 1, 4)
        The linkage matrix, in SciPy's format.
    linkage, metric : str
        The linkage method and metric that were applied.
    cluster_count : int
    estimate : ClusterCountEstimate or None
        None unless `cluster_count` was estimated.
    sample_labels : ndarray of shape (n_samples,)
        The zero-based cluster of each sample, by descending cluster size.
    row_labels : ndarray of shape (n_rows,)
        The cluster of each input row, or `NO_INDEX`.
    """

    tree: Array
    linkage: str
    metric: str
    cluster_count: int
    estimate: ClusterCountEstimate | None
    sample_labels: Array
    row_labels: Array

    @property
    def cut_height(self) -> float | None:
        """The height of the first merge above the cut, or None for a single cluster."""
        return float(self.tree[1 - self.cluster_count, 2]) if self.cluster_count > 1 else None


def check_cluster_count(k: int | None, sample_count: int, kind: str) -> None:
    """Raise an `InputError` if `k` is out of range. `kind` is the plural noun for the samples."""
    max_count = min(sample_count, MAX_CLUSTERS)
    if k is not None and k not in range(1, max_count + 1):
        raise InputError(
            f"{format_option('k')} must be from 1 to {max_count:,}, not {k}: "
            f"there are {sample_count:,} distinct {kind}."
        )


def cluster_samples(
    samples: UniqueSamples,
    *,
    k: int | None,
    threshold: float | None,
    linkage: str | None,
    metric: str | None,
    seed: int,
    pool: ThreadPool,
) -> Clustering:
    """Cluster `samples` agglomeratively, and cut at `k`, at `threshold` or at an estimate."""
    linkage, metric = _resolve_linkage_and_metric(samples, linkage, metric)
    weights = samples.weights
    tree = np.empty((0, 4))
    if len(weights) > 1:
        tree = build_tree(samples.vectors, linkage, metric, weights, pool)

    progress.report_stage("Describing clusters")
    estimate = None
    if k is not None:
        cluster_count = int(k)
    elif threshold is not None:
        cluster_count = _count_clusters_at_threshold(tree, threshold)
    else:
        estimate = estimate_cluster_count(tree, samples.vectors, weights, seed)
        cluster_count = estimate.k
    sample_labels = relabel_by_size(cut_tree(tree, cluster_count), samples.row_counts)
    return Clustering(
        tree=tree,
        linkage=linkage,
        metric=metric,
        cluster_count=cluster_count,
        estimate=estimate,
        sample_labels=sample_labels,
        row_labels=take_with_fill(sample_labels, samples.sample_indices, NO_INDEX),
    )


def _resolve_linkage_and_metric(
    samples: UniqueSamples, linkage: str | None, metric: str | None
) -> tuple[str, str]:
    """Fill in whichever of `linkage` and `metric` is None with a value that suits the other."""
    metric = resolve_metric_name(metric) if metric else None
    if not linkage:
        linkage = samples.default_linkage if metric in (None, "euclidean") else "average"
    if not metric:
        metric = "euclidean" if METHODS[linkage].uses_centroids else samples.default_metric
    return linkage, metric


def _count_clusters_at_threshold(tree: Array, threshold: float) -> int:
    cluster_count = count_clusters_below(tree, threshold)
    if cluster_count > MAX_CLUSTERS:
        raise InputError(
            f"{format_option('threshold', threshold)} leaves {cluster_count:,} clusters, and the "
            f"maximum is {MAX_CLUSTERS:,}. The last merge is at {tree[:, 2].max(initial=0):.3g}."
        )
    return cluster_count
