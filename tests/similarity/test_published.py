import numpy as np
import pytest
from oracles.similarity import compute_cluster_distances, compute_published_similarity
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.stats import chi2_contingency
from scipy.stats.contingency import association as compute_cramers_v
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from tillwise import OutcomeClustering
from tillwise.profiling.association import compute_association
from tillwise.similarity.forest import estimate_errors
from tillwise.similarity.splitter import compute_weighted_entropy


def make_data(seed, n_classes=2):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=90), rng.integers(4, size=90), rng.integers(6, size=90)])
    y = ((X[:, 0] > 0) + (X[:, 1] == 2) + (rng.random(90) < 0.15).astype(int)) % n_classes
    return X, y.astype(int)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [(2, {}), (3, {}), (2, {"sampling": "in_order"}), (2, {"focus": "only", "positive": 1})],
)
def test_published_similarity_matches_oracle(seed, n_classes, options):
    X, y = make_data(seed, n_classes)
    base_options = {
        "n_subsets": 12,
        "subset_size": 25,
        "categorical_features": [1],
        "random_state": seed,
    }
    model = OutcomeClustering.published(3, **base_options, **options).fit(X, y)
    expected = compute_published_similarity(X, y, model.subsets_, {1}, options.get("positive"))
    assert expected.max() > 1
    np.testing.assert_array_equal(model.similarity(), expected)


def test_in_order_subsets_wrap_around_and_can_be_passed_explicitly():
    X, y = make_data(0)
    model = OutcomeClustering.published(2, sampling="in_order", subset_size=40, n_subsets=3).fit(
        X, y
    )
    assert list(model.subsets_[2]) == [*range(80, 90), *range(30)]
    refitted = OutcomeClustering.published(2, sampling=model.subsets_).fit(X, y)
    np.testing.assert_array_equal(refitted.similarity(), model.similarity())


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
def test_linkage_merges_nearest_clusters_by_published_distance(method):
    model = OutcomeClustering.published(4, linkage=method, subset_size=0.3, random_state=0)
    model.fit(*make_data(1))
    distances = 100 - squareform(model.similarity())
    distances = np.sqrt(2 * distances) if method == "ward" else distances
    assert model.n_clusters_ == 4
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    assert len(model.linkage_matrix_) == 89

    # Integer counts have ties, which SciPy may break differently, so check each merge instead.
    clusters = {row: [row] for row in range(90)}
    for step, (left, right, height, size) in enumerate(model.linkage_matrix_):
        ids = list(clusters)
        expected = compute_cluster_distances(squareform(distances), [*clusters.values()], method)
        assert height == pytest.approx(expected[ids.index(left), ids.index(right)])
        assert height == pytest.approx(expected.min())
        clusters[90 + step] = clusters.pop(left) + clusters.pop(right)
        assert size == len(clusters[90 + step])
    if method == "single":
        # Its cophenetic distances do not depend on how ties are broken.
        expected = hierarchy.cophenet(hierarchy.linkage(distances, method))
        np.testing.assert_allclose(hierarchy.cophenet(model.linkage_matrix_), expected)


@pytest.mark.parametrize("classifier", [None, SVC(), DecisionTreeClassifier(max_depth=2)])
@pytest.mark.parametrize("method", ["average", "kmeans"])
def test_any_classifier_recovers_separable_classes(classifier, method):
    X = np.random.default_rng(0).normal(size=(80, 2))
    y = X[:, 0] > 0
    X[:, 0] += 6 * y
    options = {"classifier": classifier, "linkage": method, "subset_size": 0.5, "n_subsets": 40}
    labels = OutcomeClustering.published(2, random_state=0, **options).fit_predict(X, y)
    assert len(set(zip(labels, y, strict=True))) == 2 == len(set(labels))


def test_class_weight_and_subset_attributes_change_predictions():
    X, y = make_data(0)
    base_options = {"sampling": [np.arange(90)], "focus": "only", "positive": 1, "confidence": 0.01}

    def predict_positive(**options):
        return (
            OutcomeClustering.published(1, **base_options, **options)
            .fit(X, y)
            .similarity()
            .any(axis=1)
        )

    assert predict_positive(class_weight={1: 50}).sum() > predict_positive().sum()
    is_positive = predict_positive(subset_attributes=["x2"], class_weight={1: 1.2})
    assert all(len(set(is_positive[X[:, 2] == level])) == 1 for level in range(6))


def test_entropy_matches_published_example():
    def compute_bits(*nodes):
        nats = sum(compute_weighted_entropy.py_func(np.array(node, float)) for node in nodes)
        return nats / 14 / np.log(2)

    assert compute_bits([5, 9]) == pytest.approx(0.940, abs=5e-4)
    assert compute_bits([5, 2], [0, 7]) == pytest.approx(0.432, abs=5e-4)


def test_pure_leaf_error_estimate_matches_closed_form():
    errors = estimate_errors(np.array([[6.0, 0]]), 0.25)
    assert errors[0] == pytest.approx(6 * (1 - 0.25 ** (1 / 6)))


def test_chi_squared_matches_published_example():
    # Every expected count is 15, so χ² = 4 × 2² / 15, which rounds to the published 1.07.
    association = compute_association("", np.array([[17, 13], [13, 17]]))
    assert association.chi2 == pytest.approx(16 / 15)
    assert association.dof == 1
    assert association.p_value == pytest.approx(0.30, abs=5e-3)


@pytest.mark.parametrize("shape", [(2, 2), (2, 6), (7, 4)])
def test_chi_squared_matches_scipy(shape):
    counts = np.random.default_rng(0).integers(1, 40, shape)
    actual, expected = compute_association("", counts), chi2_contingency(counts, correction=False)
    assert (actual.chi2, actual.p_value, actual.dof) == pytest.approx(
        (expected.statistic, expected.pvalue, expected.dof)
    )
    assert actual.cramers_v == pytest.approx(compute_cramers_v(counts))


def test_corrected_cramers_v_is_small_on_high_cardinality_noise():
    noise = compute_association("", np.random.default_rng(0).poisson(1.5, (300, 6)))
    assert noise.cramers_v > 0.3
    assert noise.cramers_v_corrected < 0.1
