"""Draws from BART's posterior predictive distribution; probit BART for a binary."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.contract import Learner
from blockmiss.numerics.arrays import FloatArray
from blockmiss.numerics.bart import sample_bart
from blockmiss.options import Count


@dataclass(frozen=True, kw_only=True)
class Bart(Learner):
    trees: Count = 50
    burn_in: Count = 100

    label = "BART"
    supports_categories = False

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        target, is_probit = data.standardized_target, bool(data.class_count)
        center = ndtri((target.sum() + 0.5) / (len(target) + 1)) if is_probit else target.mean()
        means, residual_sds = sample_bart(
            data.bins, target, is_probit, float(center), self.trees, self.burn_in, count, rng
        )
        draws = data.sample_normal(means, residual_sds[:, None], rng)
        return 1.0 * (draws > 0) if is_probit else draws
