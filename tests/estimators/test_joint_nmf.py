"""The scikit-learn interface and input validation of JointNMF."""

import pickle

import numpy as np
import pytest
from ground_truth import compute_component_error, make_ground_truth
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from tillwise import JointNMF


@parametrize_with_checks([JointNMF(), JointNMF(loss="euclidean")])
def test_passes_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
def test_transform_of_row_is_independent_of_batch(loss):
    truth = make_ground_truth(0)
    model = JointNMF(4, loss, random_state=0)
    embedding = model.fit_transform(truth.X, group_totals=truth.Y, membership=truth.V)
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.transform(truth.X), embedding)
    np.testing.assert_array_equal(model.transform(truth.X[7:8]), embedding[7:8])
    assert not model.transform(np.zeros((1, truth.X.shape[1]))).any()


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
def test_result_is_identical_for_any_n_jobs(loss):
    X = sparse.csr_array(
        make_ground_truth(1, n_customers=6000, n_products=300, purchases_per_customer=80).X
    )
    serial, parallel = (
        JointNMF(5, loss, random_state=0, n_jobs=n_jobs).fit_transform(X) for n_jobs in (1, 3)
    )
    np.testing.assert_array_equal(serial, parallel)


def test_large_matrix_is_tuned_on_sample_and_fitted_in_full(monkeypatch):
    monkeypatch.setattr("tillwise.factorization.fit._MAX_TUNING_ENTRIES", 1000)
    monkeypatch.setattr("tillwise.factorization.fit._MIN_TUNING_CUSTOMERS", 300)
    truth, model = make_ground_truth(2, n_customers=3000), JointNMF(4, random_state=0)
    embedding = model.fit_transform(truth.X, group_totals=truth.Y, membership=truth.V)
    assert model.tuning_.held_out_purchases == pytest.approx(truth.X.sum() / 10 / 5, rel=0.1)
    assert embedding.shape == (3000, 4)
    assert compute_component_error(truth.B, model.components_) < 0.03


def test_sparse_input_is_not_modified_or_densified():
    rng, size = np.random.default_rng(0), 200_000
    X = sparse.csr_array((np.ones(5000), rng.integers(size, size=(2, 5000))), (size, size))
    X.data[0] = 0
    original = X.copy()
    A = JointNMF(2, max_iter=3, shrinkage=1).fit_transform(X)
    np.testing.assert_allclose(A.sum(1), X.sum(axis=1))
    np.testing.assert_array_equal(X.data, original.data)


@pytest.mark.parametrize(("value", "message"), [(-1, "Negative"), (np.nan, "NaN"), (np.inf, "Inf")])
@pytest.mark.parametrize("parameter", ["X", "group_totals", "membership"])
def test_invalid_entry_error_reports_row_and_column(value, message, parameter):
    truth = make_ground_truth(0, n_customers=20)
    inputs = {"X": truth.X, "group_totals": truth.Y, "membership": truth.V}
    inputs[parameter][2, 1] = value
    with pytest.raises(ValueError, match=f"{message}.*{parameter}.*row 2, column 1"):
        JointNMF(2).fit(**inputs)


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({"n_components": 7}, {}, "too many"),
        ({}, {"group_totals": np.ones((2, 6))}, "need membership"),
        ({}, {"group_totals": np.ones((1, 5))}, "5 products"),
        ({}, {"membership": np.ones((8, 2))}, "needs group_totals"),
        ({}, {"group_totals": np.ones((2, 6)), "membership": np.ones((7, 2))}, "8 customers"),
        ({"init": "custom"}, {}, "W and H"),
        ({"loss": "euclidean", "shrinkage": 1}, {}, "needs `loss='kl'`"),
        ({"shrinkage": (1, -1)}, {}, "at least 0"),
    ],
)
def test_inconsistent_inputs_raise_value_error(options, inputs, message):
    with pytest.raises(ValueError, match=message):
        JointNMF(**options).fit(np.ones((8, 6)), **inputs)
