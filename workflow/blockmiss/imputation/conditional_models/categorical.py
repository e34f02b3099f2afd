"""Multinomial and proportional-odds models, with parameters from Laplace's approximation."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.conditional_models.logistic import LOG_ODDS_PRIOR_SD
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
from blockmiss.numerics.categorical import (
    compute_multinomial_derivatives,
    compute_multinomial_probabilities,
    compute_ordinal_derivatives,
    compute_ordinal_probabilities,
)
from blockmiss.numerics.newton import SAMPLING_TOLERANCE, LaplaceApproximation, maximize_likelihood

_INTERCEPT_PRIOR_SD = 10.0  # nearly flat, but finite for a level that a sample does not have
_MAX_MULTINOMIAL_PARAMETERS = 400  # the cost of a fit grows with their square
_MIN_PROBABILITY = 1e-300  # has a finite logarithm


@dataclass(frozen=True)
class CategoricalModel(ParametricModel):
    is_ordered: bool
    terms: list[NonlinearTerm]

    def sample_distribution(self, data: ConditionalData, count: int = 1) -> Distribution:
        levels = np.unique(data.target)
        is_allowed = (levels >= data.support.low) & (levels <= data.support.high)
        if len(levels) == 1:
            return _CategoricalDistribution(self, levels, is_allowed, np.empty((count, 0)))
        warm_start = data.warm_start.get_child(len(levels))
        mode = self.find_mode(data, warm_start.coefficients)
        warm_start.coefficients = mode.parameters
        parameters = np.array([mode.sample_parameters(data.parameter_rng) for _ in range(count)])
        return _CategoricalDistribution(self, levels, is_allowed, parameters)

    def find_mode(
        self, data: ConditionalData, start: Float64Array | None = None
    ) -> LaplaceApproximation:
        features = append_nonlinear_terms(data.design, self.terms)
        codes = np.searchsorted(np.unique(data.target), data.target)
        frequencies = np.bincount(codes) / len(codes)
        if self.is_ordered:
            compute_derivatives = compute_ordinal_derivatives
            null_model = np.append(logit(frequencies.cumsum()[:-1]), np.zeros(len(features)))
            is_intercept = np.arange(len(null_model)) < len(frequencies) - 1
        else:
            compute_derivatives = compute_multinomial_derivatives
            null_model = np.zeros((len(frequencies) - 1) * (len(features) + 1))
            is_intercept = np.arange(len(null_model)) % (len(features) + 1) == 0
            null_model[is_intercept] = np.log(frequencies[1:] / frequencies[0])
        precision = get_prior_precision(data, LOG_ODDS_PRIOR_SD)
        return maximize_likelihood(
            partial(compute_derivatives, features.astype(float), codes),
            null_model if start is None else start,
            np.where(is_intercept, _INTERCEPT_PRIOR_SD**-2, precision),
            SAMPLING_TOLERANCE,
        )


@dataclass(frozen=True)
class _CategoricalDistribution(Distribution):
    """`parameters` has one row for each sample. `is_allowed` marks the `levels` within bounds."""

    model: CategoricalModel
    levels: Float64Array
    is_allowed: BoolArray
    parameters: Float64Array

    def _predict_probabilities(self, design: Float32Array) -> Float64Array:
        """Return shape (sample_count, level_count, subject_count)."""
        if len(self.levels) == 1:
            return np.ones((len(self.parameters), 1, design.shape[1]))
        features = append_nonlinear_terms(design, self.model.terms).astype(float)
        predict = (
            compute_ordinal_probabilities
            if self.model.is_ordered
            else compute_multinomial_probabilities
        )
        return np.array([predict(row, features) for row in self.parameters]) + _MIN_PROBABILITY

    def sample_values(self, design: Float32Array, rng: np.random.Generator) -> FloatArray:
        cumulative = (self._predict_probabilities(design) * self.is_allowed[:, None]).cumsum(axis=1)
        points = rng.random((len(cumulative), 1, design.shape[1])) * cumulative[:, -1:]
        return self.levels[(points >= cumulative[:, :-1]).sum(axis=1)]

    def compute_log_densities(self, design: Float32Array, target: Float64Array) -> FloatArray:
        codes = np.searchsorted(self.levels, target).clip(max=len(self.levels) - 1)
        return np.log(self._predict_probabilities(design)[0, codes, np.arange(len(codes))])


def is_multinomial_feasible(level_count: int, feature_count: int) -> bool:
    return (level_count - 1) * (feature_count + 1) <= _MAX_MULTINOMIAL_PARAMETERS


def select_categorical_model(data: ConditionalData, is_flexible: bool) -> CategoricalModel:
    """Numbered levels may be mere codes, so their order is used only if AIC prefers it."""
    nominal = CategoricalModel(False, [])
    if data.class_count:
        return nominal
    terms = (
        select_mean_terms(data.design, data.standardized_target, data.is_forced)
        if is_flexible
        else []
    )
    ordered, level_count = CategoricalModel(True, terms), len(np.unique(data.target))
    if level_count < 3 or not is_multinomial_feasible(level_count, len(data.design)):
        return ordered

    def compute_aic(model: CategoricalModel) -> float:
        mode = model.find_mode(data)
        return 2 * (len(mode.parameters) - mode.log_likelihood)

    return min(ordered, nominal, key=compute_aic)
