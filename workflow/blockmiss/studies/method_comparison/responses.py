"""Synthetic responses from the user's fitted model, with the auxiliaries added to it."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from blockmiss.analysis.model import ModelArrays
from blockmiss.families.base import Family
from blockmiss.families.binomial import Binomial
from blockmiss.numerics.arrays import Float64Array, IntArray
from blockmiss.numerics.designs import build_standardized_design

_PRIOR_PRECISION = 0.01  # only identifies the coefficients of collinear features


@dataclass(frozen=True)
class ResponseGenerator:
    """A regression that was fitted to all rows of a population.

    Attributes:
        has_event: The last part of the response is a 0/1 indicator.
        linear_predictor: Shape (row_count,).
        fitted_response: The response that it was fitted to. Shape (part_count, row_count).
    """

    has_event: bool
    linear_predictor: Float64Array
    fitted_response: Float64Array

    def simulate_response(
        self, analysis_family: Family, row_indices: IntArray, rng: Generator
    ) -> Float64Array:
        """Return new responses, with shape (part_count, len(row_indices))."""
        return _select_generating_family(analysis_family, self.has_event).simulate_response(
            self.linear_predictor[row_indices], self.fitted_response, self.linear_predictor, rng
        )


def fit_response_generator(
    analysis_family: Family, has_event: bool, arrays: ModelArrays, auxiliary_features: Float64Array
) -> ResponseGenerator:
    """Regress the response of `arrays` on its design and on `auxiliary_features`.

    All rows of `arrays` are used. `auxiliary_features` has shape (feature_count, row_count).
    """
    family = _select_generating_family(analysis_family, has_event)
    features, offset = np.vstack([arrays.design, auxiliary_features]), arrays.offset
    if family is not analysis_family:  # the offset is on the scale of another link
        features, offset = np.vstack([features, offset]), np.zeros_like(offset)
    design = build_standardized_design(features, has_intercept=not family.is_survival)
    likelihood = family.build_likelihood(design, arrays.response, offset)
    coefficients = likelihood.find_posterior_mode(_PRIOR_PRECISION).parameters
    return ResponseGenerator(has_event, coefficients @ design + offset, arrays.response)


def _select_generating_family(analysis_family: Family, has_event: bool) -> Family:
    """Return `analysis_family`, or logistic regression for a 0/1 response that it cannot generate.

    Logistic fitted values have the same products with the design as the observed response. The
    user's risk ratios or risk differences therefore solve the same score equations for both.
    """
    return Binomial() if has_event and not analysis_family.has_event else analysis_family
