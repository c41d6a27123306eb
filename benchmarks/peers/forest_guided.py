"""A 100-tree random forest, then one pass of fgclustering at a fixed k, with no bootstrap."""

import numpy as np
import pandas as pd
from fgclustering import ClusteringKMedoids, DistanceRandomForestProximity
from sklearn.ensemble import RandomForestClassifier


def fit_predict(table, outcome, k):
    X = pd.get_dummies(table.to_pandas()).fillna(0)
    forest = RandomForestClassifier(100, n_jobs=2, random_state=0).fit(X, outcome.to_numpy())
    distance = DistanceRandomForestProximity()
    distance.calculate_forest_encoding(forest, X)
    return ClusteringKMedoids().run_clustering(k, distance, np.arange(len(X)), None, 0)
