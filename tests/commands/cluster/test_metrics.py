import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import _METRIC_ALIAS
from sklearn.metrics.pairwise import PAIRWISE_DISTANCE_FUNCTIONS

import tillwise
from tillwise.hierarchy.metrics import resolve_metric_name


def test_every_scipy_alias_resolves_to_canonical_name():
    for alias, metric in _METRIC_ALIAS.items():
        assert resolve_metric_name(alias) == metric.canonical_name
        assert resolve_metric_name(alias.upper()) == metric.canonical_name


@pytest.mark.parametrize("alias", ["l1", "l2", "manhattan"])
def test_sklearn_alias_resolves_to_same_function(alias):
    name = resolve_metric_name(alias)
    assert name in _METRIC_ALIAS
    assert PAIRWISE_DISTANCE_FUNCTIONS[name] is PAIRWISE_DISTANCE_FUNCTIONS[alias]


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("l2", "euclidean"),
        ("euclid", "euclidean"),
        ("Euclidean", "euclidean"),
        ("cos", "cosine"),
        ("COSINE", "cosine"),
        ("manhattan", "cityblock"),
        ("cheb", "chebyshev"),
    ],
)
def test_alias_gives_same_summary_and_model_as_canonical_name(alias, name):
    rng = np.random.default_rng(0)
    table, new_rows = (pl.DataFrame(rng.normal(size=(120, 3)), list("xyz")) for _ in range(2))
    actual, expected = (tillwise.cluster(table, k=4, metric=metric) for metric in (alias, name))
    assert actual.summary["settings"]["metric"] == name
    assert actual.summary == expected.summary
    assert actual.rows.equals(expected.rows)
    actual_rows, expected_rows = (
        tillwise.assign(result.model, new_rows).rows for result in (actual, expected)
    )
    assert actual_rows.equals(expected_rows)
