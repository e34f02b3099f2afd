"""Matching as in mice: sampled coefficients for recipients, and estimated ones for donors."""

from dataclasses import dataclass

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.conditional_models.linear_algebra import (
    compute_gram_matrix,
    predict_linear,
)
from blockmiss.imputation.contract import Learner
from blockmiss.numerics.arrays import FloatArray
from blockmiss.numerics.matching import sample_nearest_donors
from blockmiss.numerics.posterior import sample_linear_posterior
from blockmiss.options import Count


@dataclass(frozen=True, kw_only=True)
class Pmm(Learner):
    donors: Count = 5

    label = "Predictive mean matching"
    supports_categories = False
    draws_donors = True

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        gram = compute_gram_matrix(data.standardized_target, data.design)
        estimate, samples, _ = sample_linear_posterior(gram, 0.0, count, data.parameter_rng)
        donor_means = predict_linear(estimate, data.design)
        recipient_means = predict_linear(samples, data.imputation_design)
        order = donor_means.argsort()
        matches = sample_nearest_donors(
            donor_means[order], recipient_means.ravel(), self.donors, rng
        )
        return data.target[order[matches]].reshape(recipient_means.shape)
