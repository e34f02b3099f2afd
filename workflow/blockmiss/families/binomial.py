"""Logistic regression."""

import numpy as np

from blockmiss.families.glm import GlmFamily
from blockmiss.families.links import LOGIT
from blockmiss.numerics.arrays import Float64Array


class Binomial(GlmFamily):
    label = "logistic"
    ratio_name = "odds_ratio"
    has_event = True
    link = LOGIT
    has_canonical_link = True

    def compute_variance(self, mean: Float64Array) -> Float64Array:
        return mean * (1 - mean)

    def compute_log_likelihoods(
        self, response: Float64Array, linear_predictor: Float64Array
    ) -> Float64Array:
        # log(1 + exp(x)), without overflow and faster than np.logaddexp.
        softplus = np.maximum(linear_predictor, 0) + np.log1p(np.exp(-np.abs(linear_predictor)))
        return response * linear_predictor - softplus

    def simulate_response(
        self,
        linear_predictor: Float64Array,
        fitted_response: Float64Array,
        fitted_predictor: Float64Array,
        rng: np.random.Generator,
    ) -> Float64Array:
        probabilities = self.link.inverse(linear_predictor)
        return (rng.random((1, len(probabilities))) < probabilities).astype(float)
