"""Measure drift directly: refit briefly on most of the new baskets, and predict the others."""

from dataclasses import replace
from math import expm1

import numpy as np

from tillwise.commands.segment.model import SegmentModel
from tillwise.factorization.feature_map import FeatureMap
from tillwise.factorization.initialization import initialize_warm_start
from tillwise.factorization.projection import Projector
from tillwise.factorization.tuning import HoldoutEvaluator, HoldoutSplit
from tillwise.runtime.thread_pool import ThreadPool


def estimate_refit_gain(
    model: SegmentModel, split: HoldoutSplit | None, pool: ThreadPool
) -> float | None:
    """Return the relative increase in the geometric mean probability of a held-out purchase.

    Return None if there is no `split`, or if the model's loss is not a likelihood.
    """
    if split is None or model.projector.loss != "kl":
        return None
    if discount := model.projector.discount:
        split = FeatureMap(None, discount, model.projector.unit).transform_split(split)
    evaluator = HoldoutEvaluator(split, np.float32, pool)
    initial = initialize_warm_start(
        model.projector.product_factors, evaluator.data.compute_popularity(1), evaluator.data.unit
    )
    baseline_score = max(
        evaluator.evaluate_projector(projector).score
        for projector in (model.projector, _rescale_to_popularity(model.projector, evaluator))
    )
    return expm1(evaluator.run_trial(initial, model.hyperparameters).score - baseline_score)


def _rescale_to_popularity(projector: Projector, evaluator: HoldoutEvaluator) -> Projector:
    """Scale each row of B to the product's popularity in the new data.

    A seasonal change in popularity is not drift, because the same segments buy the product.
    """
    data, shares = evaluator.data, evaluator.evaluate_projector(projector).shares
    expected_totals = projector.product_factors @ (data.partition.row_totals @ shares)
    ratios = (data.product_totals + 1) / (expected_totals + 1)
    factors = projector.product_factors * ratios[:, None]
    return replace(projector, product_factors=(factors / factors.sum(axis=0)).astype(np.float32))
