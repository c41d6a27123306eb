"""The two sets of columns of a segmentation: the core that it is learned on, and all products."""

from dataclasses import dataclass, replace
from typing import Self

from tillwise.factorization.feature_map import FeatureMap, select_core_features
from tillwise.factorization.fold_in import fold_in_products
from tillwise.factorization.inputs import NMFInputs
from tillwise.factorization.partitioned_data import CustomerRows
from tillwise.factorization.projection import Projector
from tillwise.runtime.array_types import Array, Sparse
from tillwise.sharding.local import Shards


@dataclass(frozen=True)
class FeatureSpace:
    """The maps from purchase counts to the fitted columns, and to the scored ones."""

    core_map: FeatureMap
    product_map: FeatureMap
    categories: Array
    """Each product's category code, or `NO_INDEX`."""

    @classmethod
    def from_sample(
        cls, sample: NMFInputs, categories: Array, *, select_core: bool, discount_repeats: bool
    ) -> Self:
        """Estimate both maps. Without `select_core` they are the same."""
        core_map = product_map = FeatureMap.from_inputs(
            sample, None, discount_repeats=discount_repeats
        )
        indicator = select_core_features(sample.identified, categories) if select_core else None
        if indicator is not None:
            core_map = FeatureMap.from_inputs(sample, indicator, discount_repeats=discount_repeats)
        return cls(core_map, product_map, categories)

    @property
    def needs_fold_in(self) -> bool:
        return self.core_map.indicator is not None

    def fold_in[Rows: CustomerRows](
        self, customers: Shards[Rows], anonymous: Sparse, projector: Projector, group_weight: float
    ) -> Projector:
        """Convert a `projector` of core features to one of purchase counts by product."""
        if self.needs_fold_in:
            projector = fold_in_products(
                customers,
                anonymous,
                projector,
                self.core_map,
                self.product_map,
                self.categories,
                group_weight,
            )
        return replace(projector, discount=self.product_map.discount)
