"""The oracle: each missing cell's conditional mean under the true generating distribution.

An observed continuous value determines its latent normal variable exactly. An observed level or
point mass only restricts it to an interval. Expectation propagation (EP) conditions on those
intervals, and is nearly exact. The oracle ignores the missingness mask, which loses no information
if blocks depend only on observed values.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import log_ndtr, ndtri

from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray
from blockmiss.numerics.bits import pack_bits, unpack_bits
from blockmiss.numerics.threads import map_in_parallel
from blockmiss.studies.simulation.losses import Losses, accumulate_errors
from blockmiss.synthesis.datasets import Twin
from blockmiss.synthesis.margins import Margin

_EP_ITERATIONS = 8  # the sites' initial values then have a weight of 0.4 ** 8 < 0.001
_EP_STEP_SIZE = 0.6  # damps the parallel site updates, which can oscillate at a step of 1
_MAX_BOUND = 40  # standard deviations; replaces infinite bounds, as the density underflows here
# Equiprobable quantiles of the standard normal, for integrating over a marginal distribution.
_QUADRATURE_NODES = ndtri((np.arange(200) + 0.5) / 200)


def compute_oracle_losses(synthetic: Twin, mechanism: str, max_subjects: int) -> Losses:
    """Return the oracle's losses under `mechanism`, on the first `max_subjects` subjects."""
    predictions = compute_oracle_predictions(synthetic, mechanism, max_subjects)
    sample_size = predictions.shape[1]
    subject_count = synthetic.truth.subject_count
    sample_mask = pack_bits(np.arange(subject_count) < sample_size)
    padded_predictions = np.zeros(subject_count, np.float32)

    def get_predictions(variable_index: int) -> Float32Array:
        padded_predictions[:sample_size] = predictions[variable_index]
        return padded_predictions

    sums, confusion = accumulate_errors(
        synthetic.truth,
        get_predictions,
        synthetic.masks[mechanism] & sample_mask,
        synthetic.blocks[mechanism],
    )
    return Losses(sums, confusion)


def compute_oracle_predictions(synthetic: Twin, mechanism: str, max_subjects: int) -> Float64Array:
    """Return encoded predictions for the first subjects, with shape (variable_count, sample_size).

    The predicted class has the largest ratio of conditional to marginal probability. That decision
    rule maximizes balanced accuracy.
    """
    is_observed, lower, upper = _compute_latent_bounds(synthetic, mechanism, max_subjects)
    sample_size = is_observed.shape[1]
    is_nonlinear = np.array([bool(margin.shares) for margin in synthetic.margins])

    def compute_subject_moments(index: int) -> tuple[Float64Array, Float64Array]:
        return compute_conditional_moments(
            synthetic.covariance,
            is_observed[:, index],
            lower[:, index],
            upper[:, index],
            needs_variance=is_nonlinear,
        )

    moments = map_in_parallel(compute_subject_moments, range(sample_size))
    means, standard_deviations = np.transpose(moments, (1, 2, 0))

    predictions = np.empty((len(synthetic.truth.variables), sample_size))
    for variable_index, variable in enumerate(synthetic.truth.variables):
        latent_indices = np.flatnonzero(synthetic.owner == variable_index)
        margins = [synthetic.margins[index] for index in latent_indices]
        expectations = np.array(
            [
                _compute_expected_values(margin, means[index], standard_deviations[index])
                for margin, index in zip(margins, latent_indices, strict=True)
            ]
        )
        if not variable.has_classes:
            predictions[variable_index] = expectations[0]
            continue
        marginal_means = np.array([[np.dot(margin.shares, margin.means)] for margin in margins])
        marginal_probabilities = _compute_class_probabilities(marginal_means).clip(1e-12)
        ratios = _compute_class_probabilities(expectations) / marginal_probabilities
        # A binary variable's indicator is 1 for class 1, so its two rows are in reverse order.
        is_categorical = variable.kind == "categorical"
        predictions[variable_index] = ratios.argmax(0) if is_categorical else ratios.argmin(0)
    return predictions


def _compute_latent_bounds(
    synthetic: Twin, mechanism: str, max_subjects: int
) -> tuple[BoolArray, Float64Array, Float64Array]:
    """Return which latent variables are observed, and their lower and upper bounds.

    All three have shape (latent_count, sample_size). The bounds of an exact value are equal.
    """
    latent = synthetic.latent[:, :max_subjects].astype(np.float64)
    is_observed = unpack_bits(synthetic.apply_mask(mechanism).observed, latent.shape[1])[
        synthetic.owner
    ]
    lower, upper = latent.copy(), latent.copy()
    for index, margin in enumerate(synthetic.margins):
        is_censored = margin.is_point_mass(latent[index])
        if is_censored.any():
            bin_indices = margin.find_bins(latent[index, is_censored])
            lower[index, is_censored] = margin.bin_edges[bin_indices]
            upper[index, is_censored] = margin.bin_edges[bin_indices + 1]
        if index > 0 and synthetic.owner[index] == synthetic.owner[index - 1]:
            # A categorical variable's class is its first indicator that equals 1, so the data
            # contain no information on the later indicators.
            previous_indicators = synthetic.margins[index - 1].transform_normals(latent[index - 1])
            is_observed[index] = is_observed[index - 1] & (previous_indicators == 0)
    return is_observed, lower, upper


def _compute_expected_values(
    margin: Margin, means: Float64Array, standard_deviations: Float64Array
) -> FloatArray:
    """Return the expectation of a normal variable after `margin`. All shapes are (sample_size,)."""
    if not margin.shares:  # the identity transformation
        return means
    nodes = means[:, None] + standard_deviations[:, None] * _QUADRATURE_NODES
    return margin.transform_normals(nodes).mean(axis=1)


def _compute_class_probabilities(indicator_probabilities: FloatArray) -> FloatArray:
    """Return the probability that each indicator is the first to equal 1, and that none does.

    `indicator_probabilities` has shape (class_count - 1, sample_size), and the result has shape
    (class_count, sample_size). The indicators are treated as independent.
    """
    ones = np.ones((1, indicator_probabilities.shape[1]))
    survival = np.vstack([ones, (1 - indicator_probabilities).cumprod(axis=0)])
    return np.vstack([indicator_probabilities, ones]) * survival


def compute_conditional_moments(
    covariance: Float64Array,
    is_observed: BoolArray,
    lower: Float64Array,
    upper: Float64Array,
    needs_variance: BoolArray,
) -> tuple[Float64Array, Float64Array]:
    """Return the conditional means and standard deviations of one subject's latent variables.

    The variables are normal with mean 0 and `covariance`, and each that `is_observed` lies between
    `lower` and `upper`. All vectors have shape (latent_count,). A standard deviation is computed
    only for censored variables and for missing ones where `needs_variance`; the others are 1.
    """
    exact_indices = np.flatnonzero(is_observed & (lower == upper))
    censored_indices = np.flatnonzero(is_observed & (lower < upper))
    target_indices = np.append(censored_indices, np.flatnonzero(~is_observed & needs_variance))

    # Condition on the exact values.
    exact_covariance = covariance[exact_indices]  # (exact_count, latent_count)
    factor = cholesky(exact_covariance[:, exact_indices], lower=True, check_finite=False)
    right_hand_sides = np.column_stack([lower[exact_indices], exact_covariance[:, target_indices]])
    whitened = solve_triangular(factor, right_hand_sides, lower=True, check_finite=False)
    whitened_values, loadings = whitened[:, 0], whitened[:, 1:]
    means = solve_triangular(factor.T, whitened_values, check_finite=False) @ exact_covariance
    variances = np.ones(len(is_observed))
    variances[target_indices] = covariance.diagonal()[target_indices] - (loadings**2).sum(axis=0)

    # Condition on the intervals. The censored variables come first in `target_indices`.
    if censored_count := len(censored_indices):
        censored_loadings = loadings[:, :censored_count]
        residual_covariance = (
            covariance[np.ix_(censored_indices, target_indices)] - censored_loadings.T @ loadings
        )
        weights, precision_root = _run_expectation_propagation(
            residual_covariance[:, :censored_count],
            lower[censored_indices] - means[censored_indices],
            upper[censored_indices] - means[censored_indices],
        )
        exact_weights = solve_triangular(factor.T, censored_loadings @ weights, check_finite=False)
        means += weights @ covariance[censored_indices] - exact_weights @ exact_covariance
        variances[target_indices] -= ((precision_root @ residual_covariance) ** 2).sum(axis=0)
    return means, np.sqrt(variances.clip(0))


def _run_expectation_propagation(
    covariance: Float64Array, lower: Float64Array, upper: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Approximate N(0, Σ), truncated to [`lower`, `upper`], by a normal. Σ is `covariance`.

    Returns w of shape (size,) and R of shape (size, size). The approximation has mean Σ w and
    covariance Σ - Σ Rᵀ R Σ.
    """
    size = len(lower)
    identity = np.eye(size)
    # The natural parameters of the sites: precision, and precision times mean.
    site_precisions, site_shifts = np.zeros(size), np.zeros(size)
    means, variances = np.zeros(size), covariance.diagonal()
    for _ in range(_EP_ITERATIONS):
        cavity_variances = 1 / np.maximum(1 / variances - site_precisions, 1e-9)
        cavity_means = cavity_variances * (means / variances - site_shifts)
        cavity_scales = np.sqrt(cavity_variances)
        standardized_means, variance_ratios = _compute_truncated_moments(
            (lower - cavity_means) / cavity_scales, (upper - cavity_means) / cavity_scales
        )
        tilted_means = cavity_means + standardized_means * cavity_scales
        matched_precisions = (1 / variance_ratios - 1) / cavity_variances
        matched_shifts = (tilted_means / variance_ratios - cavity_means) / cavity_variances
        site_precisions += _EP_STEP_SIZE * (matched_precisions - site_precisions)
        site_shifts += _EP_STEP_SIZE * (matched_shifts - site_shifts)

        scales = np.sqrt(site_precisions)
        factor = cholesky(
            identity + scales[:, None] * covariance * scales, lower=True, check_finite=False
        )
        precision_root = solve_triangular(factor, np.diag(scales), lower=True, check_finite=False)
        reduction_root = precision_root @ covariance
        weights = site_shifts - precision_root.T @ (reduction_root @ site_shifts)
        means = covariance @ weights
        variances = (covariance.diagonal() - (reduction_root**2).sum(axis=0)).clip(1e-12)
    return weights, precision_root


def _compute_truncated_moments(
    lower: Float64Array, upper: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the mean and variance of a standard normal truncated to [`lower`, `upper`].

    Each interval is reflected into the lower tail, where `log_ndtr` is most accurate.
    """
    lower = lower.clip(-_MAX_BOUND, _MAX_BOUND - 0.1)  # the offset keeps the interval non-empty
    upper = upper.clip(-_MAX_BOUND + 0.1, _MAX_BOUND)
    signs = np.where(lower + upper > 0, -1, 1)
    lower, upper = np.sort([signs * lower, signs * upper], axis=0)
    log_mass = log_ndtr(upper) + np.log1p(-np.exp(log_ndtr(lower) - log_ndtr(upper)))
    lower_density, upper_density = (
        np.exp(-(bound**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for bound in (lower, upper)
    )
    means = lower_density - upper_density
    variances = 1 + lower * lower_density - upper * upper_density - means**2
    return signs * means, variances.clip(1e-4, 1)
