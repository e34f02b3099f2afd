"""Logistic regression, with parameters sampled from Laplace's approximation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from blockmiss.families.binomial import Binomial
from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.conditional_models.linear_algebra import (
    predict_linear,
    select_by_elastic_net,
)
from blockmiss.imputation.conditional_models.nonlinear_terms import (
    NonlinearTerm,
    append_nonlinear_terms,
    select_mean_terms,
)
from blockmiss.imputation.conditional_models.parametric import (
    Distribution,
    ParametricModel,
    get_prior_precision,
)
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray
from blockmiss.numerics.logistic import fit_ridge_logistic
from blockmiss.numerics.newton import LaplaceApproximation

LOG_ODDS_PRIOR_SD = 1.5  # per SD of a feature; it keeps samples finite under separation
_MIN_WORKING_WEIGHT = 0.01  # a nearly certain subject's working residual would otherwise explode
_CERTAIN_LOG_ODDS = 100.0  # a probability of 0 or 1, to double precision


@dataclass(frozen=True)
class LogisticModel(ParametricModel):
    terms: list[NonlinearTerm]
    uses_elastic_net: bool

    def sample_distribution(self, data: ConditionalData, count: int = 1) -> Distribution:
        features, feature_mask = append_nonlinear_terms(data.design, self.terms), None
        start = data.warm_start.coefficients
        if self.uses_elastic_net:
            feature_mask = select_by_elastic_net(features, data.target, data.is_forced)
            features, start = features[feature_mask], None
        if np.ptp(data.target):
            mode = _find_mode(data, features, start)
            data.warm_start.coefficients = mode.parameters
            coefficients = np.array(
                [mode.sample_parameters(data.parameter_rng) for _ in range(count)]
            )
        else:
            coefficients = np.zeros((count, len(features) + 1))
            coefficients[:, 0] = _CERTAIN_LOG_ODDS * (2 * data.target[0] - 1)
        return _LogisticDistribution(self.terms, feature_mask, coefficients)


def _find_mode(
    data: ConditionalData, features: Float32Array, start: Float64Array | None
) -> LaplaceApproximation:
    coefficients = np.zeros(len(features) + 1) if start is None else start.copy()
    feature_indices, subjects = (np.arange(size, dtype=np.uint32) for size in features.shape)
    precision = get_prior_precision(data, LOG_ODDS_PRIOR_SD)
    factor = fit_ridge_logistic(
        features, feature_indices, subjects, data.standardized_target, coefficients, precision, True
    )
    return LaplaceApproximation(coefficients, factor, 0.0, True)


@dataclass(frozen=True)
class _LogisticDistribution(Distribution):
    terms: list[NonlinearTerm]
    feature_mask: BoolArray | None
    coefficients: Float64Array

    def _predict_log_odds(self, design: Float32Array) -> Float64Array:
        features = append_nonlinear_terms(design, self.terms)
        if self.feature_mask is not None:
            features = features[self.feature_mask]
        return predict_linear(self.coefficients, features)

    def sample_values(self, design: Float32Array, rng: np.random.Generator) -> FloatArray:
        probabilities = expit(self._predict_log_odds(design))
        return 1.0 * (rng.random(probabilities.shape) < probabilities)

    def compute_log_densities(self, design: Float32Array, target: Float64Array) -> FloatArray:
        return Binomial().compute_log_likelihoods(target, self._predict_log_odds(design)[0])


def select_logistic_model(
    data: ConditionalData, is_flexible: bool, uses_elastic_net: bool
) -> LogisticModel:
    """`is_flexible` allows the nonlinear terms that improve the linear fit's working response."""
    if not is_flexible:
        return LogisticModel([], uses_elastic_net)
    log_odds = predict_linear(_find_mode(data, data.design, None).parameters, data.design)
    probabilities = expit(log_odds)
    weights = np.maximum(probabilities * (1 - probabilities), _MIN_WORKING_WEIGHT)
    working_response = log_odds + (data.target - probabilities) / weights
    terms = select_mean_terms(data.design, working_response, data.is_forced, weights)
    return LogisticModel(terms, uses_elastic_net)
