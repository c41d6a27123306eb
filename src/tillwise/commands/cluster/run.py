"""`tillwise.cluster`: agglomerative clustering of texts, table rows or products."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from tillwise.commands.cluster import messages
from tillwise.commands.cluster.clustering import Clustering, check_cluster_count, cluster_samples
from tillwise.commands.cluster.dataset import ClusterDataset, load_cluster_dataset
from tillwise.commands.cluster.options import ClusterOptions
from tillwise.commands.cluster.profile import profile_clusters
from tillwise.commands.cluster.summary import (
    ClusterCountProposal,
    ClusterProfile,
    ClusterSettings,
    ClusterSummary,
    RowCounts,
)
from tillwise.commands.destination import check_destination
from tillwise.commands.result import Result
from tillwise.commands.result_tables import build_rows_table, build_segment_columns
from tillwise.commands.signature import expand_options_signature
from tillwise.options import Source
from tillwise.profiling.dendrogram import truncate_dendrogram
from tillwise.runtime.array_types import NO_INDEX
from tillwise.runtime.thread_pool import ThreadPool


@dataclass(frozen=True, repr=False, kw_only=True)
class ClusterResult(Result[ClusterSummary]):
    """The result of `tillwise.cluster`.

    Attributes
    ----------
    segments : polars.DataFrame
        One row for each cluster, by descending size.
    rows : polars.DataFrame
        One row for each input row or product, with its cluster.
    """

    template = "cluster/report.html"
    template_globals: ClassVar[Mapping[str, object]] = {"messages": messages}

    segments: pl.DataFrame
    rows: pl.DataFrame


@expand_options_signature(ClusterOptions)
def cluster(data: Source, options: ClusterOptions) -> ClusterResult:
    """Group free text, table rows, embeddings or products by exact agglomerative clustering.

    Table rows are clustered unless `text` or `products` is given. The tree is cut at `k` clusters,
    at the height `threshold`, or at a count estimated from silhouette scores and merge heights.

    Parameters
    ----------
    data : path, DataFrame or list of them
        A file, or a pandas, polars or Arrow table. With `products`, transaction lines.
    {options}

    Returns
    -------
    ClusterResult
        The tables `segments` and `rows`, the `summary`, the HTML `report`, and the `model` for
        `tillwise.assign`. Its `save` method writes them to a directory.

    Raises
    ------
    InputError
        If the data or an option cannot be used.

    References
    ----------
    .. [1] J. H. Ward, "Hierarchical Grouping to Optimize an Objective Function", Journal of the
       American Statistical Association 58, 1963.
    .. [2] P. J. Rousseeuw, "Silhouettes: a Graphical Aid to the Interpretation and Validation of
       Cluster Analysis", Journal of Computational and Applied Mathematics 20, 1987.

    Examples
    --------
    >>> import polars as pl
    >>> import tillwise
    >>> answers = pl.DataFrame({"answer": ["too slow", "very slow", "lovely"]})
    >>> result = tillwise.cluster(answers, text="answer", k=2)
    >>> result.rows["segment"].to_list()
    [1, 1, 2]
    """
    with ThreadPool(options.threads) as pool:
        dataset = load_cluster_dataset(data, options, pool)
        check_destination("rows", len(dataset.samples.sample_indices), dataset.metadata.paths)
        check_cluster_count(options.k, dataset.samples.vectors.shape[0], dataset.kind)
        clustering = cluster_samples(
            dataset.samples,
            k=options.k,
            threshold=options.threshold,
            linkage=options.linkage,
            metric=options.metric,
            seed=options.seed,
            pool=pool,
        )
        profiles = profile_clusters(dataset.samples, clustering, dataset.describer)
    names = [profile.name for profile in profiles]
    return ClusterResult(
        command="cluster",
        typed_summary=_build_summary(
            dataset, clustering, profiles, options.threshold, options.seed
        ),
        model=dataset.build_model(clustering, names, [profile.share for profile in profiles]),
        input_paths=list(dataset.metadata.paths),
        segments=_build_segments_table(profiles),
        rows=build_rows_table(
            dataset.id_columns,
            dataset.passthrough_columns,
            **build_segment_columns(clustering.row_labels, names),
        ),
    )


def _build_summary(
    dataset: ClusterDataset,
    clustering: Clustering,
    profiles: list[ClusterProfile],
    threshold: float | None,
    seed: int,
) -> ClusterSummary:
    describer = dataset.describer
    nodes = truncate_dendrogram(
        clustering.tree,
        dataset.samples.sample_indices,
        clustering.row_labels,
        [profile.name for profile in profiles],
        lambda groups: describer.name_groups(describer.find_characteristics(groups), groups),
    )
    row_counts = RowCounts(
        total=len(clustering.row_labels),
        distinct=len(clustering.sample_labels),
        unassigned=int(np.count_nonzero(clustering.row_labels == NO_INDEX)),
    )
    proposal = None
    if estimate := clustering.estimate:
        proposal = ClusterCountProposal(
            cluster_count=estimate.k,
            silhouette=estimate.silhouette,
            silhouettes=list(estimate.silhouettes.items()),
        )
    return ClusterSummary(
        input=dataset.summarize_input(row_counts),
        settings=ClusterSettings(
            cluster_count=clustering.cluster_count,
            linkage=clustering.linkage,
            metric=clustering.metric,
            threshold=threshold,
            seed=int(seed),
        ),
        proposal=proposal,
        cut_height=clustering.cut_height,
        segments=profiles,
        tree=nodes,
        notes=list(dataset.metadata.notes),
    )


def _build_segments_table(profiles: list[ClusterProfile]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "segment": profile.segment,
            "name": profile.name,
            "rows": profile.row_count,
            "share": profile.share,
            "distinctive": "; ".join(
                characteristic.label for characteristic in profile.characteristics
            ),
            "typical": profile.exemplars[0].text,
        }
        for profile in profiles
    )
