"""One tree, with donors from its leaves, as in mice."""

from dataclasses import dataclass

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.contract import Learner
from blockmiss.numerics.arrays import FloatArray
from blockmiss.numerics.trees import grow_tree, sample_leaf_donors
from blockmiss.options import Count

_COMPLEXITY = 1e-4  # the fraction of the sum of squares that a split must remove, as in mice


@dataclass(frozen=True, kw_only=True)
class Cart(Learner):
    min_leaf: Count = 5

    label = "CART"
    draws_donors = True

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        inputs = data.bins, data.standardized_target, data.class_count
        subjects = np.arange(data.fit_count, dtype=np.uint32)
        min_gain = _COMPLEXITY * _compute_variance(data) * data.fit_count
        leaves, _ = grow_tree(
            *inputs, subjects, len(data.bins), self.min_leaf, 3 * self.min_leaf, min_gain, rng
        )
        return data.target[sample_leaf_donors(leaves[None], data.fit_count, count, rng)]


def _compute_variance(data: ConditionalData) -> float:
    """Return the target's variance, or for several classes the sum of their indicators'."""
    if data.class_count <= 2:
        return float(data.standardized_target.var())
    frequencies = np.bincount(data.target.astype(int)) / data.fit_count
    return float(1 - frequencies @ frequencies)
