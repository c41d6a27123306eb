"""Reference implementation of joint NMF on dense matrices."""

import numpy as np
from scipy.special import kl_div


def compute_divergence(observed, estimate, loss):
    return (kl_div(observed, estimate) if loss == "kl" else (observed - estimate) ** 2).sum()


def compute_objective(X, Y, A, B, C, w, loss="kl"):
    return compute_divergence(X, A @ B.T, loss) + w * compute_divergence(Y, C @ B.T, loss)


def run_kl_updates(X, Y, V, A, B, w, n_iter, product_prior=0.0, customer_prior=0.0):
    """Run multiplicative updates. Return A, B, C and d, with columns of B that sum to 1."""
    A, B = A * B.sum(0), B / B.sum(0)
    d = Y.sum(1) / (V.T @ X).sum(1)
    popularity = X.sum(0) + w * Y.sum(0) + 0.5
    popularity /= popularity.sum()
    pseudo_count = product_prior * len(B) / B.shape[1]
    for _ in range(n_iter):
        C = np.diag(d) @ V.T @ A
        P, Q = X / (A @ B.T), Y / (C @ B.T)
        counts = A * (P @ B + w * V @ np.diag(d) @ Q @ B)
        mixture = A.sum(0) * B.sum(0) / (A @ B.T).sum()
        row_totals = counts.sum(1, keepdims=True)
        counts = (counts + customer_prior * mixture) * row_totals / (row_totals + customer_prior)
        A = counts / np.outer(1 + w * V @ d, B.sum(0))

        C = np.diag(d) @ V.T @ A
        P, Q = X / (A @ B.T), Y / (C @ B.T)
        counts = B * (P.T @ A + w * Q.T @ C) + pseudo_count * popularity[:, None]
        B = counts / (A.sum(0) + w * C.sum(0) + pseudo_count)
        d = Y.sum(1) / (V.T @ A @ B.T).sum(1)
    A, B = A * B.sum(0), B / B.sum(0)
    return A, B, np.diag(d) @ V.T @ A, d


def run_hals_epoch(target, W, H):
    """Minimize ‖target − WHᵀ‖² exactly over each non-negative column of W in turn."""
    W = W.copy()
    for k in range(W.shape[1]):
        # The objective does not depend on a column whose counterpart in H is zero.
        if H[:, k].any():
            residual = target - np.delete(W, k, axis=1) @ np.delete(H, k, axis=1).T
            W[:, k] = np.maximum(residual @ H[:, k] / (H[:, k] @ H[:, k]), 0)
    return W


def run_euclidean_updates(X, Y, V, A, B, w, n_iter):
    """Run block coordinate descent. Return A, B, C and d, with columns of B that sum to 1.

    Each block is reduced to a standard NMF subproblem on explicit residuals, so this shares no
    Gram matrix or incremental gradient with the solver.
    """
    A, B = A * B.sum(0), B / B.sum(0)
    has_members = (V.T @ X).any(axis=1)
    Y_unconstrained, Y_constrained, V = Y[~has_members], Y[has_members], V[:, has_members]
    d = Y_constrained.sum(1) / (V.T @ X).sum(1)
    C = np.outer(Y.sum(1), A.sum(0) / A.sum())
    for _ in range(n_iter):
        # With M = D Vᵀ, the Hessian across customers is I + w·MᵀM. Its row sums give a diagonal
        # majorizer, whose minimizer fits a gradient step in the space of X.
        M = np.diag(d) @ V.T
        curvature = (np.eye(len(X)) + w * M.T @ M).sum(1, keepdims=True)
        residual = X - A @ B.T + w * M.T @ (Y_constrained - M @ A @ B.T)
        A = run_hals_epoch(A @ B.T + residual / curvature, A, B)
        C[has_members] = M @ A
        C[~has_members] = run_hals_epoch(Y_unconstrained, C[~has_members], B)

        B = run_hals_epoch(np.vstack([X, w**0.5 * Y]).T, B, np.vstack([A, w**0.5 * C]))
        estimates = V.T @ A @ B.T
        d = (Y_constrained * estimates).sum(1) / (estimates**2).sum(1)
    C[has_members] = np.diag(d) @ V.T @ A
    group_scales = np.zeros(len(Y))
    group_scales[has_members] = d
    return A * B.sum(0), B / B.sum(0), C * B.sum(0), group_scales


def compute_map_shares(X, B, prior, n_iter=20_000):
    """Return each row's maximum a posteriori mixture, by expectation–maximization."""
    shares = np.full((len(X), B.shape[1]), 1 / B.shape[1])
    for _ in range(n_iter):
        counts = shares * ((X / (shares @ B.T)) @ B) + prior
        shares = counts / counts.sum(1, keepdims=True)
    return shares
