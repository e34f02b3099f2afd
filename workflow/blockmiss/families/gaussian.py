"""Linear regression."""

import numpy as np

from blockmiss.families.glm import GlmFamily
from blockmiss.families.links import IDENTITY
from blockmiss.numerics.arrays import Float64Array


class GaussianFamily(GlmFamily):
    label = "linear"
    risk_contrast_name = "risk_difference"
    has_dispersion = True
    link = IDENTITY
    has_canonical_link = True

    def compute_variance(self, mean: Float64Array) -> Float64Array:
        return np.ones_like(mean)

    def compute_log_likelihoods(
        self, response: Float64Array, linear_predictor: Float64Array
    ) -> Float64Array:
        return -((response - linear_predictor) ** 2) / 2

    def simulate_response(
        self,
        linear_predictor: Float64Array,
        fitted_response: Float64Array,
        fitted_predictor: Float64Array,
        rng: np.random.Generator,
    ) -> Float64Array:
        """Resample the fitted residuals, which keeps their shape."""
        residuals = fitted_response[0] - fitted_predictor
        return linear_predictor + rng.choice(residuals, (1, len(linear_predictor)))
