"""Subsampling and train/test splitting of the purchases, for hyperparameter tuning."""

from dataclasses import replace

import numpy as np

from tillwise.factorization.inputs import NMFInputs, check_count_matrix, has_integer_counts
from tillwise.factorization.tuning import HOLDOUT_FRACTION, HoldoutSplit
from tillwise.runtime.array_types import Sparse

# With fewer purchases on either side of a split, noise decides the best hyperparameters.
MIN_SPLIT_PURCHASES = 200
_MIN_PREDICTABLE_SHARE = 0.3


def build_split_sample(
    identified: Sparse,
    membership: Sparse,
    anonymous: Sparse,
    unit: float,
    fraction: float,
    rng: np.random.Generator,
    held_out: Sparse | None = None,
) -> tuple[NMFInputs, HoldoutSplit | None]:
    """Combine sampled customers with the same fraction of the anonymous purchases, and split.

    Parameters
    ----------
    identified : csr_array of shape (n_sampled, n_products)
        The sampled rows of X.
    membership : csr_array of shape (n_sampled, n_groups)
        The sampled rows of V.
    anonymous : csr_array of shape (n_groups, n_products)
        All anonymous purchases.
    unit : float
        The value that one purchase adds to an entry.
    fraction : float
        The fraction of the customers that was sampled.
    rng : Generator
    held_out : csr_array of shape (n_sampled, n_products), optional
        The part of `identified` to test on. `split_binomial` draws it by default, and if
        most of it belongs to customers with no other purchase.

    Returns
    -------
    sample : NMFInputs
    split : HoldoutSplit or None
        None if too few purchases can be held out.
    """
    if fraction < 1:
        anonymous = _subsample_poisson(anonymous, fraction, unit, rng)
    sample = NMFInputs.from_anonymous_counts(anonymous, identified, membership, unit)
    if held_out is None:
        return sample, split_binomial(sample, rng)
    train_counts = (identified - held_out).maximum(0)
    # A customer with one basket has nothing to predict it from, except the rest of that basket.
    predictable = held_out.sum(axis=1) @ (train_counts.sum(axis=1) > 0)
    if predictable < _MIN_PREDICTABLE_SHARE * held_out.sum():
        return sample, split_binomial(sample, rng)
    train = NMFInputs.from_anonymous_counts(anonymous, train_counts, membership, unit)
    return sample, _create_split(train, held_out)


def split_binomial(inputs: NMFInputs, rng: np.random.Generator) -> HoldoutSplit | None:
    """Hold out each purchase independently with probability `HOLDOUT_FRACTION` (binomial thinning).

    Return None if X does not contain integer counts, or if too few purchases can be held out.
    """
    if not has_integer_counts(inputs.identified):
        return None
    held_out = inputs.identified.copy()
    held_out.data = rng.binomial(held_out.data.astype(np.int64), HOLDOUT_FRACTION).astype(float)
    held_out.eliminate_zeros()
    totals = check_count_matrix(inputs.subtract_from_totals(held_out), "group_totals")
    train = replace(inputs, identified=inputs.identified - held_out, totals=totals)
    return _create_split(train, held_out)


def _create_split(train: NMFInputs, test: Sparse) -> HoldoutSplit | None:
    """Return the split, or None if either side has fewer than `MIN_SPLIT_PURCHASES` purchases."""
    purchase_count = min(test.sum(), train.identified.sum()) / train.unit
    return HoldoutSplit(train, test) if purchase_count >= MIN_SPLIT_PURCHASES else None


def _subsample_poisson(
    counts: Sparse, fraction: float, unit: float, rng: np.random.Generator
) -> Sparse:
    """Draw `fraction` of the purchases, with the Poisson noise of a sample of that size."""
    sample = check_count_matrix(counts, "totals").copy()
    sample.data = unit * rng.poisson(sample.data * (fraction / unit))
    return sample
