"""Negative binomial regression at a known overdispersion, for the imputation of counts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from blockmiss.families.poisson import Poisson
from blockmiss.numerics.arrays import Float64Array


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """The variance is mean + `overdispersion` × mean²."""

    overdispersion: float

    label = "negative binomial"
    has_canonical_link = False

    def compute_variance(self, mean: Float64Array) -> Float64Array:
        return mean * (1 + self.overdispersion * mean)

    def compute_log_likelihoods(
        self, response: Float64Array, linear_predictor: Float64Array
    ) -> Float64Array:
        log_variance_ratio = np.log1p(self.overdispersion * np.exp(linear_predictor))
        return (
            response * linear_predictor - (response + 1 / self.overdispersion) * log_variance_ratio
        )

    def compute_cdf(self, counts: Float64Array, mean: Float64Array) -> Float64Array:
        """Return P(response <= counts), which is 0 for negative `counts`."""
        success_probability = 1 / (1 + self.overdispersion * mean)
        cdf = betainc(1 / self.overdispersion, np.maximum(counts, 0) + 1, success_probability)
        return np.where(counts < 0, 0, cdf)

    def sample_counts(self, mean: Float64Array, rng: np.random.Generator) -> Float64Array:
        """Return one count for each entry of `mean`, as a gamma mixture of Poisson counts."""
        frailties = rng.gamma(1 / self.overdispersion, self.overdispersion, mean.shape)
        return rng.poisson(mean * frailties).astype(float)

    def simulate_response(
        self,
        linear_predictor: Float64Array,
        fitted_response: Float64Array,
        fitted_predictor: Float64Array,
        rng: np.random.Generator,
    ) -> Float64Array:
        return self.sample_counts(np.exp(linear_predictor), rng)[None]
