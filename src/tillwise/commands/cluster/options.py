"""The options of `cluster`. The docstrings are its help, so nothing slow is imported here."""

import math
from dataclasses import dataclass
from typing import Literal

from tillwise.errors import InputError, format_option
from tillwise.options import ColumnOptions, Linkage, RunOptions, TransactionOptions


@dataclass(frozen=True, kw_only=True)
class _LeadingOptions:
    """A base class, because `--help` lists inherited fields first."""

    text: str | None = None
    """Cluster the free text in this column."""
    products: bool = False
    """Cluster the products in till lines, by who buys them."""
    k: int | None = None
    """The number of clusters. Proposed if left out."""
    threshold: float | None = None
    """In place of -k: stop at the first merge of this height or more."""
    linkage: Linkage | None = None
    """Ward if left out, but average for products, for words, and for other metrics."""
    metric: str | None = None
    """One of SciPy's distances, such as euclidean, cosine or cityblock."""
    text_features: Literal["letters", "words"] = "letters"
    """Compare texts by runs of letters, or as published by the TF-IDF of their words."""
    embeddings: bool | None = None
    """Whether the rows are ready-made vectors, not to be scaled. Judged from them if left out."""


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(TransactionOptions, RunOptions, ColumnOptions, _LeadingOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(
                f"{format_option('threshold')} must be a finite number, got {self.threshold!r}."
            )
        if self.k is not None and self.threshold is not None:
            raise InputError(
                f"Give {format_option('k', self.k)} or "
                f"{format_option('threshold', self.threshold)}, not both."
            )
        if self.where and not self.products:
            raise InputError(
                f"{format_option('where')} filters till lines, "
                f"so it needs {format_option('products', True)}."
            )
        if self.text and self.products:
            raise InputError(
                f"Give {format_option('text', self.text)} or {format_option('products', True)}, "
                "not both."
            )
