"""What the analyses, the conditional models and the studies require of a response family.

A design matrix has shape (coefficient_count, subject_count). A response has shape
(part_count, subject_count): one row for most families, and a time and an event for survival.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.newton import SAMPLING_TOLERANCE, LaplaceApproximation, maximize_likelihood


class Likelihood(ABC):
    """A family's log-likelihood on fixed data, as a function of the coefficients."""

    @abstractmethod
    def compute_derivatives(
        self, coefficients: Float64Array
    ) -> tuple[float, Float64Array, Float64Array]:
        """Return the log-likelihood, its gradient and the information matrix, at dispersion 1."""

    @abstractmethod
    def compute_score_contributions(self, coefficients: Float64Array) -> Float64Array:
        """Return each subject's term of the gradient, with the shape of the design matrix."""

    @abstractmethod
    def compute_weighted_design(self, coefficients: Float64Array) -> Float64Array:
        """Return Z, with the shape of the design matrix, such that Z Zᵀ is about the information.

        It determines each subject's leverage.
        """

    @abstractmethod
    def compute_initial_coefficients(self) -> Float64Array:
        """Return a starting point for Newton's method."""

    def estimate_dispersion(self, coefficients: Float64Array) -> float:
        """Return Pearson's dispersion, or 1 for a likelihood that has none."""
        return 1.0

    def find_posterior_mode(
        self, prior_precision: Float64Array | float, start: Float64Array | None = None
    ) -> LaplaceApproximation:
        """Return Laplace's approximation under independent normal priors centered on 0."""
        if start is None:
            start = self.compute_initial_coefficients()
        return maximize_likelihood(
            self.compute_derivatives, start, prior_precision, SAMPLING_TOLERANCE
        )


class Family(ABC):
    """The distribution of a response given a linear predictor.

    Attributes:
        label: The model's name in a methods paragraph, as in "a logistic regression".
        ratio_name: The result column for exp(coefficient), or None if that has no meaning.
        risk_contrast_name: What a coefficient estimates if the response turns out to be binary.
        is_survival: The response is `Surv(time, event)`, and the model has no intercept.
        has_event: The last row of the response is a 0/1 indicator.
        models_counts: Integer responses are imputed as counts, where that fits.
        has_dispersion: Standard errors are scaled by the estimated dispersion.
    """

    label: ClassVar[str]
    ratio_name: ClassVar[str | None] = None
    risk_contrast_name: ClassVar[str | None] = None
    is_survival: ClassVar[bool] = False
    has_event: ClassVar[bool] = False
    models_counts: ClassVar[bool] = False
    has_dispersion: ClassVar[bool] = False

    @abstractmethod
    def build_likelihood(
        self,
        design: Float64Array,
        response: Float64Array,
        offset: Float64Array | float = 0.0,
        weights: Float64Array | float = 1.0,
    ) -> Likelihood:
        """Return the log-likelihood of `response`. `offset` is added to the linear predictor."""

    @abstractmethod
    def simulate_response(
        self,
        linear_predictor: Float64Array,
        fitted_response: Float64Array,
        fitted_predictor: Float64Array,
        rng: np.random.Generator,
    ) -> Float64Array:
        """Return a random response for each entry of `linear_predictor`.

        `fitted_response` and `fitted_predictor` are those of the subjects that the model was fitted
        to. They determine nuisance parameters, such as the residuals or the baseline hazard.
        """

    def validate_response(self, response: Float64Array, expression: str) -> None:  # noqa: B027
        """Raise InputError, naming `expression`, if the observed `response` is not supported."""

    def count_observations(self, response: Float64Array) -> int:
        """Return the sample size that determines the residual degrees of freedom."""
        return response.shape[1]
