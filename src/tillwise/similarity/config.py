"""The training data and the hyperparameters of a proximity clustering."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tillwise.errors import InputError
from tillwise.runtime.array_types import Array

_MAX_CLASS_WEIGHT = 1e9


class TrainingData(NamedTuple):
    values: Array
    """Shape (n_samples, n_features). A category is an integer code, and NaN is missing."""
    is_categorical: Array
    """Shape (n_features,)."""
    target: Array
    """Shape (n_samples,): the class index of each row."""
    n_classes: int
    groups: Array | None = None
    """Shape (n_samples,): each row's entity, from 0. None if the rows are independent."""


@dataclass(frozen=True, kw_only=True)
class ProximityConfig:
    """The hyperparameters. `tillwise.OutcomeClustering` documents them in full."""

    n_clusters: int | None = None
    n_subsets: int = 60
    subset_size: int | float | None = None
    """A number of rows, or a fraction of them."""
    sampling: Literal["balanced", "random", "in_order"] | Sequence[Array] = "balanced"
    subset_features: int | Sequence[int] | None = None
    """The number of features to draw for each classifier, or the indices that all of them use."""
    classifier: Any = None
    """A scikit-learn classifier to use instead of the entropy tree."""
    class_weights: Sequence[float] | None = None
    penalize_splits: bool = True
    confidence: float = 0.25
    """The confidence factor of error-based pruning. Lower prunes more, and 1 disables pruning."""
    agreement: Literal["leaf", "class"] = "leaf"
    merge_leaves: bool = True
    """Whether to merge leaves that state the same rule in different branches."""
    scored: Literal["all", "subset"] = "all"
    focus: Literal["rate", "only", "none"] = "rate"
    """A leaf's weight: its squared rate of `positive_class`, whether it predicts that, or 1."""
    positive_class: int | None = None
    linkage: str = "ward"
    max_rows: int = 2000
    """With more distinct rows, the linkage tree is built on a sample and the rest are assigned."""
    seed: int = 0

    def __post_init__(self) -> None:
        weights = self.class_weights
        if weights is not None and not all(0 < weight < _MAX_CLASS_WEIGHT for weight in weights):
            raise InputError(
                f"Each class weight must be above 0 and below {_MAX_CLASS_WEIGHT:g}, "
                f"got {weights!r}."
            )


PUBLISHED_CONFIG = ProximityConfig(
    n_subsets=100,
    sampling="random",
    subset_size=0.05,
    penalize_splits=False,
    confidence=0.25,
    agreement="class",
    merge_leaves=False,
    scored="subset",
    focus="none",
    linkage="average",
)
