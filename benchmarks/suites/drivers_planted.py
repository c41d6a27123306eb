"""How well planted kinds of buyer are recovered."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.peers import forest_guided
from tillwise import OutcomeClustering
from tillwise.datasets.campaign import RULE_SETS, make_campaign

PEERS = ["fgclustering"]
SEEDS = range(100, 105)


def run(_):
    for shape in RULE_SETS:
        for copies in (0, 8):
            scores = np.array([score_methods(shape, copies, seed) for seed in SEEDS]).T
            cells = (f"{value.mean():.2f} ({value.min():.2f})" for value in scores)
            titles = "default", "k given", "fgclustering, k given"
            yield {"shape": shape, "near-copies": copies} | dict(zip(titles, cells, strict=True))


def score_methods(shape, copies, seed):
    table, ground_truth = make_campaign(shape=shape, copies=copies, seed=seed)
    X, y, k = table.drop("bought"), table["bought"], int(ground_truth.max()) + 1
    labelings = [
        OutcomeClustering(value, random_state=seed).fit_predict(X, y) for value in (None, k)
    ]
    labelings.append(forest_guided.fit_predict(X, y, k))
    return [
        adjusted_rand_score(ground_truth[ground_truth > 0], labels[ground_truth > 0])
        for labels in labelings
    ]
