"""Elementwise operations on dense arrays."""

import numpy as np

from tillwise.runtime.array_types import Array


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """Divide elementwise, returning 0 where `denominator` is not positive."""
    result: Array = numerator / np.where(denominator > 0, denominator, np.inf)
    return result
