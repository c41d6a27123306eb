"""Positive and negative controls for the detection of transitions between segments."""

import numpy as np
import polars as pl

from tillwise.datasets.transactions import SyntheticTransactions

_MIN_BASKETS_PER_HALF_YEAR = 10


def inject_transitions(
    dataset: SyntheticTransactions, share: float = 0.1
) -> tuple[pl.DataFrame, pl.Series]:
    """Give some customers the baskets of a customer in another segment, from July onward.

    Parameters
    ----------
    dataset : SyntheticTransactions
        The result of `make_transactions`.
    share : float, default=0.1
        The fraction of customers whose baskets are exchanged.

    Returns
    -------
    lines : polars.DataFrame
        The transaction lines, with the customer ids permuted from July.
    customer_ids : polars.Series
        The customers who changed segment and have at least ten baskets in each half of the year.
    """
    n_selected = round(share * dataset.ground_truth.height)
    recipients = dataset.ground_truth.head(n_selected).sort("ground_truth", "customer_id")
    midpoint = recipients.height // 2
    donors = pl.concat([recipients[midpoint:], recipients[:midpoint]])
    is_second_half, customer = pl.col("date").dt.month() > 6, pl.col("customer_id")
    new_customer = customer.replace(donors["customer_id"], recipients["customer_id"])
    lines = dataset.lines.with_columns(
        pl.when(is_second_half).then(new_customer).otherwise(customer)
    )
    baskets = lines.filter(pl.col("quantity") > 0).unique(["date", "store", "receipt"])
    basket_counts = baskets.group_by(customer).agg(
        before=(~is_second_half).sum(), after=is_second_half.sum()
    )
    frequent_customers = basket_counts.filter(
        pl.min_horizontal("before", "after") >= _MIN_BASKETS_PER_HALF_YEAR
    )
    changed_customers = recipients.filter(recipients["ground_truth"] != donors["ground_truth"])
    return lines, changed_customers.join(frequent_customers, on="customer_id")["customer_id"]


def shuffle_dates(
    lines: pl.DataFrame, customer_column: str, basket_columns: list[str]
) -> pl.DataFrame:
    """Permute the dates of each customer's baskets, which removes any change over time.

    Parameters
    ----------
    lines : polars.DataFrame
        Transaction lines with a ``date`` column.
    customer_column : str
        The column of customer ids.
    basket_columns : list of str
        The columns that identify a basket.

    Returns
    -------
    polars.DataFrame
        The lines, with one ``basket`` column replacing `basket_columns` other than ``date``.
    """
    keys = list(dict.fromkeys([customer_column, *basket_columns, "date"]))
    baskets = lines.select(keys).unique().sort(keys).with_row_index("basket_index")
    ranks = pl.Series(np.random.default_rng(0).permutation(baskets.height))
    shuffled_baskets = baskets.with_columns(rank=ranks).select(
        *baskets.columns, shuffled_date=pl.col("date").sort_by("rank").over(customer_column)
    )
    return (
        lines.join(shuffled_baskets, on=keys, nulls_equal=True)
        .drop(set(basket_columns) - {"date"})
        .with_columns(date="shuffled_date")
        .drop("shuffled_date")
        .rename({"basket_index": "basket"})
    )
