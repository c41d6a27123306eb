"""How well segments by outcome predict, repeat, and find what was planted."""

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks.problems import load_outcome_tables
from tillwise import OutcomeClustering

PEERS = ["scikit-learn"]
SEGMENTS, SPLITS = 6, 5


def run(data_directory):
    for name, X, y in load_outcome_tables(data_directory):
        dummies = pd.get_dummies(X.to_pandas()).fillna(0).to_numpy(float)

        def fit_tillwise(rows, seed, X=X, y=y):
            return OutcomeClustering(SEGMENTS, random_state=seed).fit(X[rows], y[rows]).predict(X)

        def make_tree_fitter(criterion, dummies=dummies, y=y):
            model = DecisionTreeClassifier(max_leaf_nodes=SEGMENTS, criterion=criterion)
            return lambda rows, seed: model.fit(dummies[rows], y[rows]).apply(dummies)

        tillwise_scores, baseline_scores = (
            evaluate_segments(fit_tillwise, y),
            max(
                evaluate_segments(make_tree_fitter(criterion), y)
                for criterion in ("gini", "entropy")
            ),
        )
        titles = "held-out AUC", "smallest segment", "refits agree (ARI)"
        formats = "{:.3f} ({:.3f})", "{:.1%} ({:.1%})", "{:.2f} ({:.2f})"
        yield {"data": name} | {
            title: form.format(*pair)
            for title, form, *pair in zip(
                titles, formats, tillwise_scores, baseline_scores, strict=True
            )
        }


def evaluate_segments(fit_predict, y):
    """Each fit sees a different 70% of the rows, and then places them all."""
    fits, aucs = [], []
    for seed in range(SPLITS):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 7 // 10])
        labels = pl.Series(fit_predict(train, seed)).rank("dense").to_numpy() - 1
        rates = np.bincount(labels[train], y[train]) / np.bincount(labels[train])
        aucs.append(roc_auc_score(y[test], rates[labels[test]]))
        fits.append(labels)
    agreement = np.mean(
        [adjusted_rand_score(fits[index - 1], fit) for index, fit in enumerate(fits)]
    )
    return np.mean(aucs), min(np.bincount(fit).min() for fit in fits) / len(y), agreement
