"""Negative binomial regression, for the counts that it describes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from blockmiss.families.negative_binomial import NegativeBinomial
from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.conditional_models.linear_algebra import predict_linear, prepend_intercept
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
from blockmiss.imputation.conditional_models.residuals import select_mixture
from blockmiss.numerics.arrays import Float32Array, Float64Array, FloatArray
from blockmiss.numerics.newton import LaplaceApproximation

_PRIOR_SD = 1.0  # of a log rate ratio per SD of a feature
_MIN_OVERDISPERSION = 1e-6  # indistinguishable from Poisson counts
_MIN_SUBJECTS = 50  # with fewer, the residuals would not show a wrong distribution
_MAX_SD_ERROR = 3  # standard errors by which the quantile residuals' SD may differ from 1
_MAX_LOG_MEAN_EXCESS = 3.0  # over the largest count; it keeps an extrapolated mean finite


@dataclass(frozen=True)
class CountModel(ParametricModel):
    """`family` has the overdispersion when the model was selected. Each fit updates it."""

    family: NegativeBinomial
    terms: list[NonlinearTerm]

    def sample_distribution(self, data: ConditionalData, count: int = 1) -> Distribution:
        mode, means = self.fit_means(data, data.warm_start.coefficients)
        data.warm_start.coefficients = mode.parameters
        coefficients = np.array([mode.sample_parameters(data.parameter_rng) for _ in range(count)])
        family = _update_overdispersion(self.family, data.target, means)
        max_log_mean = np.log(data.target.max()) + _MAX_LOG_MEAN_EXCESS * data.is_response
        return _CountDistribution(family, self.terms, coefficients, max_log_mean)

    def fit_means(
        self, data: ConditionalData, start: Float64Array | None = None
    ) -> tuple[LaplaceApproximation, Float64Array]:
        """Return the posterior mode, and the fitted means."""
        design = prepend_intercept(append_nonlinear_terms(data.design, self.terms))
        precision = np.append(0, np.full(len(design) - 1, get_prior_precision(data, _PRIOR_SD)))
        likelihood = self.family.build_likelihood(design, data.target[None])
        mode = likelihood.find_posterior_mode(precision, start)
        return mode, np.exp(mode.parameters @ design)


def _update_overdispersion(
    family: NegativeBinomial, counts: Float64Array, means: Float64Array
) -> NegativeBinomial:
    """Take one step of the weighted moment estimator, from the overdispersion of `family`."""
    weights = (1 + family.overdispersion * means) ** -2
    overdispersion = weights @ ((counts - means) ** 2 - means) / (weights @ means**2)
    return NegativeBinomial(max(float(overdispersion), _MIN_OVERDISPERSION))


@dataclass(frozen=True)
class _CountDistribution(Distribution):
    family: NegativeBinomial
    terms: list[NonlinearTerm]
    coefficients: Float64Array
    max_log_mean: float

    def _predict_log_means(self, design: Float32Array) -> Float64Array:
        log_means = predict_linear(self.coefficients, append_nonlinear_terms(design, self.terms))
        return log_means.clip(max=self.max_log_mean)

    def sample_values(self, design: Float32Array, rng: np.random.Generator) -> FloatArray:
        return self.family.sample_counts(np.exp(self._predict_log_means(design)), rng)

    def compute_log_densities(self, design: Float32Array, target: Float64Array) -> FloatArray:
        return self.family.compute_log_likelihoods(target, self._predict_log_means(design)[0])


def select_count_model(
    data: ConditionalData, is_flexible: bool, rng: np.random.Generator
) -> CountModel | None:
    """Return the model if Dunn and Smyth's quantile residuals are standard normal, or None."""
    counts, support = data.target, data.support
    if not (support.is_integer and support.low == 0 and np.isinf(support.high) and counts.any()):
        return None
    has_natural_zero = counts.min() == 0 and not support.levels and data.fit_count >= _MIN_SUBJECTS
    if not (data.prefers_counts or has_natural_zero):
        return None

    model = CountModel(NegativeBinomial(1.0), [])
    mode, means = model.fit_means(data)
    family, terms = _update_overdispersion(model.family, counts, means), []
    if is_flexible:
        working_response = np.log(means) + (counts - means) / means
        weights = means**2 / family.compute_variance(means)
        terms = select_mean_terms(data.design, working_response, data.is_forced, weights)
    start = np.append(mode.parameters, np.zeros(len(terms)))
    _, means = CountModel(family, terms).fit_means(data, start)
    for _ in range(3):
        family = _update_overdispersion(family, counts, means)

    below, up_to = family.compute_cdf(counts - 1, means), family.compute_cdf(counts, means)
    quantiles = below + (up_to - below) * rng.random(len(counts))
    residuals = ndtri(quantiles.clip(1e-12, 1 - 1e-12))
    is_standard = abs(residuals.std() - 1) < _MAX_SD_ERROR / np.sqrt(2 * len(counts))
    return (
        CountModel(family, terms)
        if is_standard and select_mixture(residuals, rng) is None
        else None
    )
