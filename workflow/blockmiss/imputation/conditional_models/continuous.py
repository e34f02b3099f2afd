"""A linear model of a number: on the best scale, with modelled variance and residual shape."""

from dataclasses import dataclass

import numpy as np

from blockmiss.imputation.conditional_models.data import (
    ConditionalData,
    LocalProposal,
    compute_center_and_scale,
)
from blockmiss.imputation.conditional_models.linear_algebra import (
    compute_gram_matrix,
    predict_linear,
    select_by_elastic_net,
)
from blockmiss.imputation.conditional_models.nonlinear_terms import (
    NonlinearTerm,
    append_nonlinear_terms,
    compute_terms,
    select_mean_terms,
    select_variance_terms,
)
from blockmiss.imputation.conditional_models.parametric import (
    Distribution,
    ParametricModel,
    get_prior_precision,
)
from blockmiss.imputation.conditional_models.residuals import (
    build_normal_mixture,
    compute_log_likelihood,
    sample_mixture,
    select_mixture,
    update_log_sd,
)
from blockmiss.imputation.conditional_models.scales import (
    IDENTITY_SCALE,
    LOG_SCALE,
    Scale,
    list_valid_scales,
)
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray, IntArray
from blockmiss.numerics.mixture import compute_mixture_log_densities, sample_mixture_candidates
from blockmiss.numerics.posterior import sample_linear_posterior

_PRIOR_SD = 1.0  # a standardized coefficient is seldom beyond 1
_SCORING_STEP_COUNT = 4  # for the variance model, from a cold start
_SMALLEST_ROUNDING_TO_ONE = 0.501  # less would round to 0, which has no logarithm


@dataclass(frozen=True)
class ContinuousModel(ParametricModel):
    """scale(value) = mean + SD × residual.

    Attributes:
        scale: The transformation of the values.
        limits: Bounds on that scale. Without them, a tail refitted to its own samples can diverge.
        mean_terms: Added to the features in the model of the mean.
        variance_terms: The features of the model of log SD. With none, the SD is constant.
        initial_log_sd: That model's coefficients when it was selected.
        initial_mixture: The residuals' mixture when it was selected, or None if they are normal.
        uses_elastic_net: Whether the elastic net drops features in each fit.
    """

    scale: Scale
    limits: tuple[float, float]
    mean_terms: list[NonlinearTerm]
    variance_terms: list[NonlinearTerm]
    initial_log_sd: Float64Array
    initial_mixture: Float64Array | None
    uses_elastic_net: bool

    def sample_distribution(self, data: ConditionalData, count: int = 1) -> Distribution:
        rng, warm_start = data.parameter_rng, data.warm_start
        values = self.scale.forward(_jitter_integers(data)).clip(*self.limits)
        center, sd = compute_center_and_scale(values)
        z_scores, features = (
            (values - center) / sd,
            append_nonlinear_terms(data.design, self.mean_terms),
        )
        feature_mask = None
        if self.uses_elastic_net:
            feature_mask = select_by_elastic_net(features, z_scores, data.is_forced)
            features = features[feature_mask]

        variance_features = compute_terms(data.design, self.variance_terms)
        log_sd = self.initial_log_sd if warm_start.coefficients is None else warm_start.coefficients
        gram = compute_gram_matrix(
            z_scores, features, _compute_root_weights(log_sd, variance_features)
        )
        prior_precision = get_prior_precision(data, _PRIOR_SD)
        _, coefficients, residual_sds = sample_linear_posterior(gram, prior_precision, count, rng)
        residuals = z_scores - predict_linear(coefficients[0], features)
        residual_sd = np.sqrt(residual_sds @ residual_sds / count)
        if self.variance_terms:
            warm_start.coefficients, log_sd = update_log_sd(
                variance_features, residuals, log_sd, rng
            )
            residuals *= np.exp(-predict_linear(log_sd, variance_features))
            residual_sd = np.sqrt(
                residuals @ residuals / rng.chisquare(len(residuals) - len(features))
            )

        mixture = build_normal_mixture(float(residual_sd))
        labels: IntArray = np.zeros(len(residuals), np.int64)
        if self.initial_mixture is not None:
            mixture, labels = sample_mixture(self.initial_mixture, residuals, warm_start, rng)
        bounds = self.scale.forward(np.array(data.support.unrounded_bounds))
        limited_bounds = bounds.clip(*self.limits)
        return _ContinuousDistribution(
            model=self,
            center=center,
            sd=sd,
            bounds=((limited_bounds if np.ptp(limited_bounds) else bounds) - center) / sd,
            # On a nonlinear scale, the inverse transformation magnifies an extrapolation's error.
            max_mean=np.inf if self.scale is IDENTITY_SCALE else z_scores.max() + 1,
            feature_mask=feature_mask,
            coefficients=coefficients,
            log_sd=log_sd,
            mixture=mixture,
            residuals=residuals,
            labels=labels,
            proposal=data.proposal,
        )


def _jitter_integers(data: ConditionalData) -> Float64Array:
    """Return the target. A local step starts from the value before it was rounded."""
    if not (data.proposal and data.support.is_integer):
        return data.target
    target, indices = data.target.copy(), data.proposal.fit_indices[data.proposal.fit_indices >= 0]
    # A spawned stream, because the number of cells differs between a variable's steps.
    target[indices] += data.parameter_rng.spawn(1)[0].random(len(indices)) - 0.5
    return target


def _compute_root_weights(log_sd: Float64Array, features: Float32Array) -> Float64Array | None:
    """Return the inverse SDs, scaled so that the weights sum to the number of subjects."""
    if not len(features):
        return None
    root_weights = np.exp(-predict_linear(log_sd, features))
    return root_weights / np.sqrt(root_weights @ root_weights / len(root_weights))


@dataclass(frozen=True)
class _ContinuousDistribution(Distribution):
    """Everything is in z-scores on the model's scale, which have this `center` and `sd`.

    `residuals` and their mixture components, `labels`, are those of the fitted subjects.
    """

    model: ContinuousModel
    center: float
    sd: float
    bounds: Float64Array
    max_mean: float
    feature_mask: BoolArray | None
    coefficients: Float64Array
    log_sd: Float64Array
    mixture: Float64Array
    residuals: Float64Array
    labels: IntArray
    proposal: LocalProposal | None

    def _predict_means(self, design: Float32Array) -> Float64Array:
        features = append_nonlinear_terms(design, self.model.mean_terms)
        if self.feature_mask is not None:
            features = features[self.feature_mask]
        return predict_linear(self.coefficients, features)

    def _predict_log_sds(self, design: Float32Array) -> Float64Array:
        return predict_linear(self.log_sd, compute_terms(design, self.model.variance_terms))

    def sample_values(self, design: Float32Array, rng: np.random.Generator) -> FloatArray:
        means = self._predict_means(design).clip(max=self.max_mean)
        sds = np.ones_like(means)
        if self.model.variance_terms:
            sds *= np.exp(self._predict_log_sds(design))
        subject_count = design.shape[1]
        proposal = self.proposal or LocalProposal(
            np.full(subject_count, -1), np.ones(subject_count)
        )
        indices = proposal.fit_indices
        z_scores = sample_mixture_candidates(
            means.reshape(-1, len(indices)),
            sds.reshape(-1, len(indices)),
            self.mixture,
            self.bounds[0],
            self.bounds[1],
            self.residuals[indices],
            np.where(indices < 0, -1, self.labels[indices]),
            proposal.step_sizes,
            rng,
        )
        return self.model.scale.inverse(self.center + self.sd * z_scores.reshape(means.shape))

    def compute_log_densities(self, design: Float32Array, target: Float64Array) -> FloatArray:
        z_scores = (self.model.scale.forward(target) - self.center) / self.sd
        residuals = z_scores - self._predict_means(design)[0]
        if not self.model.variance_terms:
            return compute_mixture_log_densities(self.mixture, residuals)
        log_sds = self._predict_log_sds(design)
        return compute_mixture_log_densities(self.mixture, residuals * np.exp(-log_sds)) - log_sds


def select_continuous_model(
    data: ConditionalData, is_flexible: bool, uses_elastic_net: bool, rng: np.random.Generator
) -> ContinuousModel:
    """Select by BIC between the identity scale and the best other one.

    `is_flexible` allows nonlinear terms and a model of the variance.
    """
    scales = list_valid_scales(data.target) if data.support.low >= 0 else [IDENTITY_SCALE]

    def score_linear_normal_fit(scale: Scale) -> float:
        z_scores, log_jacobian = _standardize_on_scale(data.target, scale)
        return log_jacobian + compute_log_likelihood(
            _fit_residuals(data.design, z_scores, None, rng), None
        )

    best_scale = max(scales, key=score_linear_normal_fit) if len(scales) > 1 else IDENTITY_SCALE
    scored_models = [
        _build_model(data, scale, is_flexible, uses_elastic_net, rng)
        for scale in dict.fromkeys([IDENTITY_SCALE, best_scale])
    ]
    return max(scored_models, key=lambda scored: scored[0])[1]


def _standardize_on_scale(target: Float64Array, scale: Scale) -> tuple[Float64Array, float]:
    """Return z-scores on `scale`, and the sum of that transformation's log Jacobians."""
    values = scale.forward(target)
    center, sd = compute_center_and_scale(values)
    return (values - center) / sd, scale.log_jacobian(target).sum() - len(target) * np.log(sd)


def _fit_residuals(
    design: Float32Array,
    z_scores: Float64Array,
    root_weights: Float64Array | None,
    rng: np.random.Generator,
) -> Float64Array:
    gram = compute_gram_matrix(z_scores, design, root_weights)
    return z_scores - predict_linear(
        sample_linear_posterior(gram, _PRIOR_SD**-2, 0, rng)[0], design
    )


def _build_model(
    data: ConditionalData,
    scale: Scale,
    is_flexible: bool,
    uses_elastic_net: bool,
    rng: np.random.Generator,
) -> tuple[float, ContinuousModel]:
    """Return the BIC, as a penalized log-likelihood, and the model on `scale`."""
    z_scores, log_likelihood = _standardize_on_scale(data.target, scale)
    mean_terms = select_mean_terms(data.design, z_scores, data.is_forced) if is_flexible else []
    features = append_nonlinear_terms(data.design, mean_terms)
    residuals = _fit_residuals(features, z_scores, None, rng)

    variance_terms = select_variance_terms(data.design, residuals) if is_flexible else []
    log_sd = np.zeros(1 + len(variance_terms))
    if variance_terms:
        variance_features = compute_terms(data.design, variance_terms)
        log_sd[0] = np.log(np.abs(residuals).mean())
        for _ in range(_SCORING_STEP_COUNT):
            log_sd, _ = update_log_sd(variance_features, residuals, log_sd, rng)
        root_weights = _compute_root_weights(log_sd, variance_features)
        log_sds = predict_linear(log_sd, variance_features)
        residuals = _fit_residuals(features, z_scores, root_weights, rng) * np.exp(-log_sds)
        log_likelihood -= log_sds.sum()

    mixture = select_mixture(residuals, rng)
    log_likelihood += compute_log_likelihood(residuals, mixture)
    parameter_count = len(mean_terms) + len(variance_terms) + (scale is not IDENTITY_SCALE)
    limits = _compute_limits(data, scale)
    model = ContinuousModel(
        scale, limits, mean_terms, variance_terms, log_sd, mixture, uses_elastic_net
    )
    return log_likelihood - parameter_count * np.log(data.fit_count) / 2, model


def _compute_limits(data: ConditionalData, scale: Scale) -> tuple[float, float]:
    low, high = scale.forward(np.array([data.target.min(), data.target.max()]))
    width = high - low or np.inf
    low, high = low - IDENTITY_SCALE.headroom * width, high + scale.headroom * width
    if scale is LOG_SCALE and data.support.is_integer:
        low = max(low, np.log(_SMALLEST_ROUNDING_TO_ONE))
    return low, high
