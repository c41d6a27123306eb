"""Time to reach the loss at which scikit-learn's NMF stops, from the same start."""

from functools import partial

from benchmarks.peers import scikit_learn
from benchmarks.problems import build_count_matrix, load_purchases
from benchmarks.timing import format_ratio, format_seconds, measure_best_time
from tillwise import JointNMF

PEERS = ["scikit-learn"]


def run(data_directory):
    for name, lines in load_purchases(data_directory):
        X = build_count_matrix(lines)
        for loss in ("kl", "euclidean"):
            for n_components in (8, 16):
                yield {
                    "data": name,
                    "loss": loss,
                    "segments": n_components,
                    **compare_fit_times(X, loss, n_components),
                }


def compare_fit_times(X, loss, n_components):
    W, H = scikit_learn.initialize_factors(X, n_components)
    peer_time, factors = measure_best_time(partial(scikit_learn.fit, X, loss, W, H))
    target = scikit_learn.compute_loss(X, *factors, loss)

    def fit(n_iter):
        model = JointNMF(n_components, loss, shrinkage=0, init="custom", max_iter=n_iter, tol=0)
        return model.fit_transform(X, W=W, H=H), model.components_

    for n_iter in [*range(5, 100, 5), *range(100, 401, 20)]:
        loss_ratio = scikit_learn.compute_loss(X, *fit(n_iter), loss) / target
        # Single precision cannot resolve a smaller difference.
        if loss_ratio <= 1 + 1e-6:
            break
    tillwise_time, _ = measure_best_time(partial(fit, n_iter), 5)
    return {
        "scikit-learn": format_seconds(peer_time),
        "tillwise": format_seconds(tillwise_time),
        "iterations": n_iter,
        "our loss ÷ theirs": f"{loss_ratio:.5f}",
        "speed": format_ratio(peer_time / tillwise_time),
    }
