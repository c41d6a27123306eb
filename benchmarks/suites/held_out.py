"""How well default segments predict unseen baskets, when half the baskets have lost their id."""

import numpy as np
import polars as pl

import tillwise
from benchmarks.peers import scikit_learn
from benchmarks.problems import build_count_matrix, load_purchases

PEERS = ["scikit-learn"]
SEGMENTS = 8
# Plain NMF gives some purchases a probability of zero, which would score minus infinity.
FLOOR = 1e-9


def run(data_directory):
    for name, lines in load_purchases(data_directory):
        baskets = lines["basket"].rank("dense").to_numpy()
        draw = np.random.default_rng(0).random(baskets.max() + 1)[baskets]
        train = lines.with_columns(lines["customer"].set(pl.Series(draw < 0.6), None))
        train = train.filter(draw >= 0.2)
        identified = train.drop_nulls("customer")
        test = lines.filter(draw < 0.2).join(identified, on="customer", how="semi")
        test = test.join(train, on="product", how="semi")

        popularity = train["product"].value_counts(normalize=True, name="chance")
        baseline_probabilities = test.join(popularity, on="product", maintain_order="left")[
            "chance"
        ].to_numpy()
        tillwise_probabilities, nmf_probabilities = (
            predict_tillwise(train, test),
            predict_plain_nmf(identified, test),
        )
        models = {
            "popularity": baseline_probabilities,
            "plain NMF": nmf_probabilities,
            "plain NMF + 1% popularity": 0.99 * nmf_probabilities + 0.01 * baseline_probabilities,
            "tillwise": tillwise_probabilities,
        }
        scores = {model: np.log(np.maximum(p, FLOOR)).mean() for model, p in models.items()}
        yield {"data": name, **{model: f"{score:.3f}" for model, score in scores.items()}}


def predict_tillwise(train, test):
    result = tillwise.segment(train, group="group", k=SEGMENTS)
    shares = result.customers.select("^share_\\d+$").to_numpy()
    weights = result.products.sort("product", "segment")["weight"].to_numpy().reshape(-1, SEGMENTS)
    return compute_probabilities(
        test, result.customers["customer"], train["product"], shares, weights
    )


def predict_plain_nmf(identified, test):
    X = build_count_matrix(identified)
    W, H = scikit_learn.fit(X, "kl", *scikit_learn.initialize_factors(X, SEGMENTS))
    shares = W / (W @ H.sum(axis=1))[:, None]
    return compute_probabilities(test, identified["customer"], identified["product"], shares, H.T)


def compute_probabilities(test, customers, products, shares, weights):
    def get_indices(column, ids):
        ids = ids.unique().sort()
        return test[column].replace_strict(ids, np.arange(len(ids)), default=-1).to_numpy()

    rows, columns = get_indices("customer", customers), get_indices("product", products)
    return np.where(columns < 0, 0, (shares[rows] * weights[columns]).sum(axis=1))
