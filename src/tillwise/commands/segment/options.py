"""The options of `segment`. The docstrings are its help, so nothing slow is imported here."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

from tillwise.errors import InputError, format_option
from tillwise.options import MAX_SEGMENTS, CustomerOptions, ModelSource, Source

_MAX_WEIGHT = 1_000_000

# Not `type` statements: `typing.get_args` must return the values.
LearnFrom = Literal["core", "all"]
Repeats = Literal["discounted", "full"]


@dataclass(frozen=True, kw_only=True)
class SegmentOptions(CustomerOptions):
    k: int | Literal["auto"] | None = None
    """The number of segments. If left out or auto, as many as the data can replicate."""
    start_from: ModelSource = None
    """An earlier model to refit on this data. Its segments keep their numbers and names."""
    totals: Source = None
    """A table of (group, product, count), such as a partner's sales."""
    totals_include_ours: bool | None = None
    """Whether the totals already count the sales in the lines. Judged from them if left out."""
    membership: Source = None
    """A table of (customer, group, value) that says who belongs to the totals' groups."""
    loss: Literal["kl", "euclidean"] | None = None
    """kl, the usual one, suits counts; euclidean is squared error."""
    learn_from: LearnFrom | None = None
    """core learns the segments on the most widely bought products and on the categories; all, on
    every product. core if left out, unless the loss is euclidean."""
    repeats: Repeats | None = None
    """How a customer's repeated purchases of one product count. If left out, they are discounted
    where the data shows habit, unless what to count is given or the loss is euclidean."""
    group_weight: float | None = None
    """How much the groups' totals count. Chosen on held-out baskets if left out."""
    shrinkage: float | None = None
    """How far to pull toward overall sales: 0 not at all, 1 firmly. Also chosen if left out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k not in (None, "auto", *range(1, MAX_SEGMENTS + 1)):
            raise InputError(
                f"{format_option('k')} must be auto, or from 1 to {MAX_SEGMENTS}, got {self.k!r}."
            )
        _check_weight("group_weight", self.group_weight)
        _check_weight("shrinkage", self.shrinkage)


def _check_weight(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= _MAX_WEIGHT):
        raise InputError(
            f"{format_option(name)} must be left out, or from 0 to {_MAX_WEIGHT:,}, got {value!r}."
        )
