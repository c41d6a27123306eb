"""Placing 100,000 customers in known segments, beside scikit-learn's KL transform."""

import warnings
from functools import partial

import numpy as np
import polars as pl
from sklearn.decomposition import NMF

import tillwise
from benchmarks.peers.scikit_learn import compute_loss
from benchmarks.problems import build_count_matrix
from benchmarks.timing import format_ratio, format_seconds, measure_best_time
from tillwise.datasets.transactions import make_transactions

PEERS = ["scikit-learn"]


def run(data_directory):
    lines = make_transactions(100_000, 8, products_per_segment=600, anonymous_share=0).lines
    purchases = lines.filter(pl.col("quantity") > 0).unique(["date", "store", "receipt", "sku"])
    X = build_count_matrix(purchases.select(customer="customer_id", product="sku"))
    estimator = tillwise.JointNMF(8, shrinkage=0, random_state=0).fit(X)
    peer = NMF(8, beta_loss=1, solver="mu", max_iter=1, init="random")
    with warnings.catch_warnings(action="ignore"):
        peer.fit(X[:100]).set_params(max_iter=200).components_ = estimator.components_
        peer_time, peer_factors = measure_best_time(partial(peer.transform, X))
    tillwise_time, tillwise_factors = measure_best_time(partial(estimator.transform, X))
    losses = [
        compute_loss(X, factors, estimator.components_, "kl")
        for factors in (tillwise_factors, peer_factors)
    ]
    assign_time, _ = measure_best_time(partial(tillwise.assign, tillwise.segment(lines), lines))
    for task, elapsed, loss in (
        ("the same step, from the matrix", tillwise_time, f"{np.divide(*losses):.5f}"),
        (
            f"all of `assign`, from {len(lines):,} lines to tables, offers and drift",
            assign_time,
            "–",
        ),
    ):
        yield {
            "ours": task,
            "scikit-learn's step": format_seconds(peer_time),
            "tillwise": format_seconds(elapsed),
            "our loss ÷ theirs": loss,
            "speed": format_ratio(peer_time / elapsed),
        }
