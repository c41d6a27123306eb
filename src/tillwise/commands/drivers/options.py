"""The options of `drivers`. The docstrings are its help, so nothing slow is imported here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tillwise.errors import InputError, format_option
from tillwise.options import ColumnOptions, Options, ReadOptions, RunOptions

MAX_SEGMENTS = 100


@dataclass(frozen=True, kw_only=True)
class OutcomeOptions(Options):
    # A base class, because fields follow those that they inherit, and --help lists these first.
    outcome: str | None = None
    """The column that says who bought, left or responded, or a condition such as 'spend>100'."""
    positive: str | None = None
    """The outcome's value of interest. Yes, or else the rarest, if left out."""
    k: int | None = None
    """The number of segments. Chosen if left out."""
    where: Sequence[str] = ()
    """Use only the rows that meet a condition, such as 'age>=18'. Repeat for more."""
    split: Sequence[str] = ()
    """Also report the relevance of a condition, such as 'age>=40'. Repeat for more."""
    like: Sequence[str] = ()
    """Also list the rows most like this one, by --id or else row number. Repeat for more."""
    keep: Sequence[str] = ()
    """Use a column although it gives the outcome away or groups the rows. Repeat for more."""
    holdout: float = 0.3
    """The share of the customers that is kept from the fit, to measure the rates on."""


@dataclass(frozen=True, kw_only=True)
class DriversOptions(ReadOptions, RunOptions, ColumnOptions, OutcomeOptions):
    published: bool = False
    """Start from the published method's settings, not from ours."""
    subsets: int | None = None
    """How many classifiers to fit."""
    subset_size: float | None = None
    """The rows that each learns from, as a number or a share."""
    sampling: Literal["balanced", "random", "in_order"] | None = None
    """As many of each class; at random with repeats; or the next block."""
    subset_attributes: int | None = None
    """Give each classifier this many columns, at random."""
    use: Sequence[str] = ()
    """Give the classifiers only this column. Repeat for more."""
    classifier: Any = None
    """svm, logistic or a scikit-learn class's full name, in place of the entropy tree."""
    positive_weight: float | None = None
    """How much more a row of the positive class counts."""
    confidence: float | None = None
    """Of the trees' pruning: lower prunes more, and 1 not at all."""
    agreement: Literal["leaf", "class"] | None = None
    """What two rows must share to agree."""
    scored: Literal["all", "subset"] | None = None
    """The rows that each classifier scores."""
    focus: Literal["rate", "only", "none"] | None = None
    """Weigh agreement by the positive class's rate, count it for that class only, or neither."""
    linkage: Literal["ward", "single", "complete", "average", "kmeans"] | None = None
    """How to cluster on the similarity."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None and self.k not in range(2, MAX_SEGMENTS + 1):
            raise InputError(
                f"{format_option('k')} must be a whole number from 2 to {MAX_SEGMENTS}, "
                f"got {self.k!r}."
            )
        if not 0 < self.holdout < 1:
            raise InputError(
                f"{format_option('holdout')} must be a share between 0 and 1, got {self.holdout!r}."
            )
        if self.subsets is not None and self.subsets < 1:
            raise InputError(
                f"{format_option('subsets')} must be at least 1, got {self.subsets!r}."
            )
        if self.confidence is not None and not 0 < self.confidence <= 1:
            raise InputError(
                f"{format_option('confidence')} must be in (0, 1], got {self.confidence!r}."
            )
        if self.positive_weight is not None and not self.positive_weight > 0:
            raise InputError(
                f"{format_option('positive_weight')} must be above 0, got {self.positive_weight!r}."
            )
        if self.use and self.subset_attributes is not None:
            raise InputError(
                f"Give {format_option('use')} or {format_option('subset_attributes')}, not both."
            )
