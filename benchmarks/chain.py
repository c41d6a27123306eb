"""A made-up national chain, written a part at a time so that it may be larger than memory."""

import numpy as np
import polars as pl

SEGMENTS, LINES_PER_PART = 8, 2_500_000


def write_chain(
    directory, line_count, customer_count, product_count=50_000, store_count=200, seed=0
):
    """Parquet parts of consecutive days. Three baskets in four carry a customer id."""
    directory.mkdir(parents=True, exist_ok=True)
    rng, part_count = np.random.default_rng(seed), -(-line_count // LINES_PER_PART)
    aisle_size = product_count // (SEGMENTS + 1)
    codes = pl.int_range(product_count, eager=True).cast(pl.String).str.zfill(8)
    names = pl.Series([f"Aisle{code // aisle_size} item {code}" for code in range(product_count)])
    prices = rng.lognormal(0.8, 0.5, product_count).round(2)
    store_names = pl.Series([f"Store {number}" for number in range(store_count)])
    receipt_offset = 0
    for part in range(part_count):
        part_size = line_count // part_count
        basket = np.sort(rng.integers(part_size // 6, size=part_size))
        basket_count = int(basket[-1]) + 1
        # Everyone comes once, and then some come far more often than others.
        customer_indices = (customer_count * rng.random(basket_count) ** 2).astype(int)
        first_visitors = np.arange(part, customer_count, part_count)[:basket_count]
        customer_indices[: len(first_visitors)], is_known = (
            first_visitors,
            rng.random(basket_count) < 0.65,
        )
        is_known[: len(first_visitors)] = True
        segment = (
            np.where(
                rng.random(basket_count) < 0.85,
                customer_indices,
                rng.integers(99 * SEGMENTS, size=basket_count),
            )
            % SEGMENTS
        )
        themed = segment[basket] * aisle_size + (aisle_size * rng.random(part_size) ** 3).astype(
            int
        )
        staple = (
            product_count
            - 1
            - ((product_count - SEGMENTS * aisle_size) * rng.random(part_size) ** 4).astype(int)
        )
        product_indices = np.where(rng.random(part_size) < 0.3, staple, themed)
        ids = "C" + pl.Series(customer_indices).cast(pl.String).str.zfill(9)
        days = (part + np.arange(basket_count) / basket_count) * 365 // part_count
        table = {
            "date": (np.datetime64("2026-01-01") + days.astype(int))[basket],
            "store": store_names.gather((customer_indices // SEGMENTS % store_count)[basket]),
            "receipt": receipt_offset + basket,
            "customer_id": ids.set(pl.Series(~is_known), None).gather(basket),
            "sku": codes.gather(product_indices),
            "product_name": names.gather(product_indices),
            "quantity": np.where(rng.random(part_size) < 0.01, -1, rng.geometric(0.7, part_size)),
            "unit_price": prices[product_indices],
        }
        pl.DataFrame(table).write_parquet(directory / f"{part:04}.parquet")
        receipt_offset += basket_count
    return directory
