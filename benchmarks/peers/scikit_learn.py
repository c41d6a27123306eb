"""scikit-learn's NMF. As a script: read a till file with pandas and fit it, and nothing more."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.decomposition._nmf import _beta_divergence, _initialize_nmf
from sklearn.exceptions import ConvergenceWarning

_SOLVERS = {"kl": {"beta_loss": 1, "solver": "mu"}, "euclidean": {"beta_loss": 2, "solver": "cd"}}


def initialize_factors(X, n_components):
    return _initialize_nmf(X, n_components, "nndsvda", random_state=0)


def fit(X, loss, W, H):
    """With its default stopping rule."""
    model = NMF(len(H), init="custom", **_SOLVERS[loss])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit_transform(X, W=W.copy(), H=H.copy()), model.components_


def compute_loss(X, W, H, loss):
    return _beta_divergence(X, W, H, _SOLVERS[loss]["beta_loss"])


if __name__ == "__main__":
    path, customer, product, quantity = sys.argv[1:]
    lines = (
        pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path, low_memory=False)
    )
    lines = lines[(lines[quantity] > 0) & lines[customer].notna()]
    indices = pd.factorize(lines[customer])[0], pd.factorize(lines[product])[0]
    X = sparse.csr_array((np.ones(len(lines)), indices))
    fit(X, "kl", *initialize_factors(X, 8))
