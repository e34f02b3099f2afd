"""Weights for several predictions of one variable, from their errors on held-out cells."""

from itertools import product

import numpy as np
from scipy.special import softmax

from blockmiss.numerics.arrays import Float64Array

_GRID_STEPS = 10  # between the weights 0 and 1; the posterior mean interpolates
# Held-out cells repeat their subjects, and squared errors have heavy tails. So ten count as one.
_EFFECTIVE_SAMPLE_FRACTION = 0.1
_ERROR_FLOOR = 1e-4  # a mean squared error of z-scores below which blends count as equal
_POOLING_ROUNDS = 4  # EM iterations for the prior that all variables share


def estimate_blend_weights(grams: Float64Array, cell_counts: Float64Array) -> Float64Array:
    """Return weights of shape (variable_count, prediction_count). The mean gets 1 - their sum.

    `grams` holds each variable's Gram matrix of (truth, predictions...) over `cell_counts` cells.
    The result is a posterior mean over a grid of blends. The prior is estimated from all
    variables, so a variable with few cells gets the blend that suits the others.
    """
    grid = np.array(list(product(range(_GRID_STEPS + 1), repeat=grams.shape[1] - 1)))
    grid = grid[grid.sum(axis=1) <= _GRID_STEPS] / _GRID_STEPS
    contrasts = np.column_stack([np.ones(len(grid)), -grid])
    squared_errors = np.einsum("ga,vab,gb->vg", contrasts, grams, contrasts, optimize=True)
    mean_errors = squared_errors.clip(0) / np.maximum(cell_counts, 1)[:, None] + _ERROR_FLOOR
    log_likelihoods = -_EFFECTIVE_SAMPLE_FRACTION * cell_counts[:, None] / 2 * np.log(mean_errors)
    # Without any held-out cells, most of the weight goes to the predictions.
    base_prior = np.exp(3 * grid.sum(axis=1))
    prior = base_prior = base_prior / base_prior.sum()
    for _ in range(_POOLING_ROUNDS):
        posterior = softmax(log_likelihoods + np.log(prior), axis=1)
        prior = base_prior + posterior[cell_counts > 0].sum(axis=0)
    return posterior @ grid
