"""`tillwise.linkage` beside fastcluster and quitefastmst."""

from functools import cache, partial

import quitefastmst
from scipy.spatial.distance import pdist

import tillwise
from benchmarks import problems
from benchmarks.peers.fastcluster_peer import list_linkage_calls
from benchmarks.timing import format_ratio, format_seconds, measure_best_time

PEERS = ["fastcluster", "quitefastmst"]
METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
# Method, rows, columns (0 for sparse texts), and whether the input is condensed.
CASES = [
    *(
        ("ward", *shape, False)
        for shape in [(100_000, 2), (20_000, 16), (20_000, 50), (10_000, 384)]
    ),
    *((method, 20_000, 16, False) for method in ("average", "complete", "centroid", "median")),
    *((method, 15_000, 16, True) for method in METHODS),
    ("average", 10_000, 0, False),
    ("single", 100_000, 2, False),
    ("single", 20_000, 16, False),
    *((method, 1000, n_features, False) for n_features in (2, 16) for method in METHODS),
    *((method, 1000, 16, True) for method in METHODS),
]


def run(data_directory):
    for method, n_samples, n_features, condensed in CASES:
        shape = (
            f"{n_samples:,} × {n_features}" if n_features else f"{n_samples:,} sparse texts, cosine"
        )
        uses_mst_peer = method == "single" and n_samples > 1000 and not condensed
        row = {
            "method": method,
            "input": f"condensed, {n_samples:,}" if condensed else shape,
            "peer": "quitefastmst" if uses_mst_peer else "fastcluster",
        }
        for kind in ("structureless", "clustered", "real"):
            X = get_rows(kind, n_samples, n_features, data_directory)
            row[kind] = (
                "–"
                if X is None
                else compare_times(pdist(X) if condensed else X, method, n_features, uses_mst_peer)
            )
        yield row


@cache
def get_rows(kind, n_samples, n_features, data_directory):
    if not n_features:
        real = data_directory and problems.compute_tfidf(
            problems.load_banking77(data_directory)["text"][:n_samples]
        )
        return real if kind == "real" else problems.make_tfidf_rows(kind, n_samples)
    return (
        problems.load_real_points(data_directory, n_samples, n_features)
        if kind == "real"
        else problems.make_points(kind, n_samples, n_features)
    )


def compare_times(y, method, n_features, uses_mst_peer):
    tillwise_call = partial(
        tillwise.linkage, y, method, "euclidean" if n_features else "cosine", n_jobs=2
    )
    tillwise_call()
    peer_calls = (
        [partial(quitefastmst.mst_euclid, y)] if uses_mst_peer else list_linkage_calls(y, method)
    )
    tillwise_time, peer_time = (
        measure_best_time(tillwise_call)[0],
        min(measure_best_time(call)[0] for call in peer_calls),
    )
    return f"{format_seconds(tillwise_time)}, {format_ratio(peer_time / tillwise_time)}"
