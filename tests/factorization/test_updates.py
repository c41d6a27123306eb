"""The solvers and the projection, against independent implementations."""

import numpy as np
import pytest
from ground_truth import make_ground_truth
from oracles import factorization as oracle
from scipy.optimize import nnls
from sklearn.decomposition import NMF

from tillwise import JointNMF

UNACCELERATED = {"init": "custom", "extrapolate": False, "tol": 0, "shrinkage": 0}


def make_problem(seed, n_components=3):
    """Return X, Y, V and initial A and B. V has one weighted and one binary grouping."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.gamma(0.6, 2, (40, 25))).astype(float)
    V = np.hstack([rng.dirichlet(np.ones(3), 40), np.eye(2)[rng.integers(2, size=40)]])
    Y = V.T @ X + rng.poisson(20, (5, 25))
    return X, Y, V, rng.random((40, n_components)) + 0.1, rng.random((25, n_components)) + 0.1


def append_empty_group(Y, V):
    """Add a group that has purchases but no members."""
    return np.vstack([Y, Y[0, ::-1]]), np.column_stack([V, np.zeros(len(V))])


def get_factors(model):
    """Return A, B, C and d."""
    return model.joint_embedding_, model.components_.T, model.group_components_, model.group_scale_


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-9), ("float32", 2e-3)])
@pytest.mark.parametrize(("w", "priors"), [(1, (0, 0)), (0.2, (0, 0)), (0.5, (2.0, 5.0))])
def test_kl_updates_match_oracle(precision, tolerance, w, priors):
    X, Y, V, A, B = make_problem(0)
    options = {**UNACCELERATED, "shrinkage": priors, "precision": precision}
    model = JointNMF(3, group_weight=w, max_iter=25, **options)
    model.fit(X, W=A, H=B.T, group_totals=Y, membership=V)
    expected_factors = oracle.run_kl_updates(X, Y, V, A, B, w, 25, *priors)
    for actual, expected in zip(get_factors(model), expected_factors, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-12)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-9), ("float32", 1e-4)])
@pytest.mark.parametrize("w", [1, 0.02])
@pytest.mark.parametrize("has_empty_group", [False, True])
@pytest.mark.parametrize("n_components", [3, 11])
def test_euclidean_updates_match_oracle(precision, tolerance, w, has_empty_group, n_components):
    X, Y, V, A, B = make_problem(0, n_components)
    if has_empty_group:
        Y, V = append_empty_group(Y, V)
    model = JointNMF(
        n_components, "euclidean", w, max_iter=25, precision=precision, **UNACCELERATED
    )
    model.fit(X, W=A, H=B.T, group_totals=Y, membership=V)
    expected_factors = oracle.run_euclidean_updates(X, Y, V, A, B, w, 25)
    for actual, expected in zip(get_factors(model), expected_factors, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * expected.max())


@pytest.mark.parametrize("n_components", [1, 8, 11, 40])
def test_kl_updates_match_oracle_at_every_simd_width(n_components):
    X, Y, V, A, B = make_problem(1, n_components)
    model = JointNMF(n_components, group_weight=1, max_iter=8, **UNACCELERATED)
    model.fit(X, W=A, H=B.T, group_totals=Y, membership=V)
    expected = oracle.run_kl_updates(X, Y, V, A, B, 1, 8)[1]
    np.testing.assert_allclose(model.components_.T, expected, rtol=1e-3, atol=1e-12)


@pytest.mark.parametrize(
    ("loss", "sklearn_options"), [("kl", {"beta_loss": 1, "solver": "mu"}), ("euclidean", {})]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fit_without_totals_matches_sklearn_nmf(loss, sklearn_options):
    X, _, _, A, B = make_problem(2)
    reference = NMF(3, init="custom", max_iter=15, tol=0, **sklearn_options)
    expected = reference.fit_transform(X, W=A.copy(), H=B.T.copy()) @ reference.components_
    model = JointNMF(3, loss, max_iter=15, precision="float64", **UNACCELERATED).fit(X, W=A, H=B.T)
    np.testing.assert_allclose(model.joint_embedding_ @ model.components_, expected, atol=1e-7)


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
@pytest.mark.parametrize("seed", range(4))
def test_unaccelerated_updates_never_increase_objective(loss, seed):
    X, Y, V, A, B = make_problem(seed)
    Y, V = append_empty_group(Y, V)
    w, objectives = [1, 0.1, 3, 0.01][seed], []
    for n_iter in range(1, 25):
        model = JointNMF(3, loss, w, max_iter=n_iter, precision="float64", **UNACCELERATED)
        model.fit(X, W=A, H=B.T, group_totals=Y, membership=V)
        factors = model.joint_embedding_, model.components_.T, model.group_components_
        objectives.append(oracle.compute_objective(X, Y, *factors, w, loss))
    assert np.isfinite(objectives).all()
    assert (np.diff(objectives) <= 1e-12 * objectives[0]).all()
    assert objectives[-1] < 0.99 * objectives[0]


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
def test_joint_factors_satisfy_group_constraint(loss):
    X, Y, V, _, _ = make_problem(3)
    model = JointNMF(3, loss, random_state=0).fit(X, group_totals=Y, membership=V)
    expected = model.group_scale_[:, None] * (V.T @ model.joint_embedding_)
    np.testing.assert_allclose(model.group_components_, expected, rtol=1e-4, atol=1e-6)


def test_extrapolation_lowers_loss_at_equal_iteration_count():
    X = make_ground_truth(0, n_components=6).X

    def compute_loss(extrapolate):
        options = {"shrinkage": 0, "init": "random", "max_iter": 20, "random_state": 0}
        model = JointNMF(6, extrapolate=extrapolate, **options).fit(X)
        return oracle.compute_divergence(X, model.joint_embedding_ @ model.components_, "kl")

    assert compute_loss(True) < compute_loss(False)


def test_largest_change_criterion_stops_at_first_change_below_tol():
    X, Y, V, _, _ = make_problem(4)
    published_options = {"group_weight": 1, "shrinkage": 0, "init": "random", "extrapolate": False}

    def fit_flattened(**stop_options):
        model = JointNMF(
            3, random_state=0, stop="largest_change", **published_options, **stop_options
        )
        model.fit(X, group_totals=Y, membership=V)
        return model.n_iter_, np.concatenate(get_factors(model), axis=None)

    n_iter, last = fit_flattened(tol=0.01, max_iter=20_000)
    second_last, third_last = (
        fit_flattened(tol=0, max_iter=n_iter - offset)[1] for offset in (1, 2)
    )
    assert np.abs(last - second_last).max() < 0.0105
    assert np.abs(second_last - third_last).max() > 0.0095


def test_projection_finds_optimum_of_each_row():
    X = make_ground_truth(5, n_customers=60).X
    kl_model = JointNMF(4, shrinkage=0, random_state=0)
    shares = kl_model.fit_transform(X) / X.sum(1, keepdims=True)
    np.testing.assert_allclose(
        shares, oracle.compute_map_shares(X, kl_model.components_.T, 0), atol=2e-3
    )

    euclidean_model = JointNMF(4, "euclidean", random_state=0)
    actual = euclidean_model.fit_transform(X)
    np.testing.assert_allclose(
        actual, [nnls(euclidean_model.components_.T, row)[0] for row in X], atol=1e-2
    )
