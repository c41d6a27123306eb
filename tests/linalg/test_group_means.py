import numpy as np
import pytest
from scipy import sparse

from tillwise.linalg.group_means import compute_group_means


@pytest.mark.parametrize("is_sparse", [False, True])
def test_group_means_match_weighted_averages(is_sparse):
    rng = np.random.default_rng(0)
    rows, labels, weights = rng.random((30, 4)), np.arange(30) % 3, rng.integers(1, 9, 30)
    means = compute_group_means(sparse.csr_array(rows) if is_sparse else rows, labels, weights)
    expected = [np.average(rows[label::3], axis=0, weights=weights[label::3]) for label in range(3)]
    assert sparse.issparse(means) == is_sparse
    np.testing.assert_allclose(means.toarray() if is_sparse else means, expected)
