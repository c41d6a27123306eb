import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from tillwise import InputError, OutcomeClustering
from tillwise.datasets.campaign import RULE_SETS, make_campaign


@pytest.fixture(scope="module")
def fitted():
    table = make_campaign(1500).table
    X = table.drop("bought")
    return OutcomeClustering(4, random_state=0, splits=["age>=40"]).fit(X, table["bought"]), X


@parametrize_with_checks([OutcomeClustering(n_subsets=10)])
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", RULE_SETS)
@pytest.mark.parametrize("copy_count", [0, 8])
def test_defaults_recover_ground_truth_clusters(shape, copy_count):
    scores = []
    for seed in (11, 12, 13):
        table, true_labels = make_campaign(shape=shape, copies=copy_count, seed=seed)
        labels = OutcomeClustering(random_state=0).fit_predict(
            table.drop("bought"), table["bought"]
        )
        scores.append(adjusted_rand_score(true_labels[true_labels > 0], labels[true_labels > 0]))
    assert np.mean(scores) >= 0.9


def test_predict_matches_fit_and_accepts_unseen_categories(fitted):
    model, X = fitted
    model = pickle.loads(pickle.dumps(model))
    labels = model.predict(X)
    assert (labels == model.labels_).mean() > 0.98
    assert model.predict(X[5:6]) == labels[5]
    X_unseen = X.with_columns(flag_1=pl.lit("new"), score_1=None)
    assert (model.predict(X_unseen) == labels).mean() > 0.95


def test_most_similar_matches_full_matrix(fitted):
    model, _ = fitted
    expected = model.similarity()[[3, 8]].mean(axis=0)
    rows, similarities = model.most_similar([3, 8], n=20)
    np.testing.assert_allclose(similarities, expected[rows])
    np.testing.assert_allclose(similarities, np.sort(np.delete(expected, [3, 8]))[::-1][:20])


def test_relevance_ranks_informative_features_first(fitted):
    ranked = list(fitted[0].relevance_["attribute"])
    assert set(ranked[:6]) == {"age", "age>=40", "income", "distance", "children", "channel"}


@pytest.mark.parametrize("dtype", [float, str])
def test_missingness_is_learned_and_reported_separately(dtype):
    rng = np.random.default_rng(0)
    is_missing = rng.random(600) < 0.3
    values = rng.choice(["1.5", "2", "7"] if dtype is float else list("abc"), 600)
    X = pl.DataFrame(
        {"a": pl.Series(values).cast(dtype).set(pl.Series(is_missing), None), "b": rng.random(600)}
    )
    model = OutcomeClustering(2, random_state=0).fit(X, is_missing)
    assert adjusted_rand_score(is_missing, model.labels_) == 1
    assert model.relevance_.row(0)[0] == "a (missing)"
    assert model.relevance_.filter(attribute="a")["cramers_v"].item() == 0


def test_sampled_fit_is_accurate_and_independent_of_thread_count():
    table, true_labels = make_campaign(6000)
    X = table.drop("bought").to_pandas()
    y = table["bought"].to_pandas().mask(lambda y: y.index % 5 == 0)
    serial, parallel = (
        OutcomeClustering(4, max_rows=500, random_state=0, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 3)
    )
    np.testing.assert_array_equal(serial.labels_, parallel.labels_)
    assert len(serial.linkage_matrix_) == 499
    assert adjusted_rand_score(true_labels, serial.labels_) > 0.9


@pytest.mark.parametrize(
    ("y", "pattern"),
    [
        ([1] * 30, "only one class"),
        ([None] * 30, "no value"),
        (np.linspace(0, 1, 30), "continuous"),
    ],
)
def test_fit_rejects_invalid_target(y, pattern):
    with pytest.raises(ValueError, match=pattern):
        OutcomeClustering().fit(np.arange(60.0).reshape(30, 2), y)


def test_missing_target_and_boolean_representations_are_equivalent():
    table = make_campaign(500).table
    X = table.select("age", "distance", children=pl.col("children") == "yes")
    y = table["bought"].scatter(range(0, 500, 7), None)
    targets = y, y.to_list(), y.to_pandas(), y.to_pandas().astype("string"), y.to_pandas().tolist()
    models = [OutcomeClustering(3, random_state=0).fit(X, target) for target in targets]
    assert all(list(model.labels_) == list(models[0].labels_) for model in models)
    assert list(models[0].predict(X.cast({"children": int}))) == list(models[0].predict(X))


@pytest.mark.parametrize(
    ("labels", "expected_classes"),
    [
        (["yes", "yes", "YES", "no", "N/A"], ["no", "yes"]),
        (["None", "gold", None], ["None", "gold"]),
        ([10, 2, -1], [-1, 2, 10]),
        ([1.0, 0.0, np.nan], [0.0, 1.0]),
        ([True, False], [False, True]),
    ],
)
def test_classes_merge_spellings_and_keep_dtype(labels, expected_classes):
    y = labels * 20
    model = OutcomeClustering(2, random_state=0).fit(np.arange(len(y))[:, None] % len(labels), y)
    np.testing.assert_array_equal(model.classes_, np.array(expected_classes), strict=True)


def test_predict_uses_fitted_date_order():
    table = pl.DataFrame(
        {"joined": [f"{day}/{month}/2026" for month in (1, 12) for day in range(1, 29)] * 4}
    )
    is_december = table["joined"].str.ends_with("12/2026")
    model = OutcomeClustering(2, random_state=0).fit(table, is_december)
    assert model.predict(table[28:29])[0] == model.labels_[28] != model.labels_[0]


@pytest.mark.parametrize("convert", [list, np.array, pl.Series])
def test_class_named_none_is_kept(convert):
    X = np.random.default_rng(0).random((200, 2))
    y = convert(np.where(X[:, 0] > 0.5, "Gold", "None").tolist())
    assert OutcomeClustering(2, random_state=0).fit(X, y).classes_.tolist() == ["Gold", "None"]


def test_integer_positive_matches_float_labels_with_nan():
    X = np.random.default_rng(0).random((200, 2))
    y = np.where(np.arange(200) % 10, X[:, 0] > 0.5, np.nan)
    labels = OutcomeClustering(2, positive=1, random_state=0).fit_predict(X, y)
    assert adjusted_rand_score(X[:, 0] > 0.5, labels) > 0.9


def test_regressor_is_rejected_as_classifier():
    X = np.random.default_rng(0).random((200, 2))
    with pytest.raises(InputError, match="got the regressor Ridge"):
        OutcomeClustering(classifier=Ridge()).fit(X, X[:, 0] > 0.5)
