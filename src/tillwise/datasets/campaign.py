"""A synthetic marketing campaign, with ground-truth segments of buyers."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tillwise.runtime.array_types import Array

RULE_SETS = ("corners", "unequal", "shared", "rare")


class Campaign(NamedTuple):
    """The result of `make_campaign`."""

    table: pl.DataFrame
    """One row per customer, with the outcome in ``bought``."""
    labels: Array
    """The ground-truth segment of each row, numbered from 1, or 0 for none."""


def make_campaign(
    n_rows: int = 2500,
    shape: str = "corners",
    *,
    copies: int = 0,
    noise: float = 0.05,
    seed: int = 0,
) -> Campaign:
    """Generate customers whose purchase is determined by a few rules, plus label noise.

    The rules use up to six informative columns. Thirteen more columns are noise.

    Parameters
    ----------
    n_rows : int, default=2500
        The number of customers. None satisfies more than one rule.
    shape : {"corners", "unequal", "shared", "rare"}, default="corners"
        The rule set. Each rule defines one ground-truth segment.
    copies : int, default=0
        The number of noisy copies of ``income`` to add as redundant columns.
    noise : float, default=0.05
        The probability that an outcome is flipped.
    seed : int, default=0
        The random seed.

    Returns
    -------
    Campaign
        The table and its ground-truth labels.

    Examples
    --------
    >>> table, labels = make_campaign(100)
    >>> table.shape, labels.shape
    ((100, 20), (100,))
    """
    rng = np.random.default_rng(seed)
    # Oversample, because candidates that satisfy more than one rule are discarded.
    n_candidates = 2 * n_rows
    age, income = rng.integers(18, 80, n_candidates), rng.integers(10, 100, n_candidates) * 1000
    visits, distance = rng.poisson(6, n_candidates), np.round(rng.exponential(8, n_candidates), 1)
    channel = rng.choice(["app", "email", "post", "shop"], n_candidates)
    children = rng.choice(["no", "yes"], n_candidates)
    rule_masks = {
        "corners": [
            (age < 35) & (channel == "app"),
            (age >= 55) & (income >= 70_000),
            (children == "yes") & (distance < 2.5),
        ],
        "unequal": [
            income >= 78_000,
            (age < 30) & (visits >= 7),
            (channel == "post") & (age >= 60),
        ],
        "shared": [
            (income >= 70_000) & (age < 36),
            (income >= 70_000) & (age >= 62),
            (income < 35_000) & (channel == "shop"),
            (income < 35_000) & (channel == "email"),
        ],
        "rare": [(age < 28) & (channel == "app"), (income >= 88_000) & (distance < 3)],
    }[shape]
    columns = {
        "age": age,
        "income": income,
        "visits": visits,
        "distance": distance,
        "channel": channel,
        "children": children,
        **{
            f"score_{index}": np.round(rng.normal(50, 15, n_candidates), 1)
            for index in range(1, 10)
        },
        **{f"flag_{index}": rng.choice(["a", "b", "c"], n_candidates) for index in range(1, 5)},
        **{
            f"income_{index + 1}": np.round(income + rng.normal(0, 2500, n_candidates))
            for index in range(copies)
        },
    }
    labels = np.arange(1, len(rule_masks) + 1) @ rule_masks
    bought = np.where((labels > 0) != (rng.random(n_candidates) < noise), "yes", "no")
    row_indices = np.flatnonzero(np.sum(rule_masks, axis=0) <= 1)[:n_rows]
    return Campaign(pl.DataFrame({**columns, "bought": bought})[row_indices], labels[row_indices])
