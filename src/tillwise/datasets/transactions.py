"""Synthetic grocery transactions, with ground-truth customer segments."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tillwise.runtime.array_types import Array

_AISLES = {
    "baby": "nappies,wipes,formula,porridge,rusks,purée,lotion,shampoo",
    "vegan": "tofu,burgers,sausages,yoghurt,cheese,mince,falafel,pesto",
    "baking": "flour,sugar,yeast,butter,chocolate,almonds,vanilla,paper",
    "dog": "biscuits,chews,kibble,tins,treats,bags,toys,bedding",
    "party": "crisps,lager,prosecco,cups,dips,nuts,cola,candles",
    "frozen": "pizza,chips,peas,pies,prawns,lasagne,waffles,berries",
    "garden": "compost,seeds,bulbs,gloves,twine,pots,feed,canes",
    "lunch": "wraps,salad,sushi,soup,smoothie,baguette,pasta,flapjack",
}
_STAPLES = ["Milk", "Bread", "Eggs", "Bananas", "Potatoes", "Tea", "Apples", "Rice"]
_BRANDS = ["Value", "Classic", "Finest", "Organic", "Local", "Family"]
_STORES = ["Harbour", "High Street", "Retail Park", "Station"]
_AGES = ["18-29", "30-44", "45-64", "65+"]
_STAPLE_SHARE = 0.3
_REFUND_SHARE = 0.01
# The probabilities that the segment determines the store, and the age band.
_STORE_ASSOCIATION = 0.35
_AGE_ASSOCIATION = 0.45
_START_DATE = np.datetime64("2026-01-01")


@dataclass(frozen=True)
class SyntheticTransactions:
    """The result of `make_transactions`."""

    lines: pl.DataFrame
    """The transaction lines, one per product scanned."""
    attributes: pl.DataFrame
    """Each customer's age band, which is correlated with their segment."""
    ground_truth: pl.DataFrame
    """Each customer's ground-truth segment, numbered from 0."""
    products: pl.DataFrame
    """Each product's code, name, aisle and price. Segment i buys from aisle i."""


def make_transactions(
    n_customers: int = 2000,
    n_segments: int = 6,
    *,
    products_per_segment: int = 48,
    visits: float = 8.0,
    loyalty: float = 0.85,
    anonymous_share: float = 0.4,
    card_mix: Array | None = None,
    anonymous_mix: Array | None = None,
    seed: int = 0,
) -> SyntheticTransactions:
    """Generate a year of transactions, each basket from one segment's product distribution.

    Parameters
    ----------
    n_customers : int, default=2000
        The number of identified customers.
    n_segments : int, default=6
        The number of ground-truth segments.
    products_per_segment : int, default=48
        The number of products in each segment's aisle. All segments also buy eight staples.
    visits : float, default=8.0
        The mean number of baskets per customer.
    loyalty : float, default=0.85
        The probability that a basket uses its customer's segment instead of a random one.
    anonymous_share : float, default=0.4
        The fraction of baskets that have no customer id.
    card_mix : ndarray of shape (n_segments,), default=None
        The segment probabilities of identified customers. By default they decrease linearly, and
        the first is twice the last.
    anonymous_mix : ndarray of shape (n_segments,), default=None
        The segment probabilities of anonymous baskets. Defaults to `card_mix`.
    seed : int, default=0
        The random seed.

    Returns
    -------
    SyntheticTransactions
        The lines, the customer and product tables, and the ground truth.

    Examples
    --------
    >>> dataset = make_transactions(100, 3)
    >>> dataset.attributes.height, dataset.products.height
    (100, 152)
    """
    rng = np.random.default_rng(seed)
    if card_mix is None:
        card_mix = np.linspace(2, 1, n_segments) / (1.5 * n_segments if n_segments > 1 else 2)
    if anonymous_mix is None:
        anonymous_mix = card_mix
    products = _make_products(n_segments, products_per_segment, rng)
    customer_segments = rng.choice(n_segments, n_customers, p=card_mix)
    customer_stores = _sample_categories(customer_segments, len(_STORES), _STORE_ASSOCIATION, rng)

    basket_counts = 1 + rng.poisson(rng.gamma(2, (visits - 1) / 2, n_customers))
    basket_customers = np.repeat(np.arange(n_customers), basket_counts)
    n_identified = len(basket_customers)
    random_segments = rng.choice(n_segments, n_identified, p=card_mix)
    is_loyal = rng.random(n_identified) < loyalty
    identified_segments = np.where(is_loyal, customer_segments[basket_customers], random_segments)

    n_anonymous = round(n_identified * anonymous_share / (1 - anonymous_share))
    anonymous_segments = rng.choice(n_segments, n_anonymous, p=anonymous_mix)
    anonymous_stores = _sample_categories(anonymous_segments, len(_STORES), _STORE_ASSOCIATION, rng)

    ids = "C" + pl.Series("customer_id", np.arange(n_customers) + 1).cast(pl.String).str.zfill(7)
    basket_stores = np.append(customer_stores[basket_customers], anonymous_stores)
    baskets = pl.DataFrame(
        {
            "date": _START_DATE + rng.integers(0, 365, len(basket_stores)),
            "store": pl.Series(_STORES).gather(basket_stores),
            "customer_id": ids.gather(basket_customers).extend_constant(None, n_anonymous),
            "segment": np.append(identified_segments, anonymous_segments),
        }
    ).sort("date", "store", maintain_order=True)
    age_codes = _sample_categories(customer_segments, len(_AGES), _AGE_ASSOCIATION, rng)
    return SyntheticTransactions(
        _make_lines(baskets, products, products_per_segment, rng),
        pl.DataFrame({"customer_id": ids, "age": pl.Series(_AGES).gather(age_codes)}),
        pl.DataFrame({"customer_id": ids, "ground_truth": customer_segments}),
        products,
    )


def _sample_categories(
    segments: Array, n_categories: int, association: float, rng: np.random.Generator
) -> Array:
    """Return ``segments % n_categories`` with probability `association`, else a uniform code."""
    random_codes = rng.integers(0, n_categories, len(segments))
    return np.where(rng.random(len(segments)) < association, segments % n_categories, random_codes)


def _make_products(
    n_segments: int, products_per_segment: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Return the product table, ordered by aisle, with the staples last."""
    names, aisles = [], []
    for segment in range(n_segments):
        repetition, aisle_index = divmod(segment, len(_AISLES))
        base_name, item_list = list(_AISLES.items())[aisle_index]
        aisle = f"{base_name}{repetition + 1}" if repetition else base_name
        items = item_list.split(",")
        for product_index in range(products_per_segment):
            variant_index, item_index = divmod(product_index, len(items))
            pack_index, brand_index = divmod(variant_index, len(_BRANDS))
            suffix = f" x{pack_index + 1}" if pack_index else ""
            names.append(f"{_BRANDS[brand_index]} {aisle} {items[item_index]}{suffix}")
        aisles += [aisle.capitalize()] * products_per_segment
    names += _STAPLES
    aisles += ["Staples"] * len(_STAPLES)
    return pl.DataFrame(
        {
            "sku": [f"{code:06d}" for code in rng.permutation(len(names)) + 101],
            "product_name": names,
            "aisle": aisles,
            "unit_price": np.round(rng.lognormal(0.8, 0.5, len(names)), 1) + 0.09,
        }
    ).with_columns(pl.col("unit_price").round(2))


def _make_lines(
    baskets: pl.DataFrame,
    products: pl.DataFrame,
    products_per_segment: int,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Sample the lines of `baskets`. Receipt numbers restart each day in each store."""
    baskets = baskets.with_columns(receipt=pl.int_range(1, pl.len() + 1).over("date", "store"))
    lines = baskets[np.repeat(np.arange(baskets.height), 1 + rng.poisson(5, baskets.height))]
    n_lines = lines.height
    popularity = 1 / (np.arange(products_per_segment) + 6)
    offsets = rng.choice(products_per_segment, n_lines, p=popularity / popularity.sum())
    segment_indices = lines["segment"].to_numpy() * products_per_segment + offsets
    staple_indices = products.height - 1 - rng.integers(0, len(_STAPLES), n_lines)
    is_staple = rng.random(n_lines) < _STAPLE_SHARE
    line_products = products[np.where(is_staple, staple_indices, segment_indices)]
    quantities = np.where(rng.random(n_lines) < _REFUND_SHARE, -1, rng.geometric(0.7, n_lines))
    return lines.select("date", "store", "receipt", "customer_id").with_columns(
        line_products["sku"],
        line_products["product_name"],
        pl.Series("quantity", quantities),
        line_products["unit_price"],
    )
