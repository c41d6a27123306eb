"""Recovery of known factors from synthetic counts."""

import numpy as np
import pytest
from ground_truth import compute_component_error, make_ground_truth
from sklearn.metrics import adjusted_rand_score

from tillwise import JointNMF


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
@pytest.mark.parametrize("seed", range(3))
def test_fit_recovers_true_components_and_group_scales(loss, seed):
    truth = make_ground_truth(seed)
    model = JointNMF(4, loss, random_state=seed)
    A = model.fit_transform(truth.X, group_totals=truth.Y, membership=truth.V)
    assert adjusted_rand_score(truth.A.argmax(1), A.argmax(1)) > 0.98
    assert compute_component_error(truth.B, model.components_) < 0.12
    np.testing.assert_allclose(model.group_scale_, truth.d, rtol=0.06)


def test_group_totals_reduce_component_error():
    """Only 5% of the purchases have a customer id."""
    truth = make_ground_truth(
        1, n_products=400, purchases_per_customer=12, n_groups=8, scale_range=(20, 20)
    )
    baseline = JointNMF(4, random_state=0).fit(truth.X)
    joint = JointNMF(4, random_state=0).fit(truth.X, group_totals=truth.Y, membership=truth.V)
    assert joint.group_weight_ > 0
    assert joint.tuning_.score > joint.tuning_.score_without_totals
    assert compute_component_error(truth.B, joint.components_) < 0.7 * compute_component_error(
        truth.B, baseline.components_
    )


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
def test_group_without_members_is_unconstrained(loss):
    truth = make_ground_truth(2)
    Y = np.vstack([truth.Y, np.rint(2000 * truth.B[:, 0])])
    V = np.column_stack([truth.V, np.zeros(len(truth.V))])
    model = JointNMF(4, loss, random_state=0).fit(truth.X, group_totals=Y, membership=V)
    row = model.group_components_[-1]
    assert row.sum() == pytest.approx(2000, rel=0.1)
    assert row[(model.components_ @ truth.B[:, 0]).argmax()] > 0.9 * row.sum()
    assert model.group_scale_[-1] == 0


def test_shrinkage_improves_holdout_likelihood_on_sparse_data():
    truth = make_ground_truth(3, n_products=1500, purchases_per_customer=12)
    test_counts = np.random.default_rng(9).poisson(truth.A @ truth.B.T)

    def compute_score(shrinkage):
        model = JointNMF(4, shrinkage=shrinkage, random_state=0)
        expected = model.fit_transform(truth.X) @ model.components_ + 1e-9
        return (
            np.sum(test_counts * np.log(expected / expected.sum(1, keepdims=True)))
            / test_counts.sum()
        )

    assert compute_score("auto") > compute_score(0) + 0.3


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
@pytest.mark.parametrize("scale", [1e-20, 0.37, 1e20])
def test_real_valued_fit_is_scale_invariant(loss, scale):
    X = make_ground_truth(4).X * np.pi
    expected = JointNMF(4, loss, random_state=0).fit_transform(X)
    actual = JointNMF(4, loss, random_state=0).fit_transform(X * scale)
    np.testing.assert_allclose(actual / scale, expected, atol=0.05)


@pytest.mark.parametrize("loss", ["kl", "euclidean"])
def test_fit_is_finite_on_values_of_many_magnitudes(loss):
    X = np.random.default_rng(0).gamma(0.01, 1, (100, 30))
    assert np.isfinite(JointNMF(3, loss, random_state=0).fit_transform(X)).all()
