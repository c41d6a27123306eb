"""Whether the default segments come back: in other customers, other seeds and other baskets."""

from itertools import combinations

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import tillwise
from benchmarks.problems import get_complete_journey_path, load_dated_lines

PEERS = []
# The defaults were chosen on other seeds.
SEEDS = [201, 202, 203]
FORMER_DEFAULTS = {"k": 8, "learn_from": "all", "repeats": "full"}


def run(data_directory):
    for name, lines, options in load_cases(data_directory):
        fits = [tillwise.segment(lines, seed=seed, **options) for seed in SEEDS]
        labels = [fit.customers["segment"].fill_null(0) for fit in fits]
        segments = fits[0].segments
        samples = [lines.filter(draw_uniform(lines["basket"], seed) < 0.9) for seed in SEEDS]
        returned = [measure_return(lines, options, len(segments), seed) for seed in SEEDS]
        gains = [score_new_products(lines, options | extra) for extra in ({}, FORMER_DEFAULTS)]
        yield {
            "data": name,
            "k by seed": ", ".join(str(len(fit.segments)) for fit in fits),
            "k on 90% of baskets": ", ".join(
                str(len(tillwise.segment(sample, **options).segments)) for sample in samples
            ),
            "largest segment": f"{segments['customer_share'].max():.0%}",
            "return between halves": f"{np.mean(returned):.0%}",
            "least ARI between seeds": (
                f"{min(adjusted_rand_score(*pair) for pair in combinations(labels, 2)):.2f}"
            ),
            "later new products, nats": "{:.3f} (all products: {:.3f})".format(*gains),
            "clear customers kept by a refit": f"{measure_retention(lines, options):.0%}",
            "_names": segments["name"].to_list(),
        }


def load_cases(data_directory):
    for name, lines in load_dated_lines(data_directory):
        lines = lines.drop("group")
        if lines["date"].dtype == pl.String:
            lines = lines.with_columns(pl.col("date").str.to_datetime())
        yield name, lines, {}
        if name == "Complete Journey":
            table = pl.read_parquet(get_complete_journey_path().parent / "products.parquet")
            yield f"{name}, product table", lines, {"product_table": table}


def draw_uniform(keys, seed):
    """Return a uniform number for each row, which is the same for equal keys."""
    codes = keys.rank("dense").fill_null(0).to_numpy()
    return np.random.default_rng(seed).random(codes.max() + 1)[codes]


def get_shares(customers):
    return customers.select("^share_\\d+$").to_numpy()


def measure_return(lines, options, k, seed):
    """Fit disjoint halves, and return the share of matched segments that correlate at 0.7."""
    units = lines["customer"].cast(pl.String).fill_null("basket " + lines["basket"].cast(pl.String))
    is_first = draw_uniform(units, seed) < 0.5
    first, second = (
        tillwise.assign(tillwise.segment(lines.filter(mask), k=k, **options), lines).customers
        for mask in (is_first, ~is_first)
    )
    is_scored = (first["purchases"] >= 10) & (second["purchases"] >= 10)
    shares = [get_shares(table.filter(is_scored)) for table in (first, second)]
    correlations = np.corrcoef(*shares, rowvar=False)[:k, k:]
    return (correlations[linear_sum_assignment(-correlations)] >= 0.7).mean()


def split_by_time(lines):
    is_early = lines["date"] <= lines["date"].quantile(0.75)
    return lines.filter(is_early), lines.filter(~is_early)


def score_new_products(lines, options):
    """Return the gain over popularity on products that a customer first buys after the fit."""
    early, late = split_by_time(lines)
    fit = tillwise.segment(early, **options)
    customers = fit.customers.drop_nulls("segment").with_row_index("row")
    weights = fit.products.sort("product", "segment")
    products = weights.select("product").unique(maintain_order=True).with_row_index("column")
    early, late = (
        part.filter(pl.col("quantity").cast(pl.Float64) > 0)
        .select(pl.col("customer", "product").cast(pl.String))
        .unique()
        .join(customers.select("customer", "row"), on="customer")
        .join(products, on="product")
        for part in (early, late)
    )
    rows, columns = late.join(early, on=["row", "column"], how="anti")["row", "column"]
    factors = weights["weight"].to_numpy().reshape(len(products), -1)
    probabilities = (get_shares(customers)[rows] * factors[columns]).sum(axis=1)
    # The stronger baseline: popularity by buyers, not by baskets.
    popularity = np.bincount(early["column"], minlength=len(products)) + 0.5
    return np.log(probabilities * popularity.sum() / popularity[columns]).mean()


def measure_retention(lines, options):
    """Fit the first three quarters of the lines, refit on all, and follow the clear customers."""
    fit = tillwise.segment(split_by_time(lines)[0], **options)
    before = tillwise.assign(fit, lines).customers
    after = tillwise.segment(lines, start_from=fit, **options).customers
    return (before["segment"] == after["segment"]).filter(before["confidence"] == "clear").mean()
