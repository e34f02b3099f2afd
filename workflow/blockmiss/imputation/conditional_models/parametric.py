"""Conditional models that have a density, so that they can also be the model of the response."""

from abc import ABC, abstractmethod

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.contract import ConditionalModel
from blockmiss.numerics.arrays import Float32Array, Float64Array, FloatArray

# A response's prior SDs are this much wider, so that the estimates are not shrunk.
_RESPONSE_PRIOR_SCALE = 10.0


class Distribution(ABC):
    """A conditional model at sampled values of its parameters."""

    @abstractmethod
    def sample_values(self, design: Float32Array, rng: np.random.Generator) -> FloatArray:
        """Return shape (parameter_sample_count, subject_count)."""

    @abstractmethod
    def compute_log_densities(self, design: Float32Array, target: Float64Array) -> FloatArray:
        """Return shape (subject_count,), up to terms that depend on `target` alone."""


class ParametricModel(ConditionalModel):
    @abstractmethod
    def sample_distribution(self, data: ConditionalData, count: int = 1) -> Distribution:
        """Fit `data`, and take `count` samples of the parameters from their posterior."""

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        return self.sample_distribution(data, count).sample_values(data.imputation_design, rng)


def get_prior_precision(data: ConditionalData, prior_sd: float) -> float:
    """Return the precision of a coefficient whose prior SD is `prior_sd` for a covariate."""
    return (prior_sd * (_RESPONSE_PRIOR_SCALE if data.is_response else 1.0)) ** -2
