"""Profile clusters of texts, rows or products: sizes, names, characteristics and exemplars."""

import numpy as np
from scipy import sparse

from tillwise.commands.cluster.clustering import Clustering
from tillwise.commands.cluster.summary import ClusterProfile, Exemplar
from tillwise.commands.cluster.vectors import UniqueSamples
from tillwise.linalg.sparse import make_indicator_matrix
from tillwise.profiling.characteristics import Describer
from tillwise.profiling.naming import deduplicate_names
from tillwise.runtime.array_types import Array

_MAX_EXEMPLARS = 5
_MIN_DOMINANT_SHARE = 0.1
_POPULARITY_QUANTILE = 0.8


def profile_clusters(
    samples: UniqueSamples, clustering: Clustering, describer: Describer
) -> list[ClusterProfile]:
    """Return the profile of each cluster, in label order."""
    sample_labels, row_counts = clustering.sample_labels, samples.row_counts
    cluster_count = int(sample_labels.max()) + 1
    cluster_rows = make_indicator_matrix(clustering.row_labels, cluster_count)
    characteristics = describer.find_characteristics(cluster_rows)
    names = deduplicate_names(describer.name_groups(characteristics, cluster_rows))
    sizes = cluster_rows.sum(axis=1)
    # The slice drops the entry of NO_INDEX, which sorts first.
    first_rows = np.unique(samples.sample_indices, return_index=True)[1][-len(sample_labels) :]
    cluster_samples = make_indicator_matrix(sample_labels, cluster_count)

    profiles = []
    for label, name in enumerate(names):
        start, stop = cluster_samples.indptr[label : label + 2]
        members = cluster_rows.indices[cluster_rows.indptr[label] : cluster_rows.indptr[label + 1]]
        selected = _select_exemplars(samples, cluster_samples.indices[start:stop], row_counts)
        exemplars = [
            Exemplar(
                row_number=int(first_rows[sample]) + 1,
                text=describer.format_example(
                    int(first_rows[sample]), members, characteristics[label]
                ),
                copy_count=int(row_counts[sample]) if describer.quotes_rows else 1,
            )
            for sample in (selected if describer.quotes_rows else selected[:1])
        ]
        profiles.append(
            ClusterProfile(
                segment=label + 1,
                name=name,
                row_count=int(sizes[label]),
                share=float(sizes[label] / sizes.sum()),
                characteristics=characteristics[label],
                exemplars=exemplars,
            )
        )
    return profiles


def _select_exemplars(samples: UniqueSamples, members: Array, row_counts: Array) -> Array:
    """Select the `members` whose duplicates dominate the cluster, then the most central ones.

    `members` holds the cluster's sample indices, and `row_counts` has shape (n_samples,).
    """
    vectors = samples.vectors[members]
    shares = row_counts[members] / row_counts[members].sum()
    squares = vectors.power(2) if sparse.issparse(vectors) else vectors**2
    # Squared distances to the centroid, up to an additive constant.
    distances = squares.sum(axis=1) - 2 * (vectors @ (shares @ vectors))
    if samples.popularity is not None:
        popularity = samples.popularity[members]
        distances[popularity < np.quantile(popularity, _POPULARITY_QUANTILE)] += np.ptp(distances)
    is_dominant = (shares >= _MIN_DOMINANT_SHARE) & (row_counts[members] > 1)
    order = np.lexsort([distances, -np.where(is_dominant, shares, 0)])
    exemplars: Array = members[order[:_MAX_EXEMPLARS]]
    return exemplars
