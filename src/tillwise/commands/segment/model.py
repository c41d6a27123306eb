"""The model that `segment` saves, and that `assign` and `track` apply."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import polars as pl

from tillwise.commands.segment.options import LearnFrom, Repeats
from tillwise.factorization.inputs import Hyperparameters
from tillwise.factorization.projection import Loss, Projector
from tillwise.factorization.repeats import RepeatDiscount
from tillwise.options import MAX_SEGMENTS
from tillwise.persistence.archive import ModelArchive, check_entry
from tillwise.persistence.model import Model
from tillwise.runtime.array_types import Array
from tillwise.transactions.spec import CountingSpec


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SegmentModel(Model):
    """The product factors of a segmentation, and the settings that turn lines into counts."""

    kind = "segment"

    counting: CountingSpec
    products: pl.Series
    labels: pl.Series
    projector: Projector
    learn_from: LearnFrom
    reach: Array
    """Shape (n_products, n_segments): the share of a segment's customers who bought a product."""
    hyperparameters: Hyperparameters
    stability: list[float | None]
    baseline_unseen_rate: float
    """The expected share of purchases of unseen products if the assortment does not change."""

    def to_state(self) -> dict[str, Any]:
        projector = self.projector
        discount_state = {}
        if discount := projector.discount:
            discount_state = {
                "repeat_concentrations": discount.concentrations,
                "repeat_ratios": discount.pooled_ratios,
            }
        return {
            **self.counting.to_state(),
            "products": self.products,
            "labels": self.labels,
            "stability": self.stability,
            "usual_unseen": self.baseline_unseen_rate,
            "weights": projector.product_factors,
            "prior": projector.prior,
            "loss": projector.loss,
            "unit": projector.unit,
            "learn_from": self.learn_from,
            "repeats": "discounted" if discount else "full",
            **discount_state,
            "reach": self.reach,
            "settings": list(self.hyperparameters),
        }

    @classmethod
    def from_state(cls, archive: ModelArchive, n_segments: int) -> dict[str, Any]:
        check_entry(n_segments <= MAX_SEGMENTS, "names")
        products = archive.read_vocabulary("products")
        product_factors = archive.read_array("weights", np.float32, len(products), n_segments)
        reach = archive.read_array("reach", np.float32, len(products), n_segments)
        projector = Projector(
            product_factors,
            archive.read_array("prior", float, n_segments),
            archive.read_value("loss", str),
            archive.read_value("unit", float),
            _read_discount(archive, len(products)),
        )
        hyperparameters = Hyperparameters(
            *archive.read_list("settings", float, len(Hyperparameters._fields))
        )
        check_entry(
            product_factors.min() >= 0
            and np.allclose(product_factors.sum(axis=0, dtype=float), 1, atol=0.01),
            "weights",
        )
        check_entry(
            min(projector.prior.min(), *hyperparameters) >= 0 and projector.unit > 0, "settings"
        )
        check_entry(projector.loss in get_args(Loss), "loss")
        return {
            "counting": CountingSpec.from_state(archive),
            "products": products,
            "labels": archive.read_strings("labels", len(products)),
            "projector": projector,
            "learn_from": archive.read_choice("learn_from", get_args(LearnFrom)) or "all",
            "reach": reach,
            "hyperparameters": hyperparameters,
            "stability": archive.read_list("stability", float | None, n_segments),
            "baseline_unseen_rate": archive.read_value("usual_unseen", float),
        }


def _read_discount(archive: ModelArchive, n_products: int) -> RepeatDiscount | None:
    """Return None if repeats count in full, as they do in every format 1 model."""
    if archive.read_choice("repeats", get_args(Repeats)) != "discounted":
        return None
    arrays = []
    for name in "repeat_concentrations", "repeat_ratios":
        arrays.append(archive.read_array(name, np.float32, n_products))
        check_entry(arrays[-1].min() > 0, name)
    return RepeatDiscount(*arrays)
