import tracemalloc

import numpy as np
import pytest
from oracles.hierarchy import assert_merges_are_minimal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from tillwise import InputError, linkage
from tillwise.hierarchy import reciprocal_nn
from tillwise.runtime import memory

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
INPUT_FORMATS = {"rows": np.asarray, "condensed": pdist, "sparse": sparse.csr_array}
parametrize_method = pytest.mark.parametrize("method", METHODS)
parametrize_format = pytest.mark.parametrize("input_format", INPUT_FORMATS)


def make_blobs(n_samples, n_features, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_samples, n_features))
    centers = 3 * rng.normal(size=(5, n_features))
    return noise + centers[rng.integers(5, size=n_samples)]


def assert_trees_equal(actual, expected):
    np.testing.assert_array_equal(actual[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(actual[:, 2], expected[:, 2], rtol=1e-9, atol=1e-14)


@parametrize_method
@parametrize_format
@pytest.mark.parametrize("shape", [(2, 2), (3, 5), (97, 7), (2500, 2), (1800, 21)])
def test_linkage_matches_scipy_without_ties(method, input_format, shape):
    X = make_blobs(*shape)
    assert_trees_equal(
        linkage(INPUT_FORMATS[input_format](X), method), hierarchy.linkage(X, method)
    )


@parametrize_method
@parametrize_format
@pytest.mark.parametrize("n_features", [2, 9])
@pytest.mark.parametrize(
    "offset_rows", [slice(None), slice(150), slice(1)], ids=["all", "half", "one"]
)
def test_linkage_matches_scipy_with_large_offset(method, input_format, n_features, offset_rows):
    X = make_blobs(300, n_features)
    X[offset_rows] += 1e8
    assert_trees_equal(
        linkage(INPUT_FORMATS[input_format](X), method), hierarchy.linkage(X, method)
    )


def make_sparse_offset_rows(offset_fraction):
    rng, X = np.random.default_rng(3), make_blobs(400, 8)
    X[:, 2:] *= rng.random((400, 6)) < 0.5
    X[:, 0] += 1.7e9 * (rng.random(400) < offset_fraction)
    X[:, 2] += 1e8 * (rng.random(400) < offset_fraction)
    return X


@parametrize_method
@pytest.mark.parametrize("offset_fraction", [0.1, 0.48, 0.5, 0.52, 0.7, 1])
def test_sparse_linkage_matches_scipy_with_offset_columns(method, offset_fraction):
    X = make_sparse_offset_rows(offset_fraction)
    assert_trees_equal(linkage(sparse.csr_array(X), method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize("input_format", ["rows", "sparse"])
@pytest.mark.parametrize("offset_fraction", [0.7, 1])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "sqeuclidean", "cityblock"])
def test_metrics_match_scipy_with_offset_columns(method, input_format, offset_fraction, metric):
    X = make_sparse_offset_rows(offset_fraction)
    actual = linkage(INPUT_FORMATS[input_format](X), method, metric)
    assert_trees_equal(actual, hierarchy.linkage(X, method, metric))


@parametrize_method
@pytest.mark.parametrize("value", [-2.0, -1e-16])
def test_negative_condensed_distance_raises(method, value):
    distances = pdist(make_blobs(6, 2))
    distances[6] = value
    assert not hierarchy.is_valid_linkage(hierarchy.linkage(distances, method))
    with pytest.raises(InputError, match=f"rows 1 and 3 is {value:g}. .* not be negative"):
        linkage(distances, method)


@pytest.mark.parametrize(("method", "n_samples"), [("average", 9), ("single", 2100)])
def test_negative_callable_distance_raises(method, n_samples):
    with pytest.raises(InputError, match="rows 0 and 1 is -1"):
        linkage(np.arange(n_samples)[:, None], method, lambda a, b: a[0] - b[0])


@parametrize_method
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_linkage_matches_scipy_outside_float32_range(method, scale):
    X = make_blobs(200, 6) * scale
    actual, expected = linkage(X, method), hierarchy.linkage(X, method)
    assert_trees_equal(actual / [1, 1, scale, 1], expected / [1, 1, scale, 1])


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
def test_linkage_resolves_distances_below_float32_precision(method):
    X = np.eye(80) + 1e-9 * make_blobs(80, 80)
    assert_trees_equal(linkage(X, method), hierarchy.linkage(X, method))


WIDE_ROW_TRANSFORMS = {
    "blobs": lambda X: X,
    "dominant column": lambda X: X * np.r_[1e5, np.ones(X.shape[1] - 1)],
    "norms over 40 decades": lambda X: X * np.logspace(-40, 0, len(X))[:, None],
    "half offset": lambda X: X + 1e8 * (np.arange(len(X)) % 2)[:, None],
    "constant sign per row": lambda X: np.sign(X[:, :1]) + 1e-4 * X,
}


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
@pytest.mark.parametrize("n_features", [49, 200])
@pytest.mark.parametrize("transform", WIDE_ROW_TRANSFORMS)
def test_int16_filter_is_exact_on_wide_rows(method, n_features, transform):
    X = WIDE_ROW_TRANSFORMS[transform](make_blobs(400, n_features))
    assert_trees_equal(linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize("input_format", ["rows", "sparse"])
@pytest.mark.parametrize(
    "metric",
    [
        *("sqeuclidean", "cosine", "correlation", "cityblock", "canberra", "cos"),
        *("seuclidean", "mahalanobis", "braycurtis", "jensenshannon", "minkowski"),
        lambda a, b: np.abs(a - b).sum() ** 0.5,
    ],
)
def test_metrics_match_scipy(method, input_format, metric):
    X = np.abs(make_blobs(90, 6))
    X[X < 0.4] = 0
    actual, expected = (
        linkage(INPUT_FORMATS[input_format](X), method, metric),
        hierarchy.linkage(X, method, metric),
    )
    np.testing.assert_allclose(
        hierarchy.cophenet(actual), hierarchy.cophenet(expected), rtol=1e-9, atol=1e-14
    )


@parametrize_method
@parametrize_format
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("force_rounds", [True, False])
def test_merges_are_minimal_with_ties(method, input_format, seed, force_rounds, monkeypatch):
    if force_rounds:
        monkeypatch.setattr(reciprocal_nn, "_ROUND_OVERHEAD_NS", -1e9)
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.integers(2, 5), (rng.integers(20, 45), [2, 4, 7][seed % 3])) / 10
    assert_merges_are_minimal(linkage(INPUT_FORMATS[input_format](X), method), X, method)


@pytest.mark.parametrize("method", METHODS[:4])
@pytest.mark.parametrize("metric", ["cosine", "chebyshev", "hamming", "jaccard", "russellrao"])
@pytest.mark.parametrize("input_format", ["rows", "sparse"])
def test_merges_are_minimal_with_ties_in_non_euclidean_metrics(method, metric, input_format):
    X = np.random.default_rng(1).integers(0, 2, (40, 5)).astype(float)
    X[X.sum(axis=1) == 0, 0] = 1
    assert_merges_are_minimal(
        linkage(INPUT_FORMATS[input_format](X), method, metric), X, method, metric
    )


@parametrize_method
@pytest.mark.parametrize(
    ("input_format", "n_features"), [("rows", 2), ("rows", 12), ("sparse", 12), ("condensed", 12)]
)
def test_tree_is_independent_of_n_jobs_with_ties(method, input_format, n_features):
    y = INPUT_FORMATS[input_format](
        np.random.default_rng(0).integers(0, 160 // n_features, (2600, n_features)).astype(float)
    )
    np.testing.assert_array_equal(linkage(y, method, n_jobs=1), linkage(y, method, n_jobs=3))


@parametrize_method
@pytest.mark.parametrize("n_features", [2, 8])
def test_linkage_matches_scipy_on_chained_samples(method, n_features):
    X = np.cumsum(1.01 ** np.arange(1500))[:, None] * np.linspace(1, 2, n_features)
    assert_trees_equal(linkage(X, method), hierarchy.linkage(X, method))


def test_prim_single_linkage_matches_scipy():
    X = make_blobs(2500, 3)
    assert_trees_equal(
        linkage(X, "single", "cityblock"), hierarchy.linkage(X, "single", "cityblock")
    )


@pytest.mark.parametrize(
    ("method", "metric"),
    [(method, "euclidean") for method in ("single", "ward", "centroid", "median")]
    + [("average", "cosine"), ("average", "sqeuclidean"), ("single", "cosine")],
)
@pytest.mark.parametrize("input_format", ["rows", "sparse"])
def test_linkage_allocates_no_distance_matrix_or_dense_copy(method, metric, input_format):
    rng, n_samples = np.random.default_rng(0), 4000
    y = make_blobs(n_samples, 10)
    if input_format == "sparse":
        y = sparse.csr_array(
            (y.ravel(), rng.zipf(1.3, y.size) % 10**7, np.arange(n_samples + 1) * 10)
        )
    linkage(y[:50], method, metric)
    tracemalloc.start()
    linkage(y, method, metric)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < n_samples**2


@parametrize_format
def test_linkage_preserves_input_and_returns_valid_scipy_tree(input_format):
    y = INPUT_FORMATS[input_format](make_blobs(60, 4))
    original = y.copy()
    for method in METHODS:
        tree = linkage(y, method)
        assert hierarchy.is_valid_linkage(tree, throw=True)
        assert len(hierarchy.dendrogram(tree, no_plot=True)["leaves"]) == 60
    assert len(set(hierarchy.fcluster(linkage(y, "ward"), 5, "maxclust"))) == 5
    assert abs(y - original).max() == 0


@parametrize_format
def test_optimal_ordering_matches_scipy(input_format):
    X = make_blobs(40, 3)
    actual = linkage(INPUT_FORMATS[input_format](X), "average", optimal_ordering=True)
    assert_trees_equal(actual, hierarchy.linkage(X, "average", optimal_ordering=True))


def test_linkage_accepts_lists_integers_and_strided_arrays():
    X = np.random.default_rng(0).integers(10**6, size=(50, 8))
    for y in X.tolist(), X.astype(np.float32), np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2]:
        assert_trees_equal(linkage(y, "ward"), hierarchy.linkage(X, "ward"))


def test_linkage_warns_on_square_distance_matrix():
    with pytest.warns(UserWarning, match="squareform"):
        linkage(squareform(pdist(make_blobs(5, 2))))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[0, 1], [2, np.nan]], {}, "Row 1, column 1 is NaN"),
        (sparse.csr_array([[0, 1], [np.inf, 0]]), {}, "Row 1, column 0 is infinity"),
        ([[0, 1], [2, 1e200]], {}, "Row 1, column 1 is 1e\\+200"),
        ([1, 2, np.nan], {"method": "average"}, "between rows 1 and 2 is NaN"),
        ([[1, 1], [1, 1], [0, 0]], {"metric": "cosine"}, "Row 2 is all zeros"),
        ([[1, 2], [0.1, 0.1]], {"metric": "correlation"}, "Row 1 is constant"),
        ([[1, 2], [2, 1], [3, 3]], {"metric": lambda a, b: np.nan}, "rows 0 and 1 is NaN"),
        ([1, 2, 3, 4], {}, "cannot have 4 entries"),
        ([], {}, "cannot have 0 entries"),
        ([[1, 2]], {}, "needs two rows"),
        ([[1, 2], [2, 4]], {"method": "ward", "metric": "cosine"}, "needs the Euclidean metric"),
        ([[1, 2], [2, 4]], {"method": "mean"}, "got 'mean'"),
    ],
)
def test_invalid_input_error_names_row_or_value(y, options, message):
    with pytest.raises(InputError, match=message):
        linkage(y, **options)


def test_linkage_raises_if_matrix_exceeds_available_memory(monkeypatch):
    monkeypatch.setattr(memory, "_get_available_bytes", lambda: 16e9)
    with pytest.raises(InputError, match=r"200,000 rows would need 320.0 GB.*ward"):
        linkage(make_blobs(200_000, 2), "complete")
