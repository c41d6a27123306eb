"""The estimators in scikit-learn's pipelines and grid search."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tillwise import AgglomerativeClustering, JointNMF, OutcomeClustering

TRUE_LABELS = np.arange(600) % 3
X = np.random.default_rng(0).poisson(1 + 12 * np.eye(3).repeat(4, axis=1)[TRUE_LABELS])


def score_fit_predict(pipeline, X, y):
    """Score `fit_predict`: as in scikit-learn, agglomerative clustering has no `predict`."""
    return adjusted_rand_score(y, pipeline.fit_predict(X))


@pytest.mark.parametrize(
    ("steps", "parameter", "scoring"),
    [
        ([JointNMF(random_state=0), LogisticRegression()], "jointnmf__n_components", None),
        (
            [StandardScaler(), OutcomeClustering(random_state=0)],
            "outcomeclustering__n_clusters",
            make_scorer(adjusted_rand_score),
        ),
        (
            [StandardScaler(), AgglomerativeClustering()],
            "agglomerativeclustering__n_clusters",
            score_fit_predict,
        ),
    ],
)
def test_grid_search_over_pipeline_selects_true_cluster_count(steps, parameter, scoring):
    search = GridSearchCV(
        make_pipeline(*steps), {parameter: [1, 3]}, scoring=scoring, cv=2, error_score="raise"
    )
    search = pickle.loads(pickle.dumps(clone(search).fit(X, TRUE_LABELS)))
    assert search.best_params_ == {parameter: 3}
    assert search.score(X, TRUE_LABELS) > 0.9
