import pickle

import numpy as np
import pytest
from oracles.hierarchy import assert_merges_are_minimal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from tillwise import AgglomerativeClustering

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
X = np.random.default_rng(0).normal(size=(40, 4))


@parametrize_with_checks([AgglomerativeClustering(), AgglomerativeClustering(linkage="average")])
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
@pytest.mark.parametrize(
    "stopping_rule", [{"n_clusters": 6}, {"n_clusters": None, "distance_threshold": 1.4}]
)
def test_labels_match_sklearn(method, stopping_rule):
    actual = AgglomerativeClustering(linkage=method, **stopping_rule).fit(X)
    expected = cluster.AgglomerativeClustering(linkage=method, **stopping_rule).fit(X)
    assert actual.n_clusters_ == expected.n_clusters_
    assert adjusted_rand_score(actual.labels_, expected.labels_) == 1
    assert (np.diff(np.bincount(actual.labels_)) <= 0).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_sample_weight_acts_as_row_multiplicity(method, metric):
    weights = np.random.default_rng(1).uniform(0.2, 9, len(X))
    data = X if metric == "euclidean" else squareform(pdist(X))
    model = AgglomerativeClustering(2, method, metric).fit(data, sample_weight=weights)
    assert_merges_are_minimal(model.linkage_matrix_, X, method, weights=weights)


@pytest.mark.parametrize("method", METHODS)
def test_cut_returns_exactly_n_clusters_and_keeps_duplicates_together(method):
    point_ids = np.random.default_rng(2).permutation(np.arange(36) % 9)
    grid = np.column_stack(np.divmod(point_ids, 3))
    for n_clusters in range(1, 37):
        labels = AgglomerativeClustering(n_clusters, method).fit_predict(grid)
        assert len(set(labels)) == n_clusters
        assert len(set(zip(point_ids, labels, strict=True))) == max(9, n_clusters)


def compute_cluster_distances(queries, members, method, metric):
    """Return the linkage distance from each of `queries` to the cluster of `members`."""
    distances = cdist(queries, members, metric)
    if method in ("single", "complete", "average"):
        return {"single": np.min, "complete": np.max, "average": np.mean}[method](distances, axis=1)
    shares = np.full(len(members), 1 / len(members))
    if method in ("weighted", "median") and len(members) > 1:
        nodes = list(np.eye(len(members)))
        for left, right in hierarchy.linkage(members, method, metric)[:, :2].astype(int):
            nodes.append((nodes[left] + nodes[right]) / 2)
        shares = nodes[-1]
    return distances @ shares if method == "weighted" else cdist(queries, [shares @ members])[:, 0]


@pytest.mark.parametrize(
    ("method", "metric"), [*((method, "euclidean") for method in METHODS), ("average", "cosine")]
)
@pytest.mark.parametrize("input_format", ["rows", "sparse", "precomputed"])
def test_zero_weight_rows_join_nearest_cluster(method, metric, input_format):
    rows, is_weighted = np.random.default_rng(4).normal(size=(90, 4)), np.arange(90) % 3 > 0
    rows[0] += 1000
    data = sparse.csr_array(rows) if input_format == "sparse" else rows
    model = AgglomerativeClustering(5, method, metric)
    expected = model.fit_predict(rows[is_weighted])
    if input_format == "precomputed":
        data, model.metric = squareform(pdist(rows, metric)), "precomputed"
    labels = model.fit_predict(data, sample_weight=is_weighted)

    np.testing.assert_array_equal(labels[is_weighted], expected)
    expected_heights = hierarchy.linkage(rows[is_weighted], method, metric)[:, 2]
    np.testing.assert_allclose(model.distances_, np.r_[np.zeros(30), expected_heights])
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    clusters = [rows[is_weighted][expected == label] for label in range(5)]
    distances = [
        compute_cluster_distances(rows[~is_weighted], members, method, metric)
        for members in clusters
    ]
    np.testing.assert_array_equal(labels[~is_weighted], np.argmin(distances, axis=0))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_fitted_metric_uses_sample_weight(metric):
    weights = np.arange(len(X)) % 4
    model = AgglomerativeClustering(3, "average", metric).fit(X, sample_weight=weights)
    expected = hierarchy.linkage(np.repeat(X, weights, axis=0), "average", metric)[:, 2]
    np.testing.assert_allclose(model.distances_[model.distances_ > 0], expected[expected > 0])


@pytest.mark.parametrize("n_weighted", [1, 3])
def test_zero_weight_rows_do_not_count_as_clusters(n_weighted):
    weights = np.arange(len(X)) < n_weighted
    model = AgglomerativeClustering(None, distance_threshold=0).fit(X, sample_weight=weights)
    assert model.n_clusters_ == len(set(model.labels_)) == n_weighted
    with pytest.raises(ValueError, match=f"{n_weighted} rows of X with positive sample_weight"):
        AgglomerativeClustering(4).fit(X, sample_weight=weights)
    with pytest.raises(ValueError, match="weight"):
        model.fit(X, sample_weight=np.zeros(len(X)))


@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3])
def test_pickle_holds_no_training_rows(weights):
    payload = pickle.dumps(AgglomerativeClustering(3).fit(X, sample_weight=weights))
    assert not any(value.tobytes() in payload for value in X.flat)


def test_similarity_threshold_matches_distance_threshold():
    similarity = 1 - squareform(pdist(X, "cosine"))
    actual = AgglomerativeClustering(None, "average", "precomputed_similarity", 0.6).fit(similarity)
    expected = AgglomerativeClustering(None, "average", "cosine", 0.4).fit(X)
    assert 1 < actual.n_clusters_ < len(X)
    np.testing.assert_array_equal(actual.labels_, expected.labels_)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"n_clusters": 41}, X, "from 1 to the 40 rows"),
        ({"n_clusters": 0}, X, "n_clusters"),
        ({"metric": "precomputed"}, X, "square"),
        ({"metric": "precomputed"}, np.eye(3) - 1, "rows 0 and 1 is -1"),
        ({"metric": "precomputed"}, X[:4], "not symmetric at row 0, column 1"),
        ({"metric": "precomputed_similarity"}, np.eye(3), "needs Euclidean distances"),
    ],
)
def test_invalid_input_error_names_cause(options, data, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**options).fit(data)
