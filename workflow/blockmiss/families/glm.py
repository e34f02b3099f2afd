"""Generalized linear models: a link, a variance function and a log-likelihood."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from blockmiss.families.base import Family, Likelihood
from blockmiss.families.links import Link
from blockmiss.numerics.arrays import Float64Array

_MIN_VARIANCE = 1e-12  # keeps Pearson residuals finite where a fitted probability is 0 or 1


class GlmFamily(Family):
    """A family with one linear predictor, fitted by Fisher scoring.

    Attributes:
        link: Maps the mean to the linear predictor.
        has_canonical_link: The derivative of the mean equals the variance, so their ratio is 1.
    """

    link: ClassVar[Link]
    has_canonical_link: ClassVar[bool] = False

    @abstractmethod
    def compute_variance(self, mean: Float64Array) -> Float64Array:
        """Return the variance of a response with this `mean`, at dispersion 1."""

    @abstractmethod
    def compute_log_likelihoods(
        self, response: Float64Array, linear_predictor: Float64Array
    ) -> Float64Array:
        """Return each subject's log-likelihood, without terms free of `linear_predictor`."""

    def build_likelihood(
        self,
        design: Float64Array,
        response: Float64Array,
        offset: Float64Array | float = 0.0,
        weights: Float64Array | float = 1.0,
    ) -> GlmLikelihood:
        return GlmLikelihood(self, design, response[0], offset, weights)


@dataclass(frozen=True)
class GlmLikelihood(Likelihood):
    """`response`, `offset` and `weights` have shape (subject_count,), or are scalars."""

    family: GlmFamily
    design: Float64Array
    response: Float64Array
    offset: Float64Array | float
    weights: Float64Array | float

    def compute_derivatives(
        self, coefficients: Float64Array
    ) -> tuple[float, Float64Array, Float64Array]:
        linear_predictor = coefficients @ self.design + self.offset
        log_likelihoods = self.family.compute_log_likelihoods(self.response, linear_predictor)
        first, second = self.compute_predictor_derivatives(linear_predictor)
        return (
            float((self.weights * log_likelihoods).sum()),
            self.design @ first,
            self.design * second @ self.design.T,
        )

    def compute_predictor_derivatives(
        self, linear_predictor: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return each subject's weighted score and information for its `linear_predictor`."""
        family = self.family
        mean = family.link.inverse(linear_predictor)
        variance = family.compute_variance(mean)
        residuals = self.response - mean
        if family.has_canonical_link:
            return self.weights * residuals, self.weights * variance
        mean_derivative = family.link.inverse_derivative(linear_predictor)
        factor = self.weights * mean_derivative / np.maximum(variance, np.finfo(float).tiny)
        return factor * residuals, factor * mean_derivative

    def compute_score_contributions(self, coefficients: Float64Array) -> Float64Array:
        linear_predictor = coefficients @ self.design + self.offset
        return self.design * self.compute_predictor_derivatives(linear_predictor)[0]

    def compute_weighted_design(self, coefficients: Float64Array) -> Float64Array:
        linear_predictor = coefficients @ self.design + self.offset
        return self.design * np.sqrt(self.compute_predictor_derivatives(linear_predictor)[1])

    def compute_initial_coefficients(self) -> Float64Array:
        """Regress the link of the response, shrunk halfway to its mean so that it is finite."""
        shrunk_response = (self.response + self.response.mean()) / 2
        with np.errstate(divide="ignore"):
            target = self.family.link.forward(shrunk_response) - self.offset
        target = np.nan_to_num(target, posinf=0, neginf=0)
        return np.linalg.lstsq(self.design @ self.design.T, self.design @ target)[0]

    def estimate_dispersion(self, coefficients: Float64Array) -> float:
        mean = self.family.link.inverse(coefficients @ self.design + self.offset)
        variance = np.maximum(self.family.compute_variance(mean), _MIN_VARIANCE)
        chi_squared = (self.weights * (self.response - mean) ** 2 / variance).sum()
        return float(chi_squared / max(len(mean) - len(coefficients), 1))
