"""Multinomial and ordinal logistic models.

`design` has shape (predictor_count, subject_count), and `levels` holds each subject's level index.
"""

import numpy as np
from scipy.special import expit

from blockmiss.numerics.arrays import Float64Array, FloatArray, IntArray


def compute_multinomial_probabilities(parameters: Float64Array, design: FloatArray) -> Float64Array:
    """Return probabilities of shape (level_count, subject_count).

    `parameters` holds an intercept and then the coefficients, for each level but the first.
    """
    coefficients = parameters.reshape(-1, len(design) + 1)
    logits = np.zeros((len(coefficients) + 1, design.shape[1]))
    logits[1:] = coefficients[:, :1] + coefficients[:, 1:] @ design
    weights = np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)


def compute_multinomial_derivatives(
    design: FloatArray, levels: IntArray, parameters: Float64Array
) -> tuple[float, Float64Array, Float64Array]:
    """Return the log-likelihood, its gradient and the information matrix."""
    probabilities = compute_multinomial_probabilities(parameters, design)
    subject_indices = np.arange(len(levels))
    full_design = np.vstack([np.ones(len(levels)), design])
    residuals = -probabilities
    residuals[levels, subject_indices] += 1
    weighted_designs = probabilities[1:, None] * full_design
    stacked = weighted_designs.reshape(len(parameters), -1)
    information = -(stacked @ stacked.T)
    for level, weighted_design in enumerate(weighted_designs):
        block = slice(level * len(full_design), (level + 1) * len(full_design))
        information[block, block] += weighted_design @ full_design.T
    log_likelihood = np.log(probabilities[levels, subject_indices]).sum()
    return log_likelihood, (residuals[1:] @ full_design.T).ravel(), information


def compute_ordinal_probabilities(parameters: Float64Array, design: FloatArray) -> Float64Array:
    """Return proportional-odds probabilities of shape (level_count, subject_count).

    `parameters` holds the thresholds and then the coefficients.
    """
    thresholds, coefficients = np.split(parameters, [len(parameters) - len(design)])
    cumulative = expit(np.sort(thresholds)[:, None] - coefficients @ design)
    return np.diff(cumulative, axis=0, prepend=0, append=1)


def compute_ordinal_derivatives(
    design: FloatArray, levels: IntArray, parameters: Float64Array
) -> tuple[float, Float64Array, Float64Array]:
    """Return the log-likelihood, its gradient and the information matrix."""
    threshold_count = len(parameters) - len(design)
    threshold_block, coefficient_block = slice(threshold_count), slice(threshold_count, None)
    thresholds = np.concatenate([[-np.inf], parameters[threshold_block], [np.inf]])
    linear_predictor = parameters[coefficient_block] @ design
    upper_logit = thresholds[levels + 1] - linear_predictor
    lower_logit = thresholds[levels] - linear_predictor
    upper, lower = expit(upper_logit), expit(lower_logit)
    probabilities = upper * expit(-lower_logit) - lower * expit(-upper_logit)  # upper - lower
    # First and negative second derivatives of the log probability with respect to the two logits.
    upper_gradient = upper * (1 - upper) / probabilities
    lower_gradient = -lower * (1 - lower) / probabilities
    upper_curvature = upper_gradient * (upper_gradient - 1 + 2 * upper)
    lower_curvature = lower_gradient * (lower_gradient - 1 + 2 * lower)
    cross_curvature = upper_gradient * lower_gradient

    # Shape (threshold_count, subject_count): whether a threshold bounds the subject's level.
    is_upper = levels == np.arange(threshold_count)[:, None]
    is_lower = levels == np.arange(1, threshold_count + 1)[:, None]
    gradient = np.append(
        is_upper @ upper_gradient + is_lower @ lower_gradient,
        -design @ (upper_gradient + lower_gradient),
    )
    diagonal = np.diag(is_upper @ upper_curvature + is_lower @ lower_curvature)
    superdiagonal = np.diag((is_upper @ cross_curvature)[1:], 1)
    cross_weights = is_upper * (upper_curvature + cross_curvature) + is_lower * (
        lower_curvature + cross_curvature
    )
    cross_block = -cross_weights @ design.T
    weights = upper_curvature + lower_curvature + 2 * cross_curvature
    information = np.empty((len(parameters),) * 2)
    information[threshold_block, threshold_block] = diagonal + superdiagonal + superdiagonal.T
    information[threshold_block, coefficient_block] = cross_block
    information[coefficient_block, threshold_block] = cross_block.T
    information[coefficient_block, coefficient_block] = design * weights @ design.T
    return np.log(probabilities).sum(), gradient, information
