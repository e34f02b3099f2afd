"""Poisson regression."""

import numpy as np

from blockmiss.errors import InputError
from blockmiss.families.glm import GlmFamily
from blockmiss.families.links import LOG
from blockmiss.numerics.arrays import Float64Array


class Poisson(GlmFamily):
    label = "Poisson"
    ratio_name = "rate_ratio"
    risk_contrast_name = "risk_ratio"
    models_counts = True
    link = LOG
    has_canonical_link = True

    def compute_variance(self, mean: Float64Array) -> Float64Array:
        return mean

    def compute_log_likelihoods(
        self, response: Float64Array, linear_predictor: Float64Array
    ) -> Float64Array:
        return response * linear_predictor - np.exp(linear_predictor)

    def simulate_response(
        self,
        linear_predictor: Float64Array,
        fitted_response: Float64Array,
        fitted_predictor: Float64Array,
        rng: np.random.Generator,
    ) -> Float64Array:
        return rng.poisson(np.exp(linear_predictor))[None].astype(float)

    def validate_response(self, response: Float64Array, expression: str) -> None:
        if (minimum := response.min()) < 0:
            raise InputError(
                f"The response {expression} is negative ({minimum:g}), but family='poisson' "
                "needs counts."
            )
