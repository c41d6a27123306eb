"""Recommend the products that a customer's segments buy most widely and the customer has not."""

import numpy as np
from scipy import sparse

from tillwise.commands.segment.summary import RecommendationScores
from tillwise.factorization.tuning import HoldoutSplit
from tillwise.linalg.dense import safe_divide
from tillwise.linalg.sparse import CsrArrays, make_indicator_matrix
from tillwise.runtime.array_types import NO_INDEX, Array, Sparse
from tillwise.runtime.jit import kernel
from tillwise.runtime.simd import SimdWidth, get_simd_width, load, pad_to_simd_width, reduce_sum
from tillwise.runtime.thread_pool import ThreadPool, split_evenly

_N_EVALUATED_OFFERS = 10
_MAX_EVALUATED_CUSTOMERS = 20_000


def recommend_products(
    shares: Array, counts: Sparse, reach: Array, n_offers: int, pool: ThreadPool
) -> Array:
    """Return each customer's top products by ``shares @ reach.T``, excluding those they bought.

    Parameters
    ----------
    shares : ndarray of shape (n_customers, n_segments)
        Each row sums to 1, or to 0 for an unassigned customer.
    counts : csr_array of shape (n_customers, n_products)
        The customers' purchases.
    reach : ndarray of shape (n_products, n_segments)
        The share of each segment's customers who bought each product.
    n_offers : int
        The number of products per customer.
    pool : ThreadPool
        Processes blocks of customers.

    Returns
    -------
    ndarray of shape (n_customers, n_offers)
        Product indices in descending order of score, padded with `NO_INDEX`.
    """
    upper_bounds = reach.max(axis=1).astype(np.float32)
    order = np.argsort(-upper_bounds, kind="stable")
    offers = np.full((len(shares), n_offers), NO_INDEX, np.int32)
    inputs = (
        CsrArrays.from_csr(counts),
        pad_to_simd_width(shares, np.float32),
        order,
        upper_bounds[order],
        pad_to_simd_width(reach[order], np.float32),
    )
    width = get_simd_width(shares.shape[1])

    def process_block(start: int, stop: int) -> None:
        last_buyer = np.full(len(reach), NO_INDEX, np.int32)
        top_scores = np.empty(n_offers, np.float32)
        _select_top_products(start, stop, *inputs, offers, last_buyer, top_scores, width)

    pool.map(process_block, split_evenly(len(shares), 4096))
    return offers


def evaluate_recommendations(
    split: HoldoutSplit, shares: Array, pool: ThreadPool
) -> RecommendationScores | None:
    """Compute precision at 10 on the held-out purchases, or None if no offer can be evaluated.

    `shares`, of shape (n_customers, n_segments), must come from the training purchases only.
    """
    train = split.train.identified.sign()
    has_train = np.diff(train.indptr) > 0
    is_eligible = has_train & (np.diff(split.test.indptr) > 0)
    rows = np.flatnonzero(is_eligible)[:: 1 + int(is_eligible.sum()) // _MAX_EVALUATED_CUSTOMERS]
    if not len(rows):
        return None

    def count_hits(shares: Array) -> tuple[int, int]:
        """Return the number of offers that were bought, and the number that were made."""
        segment_indicator = make_indicator_matrix(
            np.where(has_train, shares.argmax(axis=1), NO_INDEX), shares.shape[1]
        )
        reach = safe_divide((segment_indicator @ train).toarray().T, segment_indicator.sum(axis=1))
        offers = recommend_products(shares[rows], train[rows], reach, _N_EVALUATED_OFFERS, pool)
        is_offer = offers != NO_INDEX
        indptr = np.append(0, is_offer.sum(axis=1).cumsum())
        offered = sparse.csr_array(
            (np.ones(is_offer.sum()), offers[is_offer], indptr), (len(rows), len(reach))
        )
        return offered.multiply(split.test[rows]).count_nonzero(), offered.nnz

    n_hits, n_offers = count_hits(shares)
    # With a single segment, reach is overall popularity.
    n_popularity_hits, n_popularity_offers = count_hits(np.ones((len(shares), 1)))
    if not n_offers:
        return None
    return RecommendationScores(
        customer_count=len(rows),
        offer_count=_N_EVALUATED_OFFERS,
        precision=float(n_hits / n_offers),
        popularity_precision=float(n_popularity_hits / n_popularity_offers),
    )


@kernel
def _select_top_products(
    start: int,
    stop: int,
    counts: CsrArrays,
    shares: Array,
    product_order: Array,
    upper_bounds: Array,
    reach: Array,
    offers: Array,
    last_buyer: Array,
    top_scores: Array,
    width: SimdWidth,
) -> None:
    """Fill rows `start` to `stop` of `offers` by insertion sort, with early termination.

    Parameters
    ----------
    counts : CsrArrays of shape (n_customers, n_products)
    shares : ndarray of shape (n_customers, padded n_segments)
    product_order : ndarray of shape (n_products,)
        Product indices in descending order of their maximum reach.
    upper_bounds : ndarray of shape (n_products,)
        The maximum reach, in `product_order`.
    reach : ndarray of shape (n_products, padded n_segments)
        In `product_order`.
    offers : ndarray of shape (n_customers, n_offers)
        The output.
    last_buyer : ndarray of shape (n_products,)
        Scratch: the last row that bought each product, so that it needs no clearing between rows.
    top_scores : ndarray of shape (n_offers,)
        Scratch: the scores of the current row's offers.
    """
    last = len(top_scores) - 1
    for row in range(start, stop):
        for entry in range(counts.indptr[row], counts.indptr[row + 1]):
            last_buyer[counts.indices[entry]] = row
        for index in range(last + 1):
            top_scores[index] = 0
        row_shares = load(shares, row, width)
        for rank in range(len(product_order) if reduce_sum(row_shares) > 0 else 0):
            # The shares sum to 1, so no later product can score above this upper bound.
            if upper_bounds[rank] <= top_scores[last]:
                break
            score = reduce_sum(row_shares * load(reach, rank, width))
            if score > top_scores[last] and last_buyer[product_order[rank]] != row:
                index = last
                while index > 0 and top_scores[index - 1] < score:
                    top_scores[index] = top_scores[index - 1]
                    offers[row, index] = offers[row, index - 1]
                    index -= 1
                top_scores[index], offers[row, index] = score, product_order[rank]
