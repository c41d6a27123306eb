"""How often the default number of segments is the planted one, and how often noise gives any."""

import polars as pl

import tillwise
from tillwise.datasets.transactions import make_transactions

PEERS = []
PLANTED_COUNTS = [2, 3, 4, 5, 6, 7, 8, 9, 10, 12]
SHOPS = {
    "sparse": {"n_customers": 3000, "products_per_segment": 300, "visits": 2.0},
    "one basket each": {"n_customers": 3000, "products_per_segment": 48, "visits": 1.001},
    "dense": {"n_customers": 800, "products_per_segment": 12, "visits": 40.0},
}


def run(_):
    for name, shop in SHOPS.items():
        n_found = n_false = 0
        for seed, n_segments in enumerate(PLANTED_COUNTS, start=100):
            lines = make_transactions(n_segments=n_segments, seed=seed, **shop).lines
            noise = lines.with_columns(pl.col("sku").shuffle(seed)).drop("product_name")
            n_found += len(tillwise.segment(lines).segments) == n_segments
            n_false += len(tillwise.segment(noise).segments) > 1
        yield {
            "shop": name,
            "planted number found": f"{n_found} of {len(PLANTED_COUNTS)}",
            "segments in shuffled lines": f"{n_false} of {len(PLANTED_COUNTS)}",
        }
