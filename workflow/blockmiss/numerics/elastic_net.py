"""Term selection by the elastic net, cross-validated from Gram matrices."""

import numpy as np

from blockmiss.numerics.arrays import BoolArray, Float64Array
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.ridge import compute_dot_product

_L1_RATIOS = (0.2, 0.5, 1.0)  # from nearly ridge to pure LASSO
_PENALTY_COUNT = 20  # the path ends at about a thousandth of the largest penalty
_PENALTY_RATIO = 0.7  # between successive penalties
_EARLY_STOPPING_ROUNDS = 3  # penalties without a lower validation loss
_TOLERANCE = 1e-5  # on the largest squared change of the fitted values in a pass
_MAX_PASSES = 100  # bounds the time on collinear terms


@compile_kernel
def _run_coordinate_descent(
    covariance: Float64Array,
    is_forced: BoolArray,
    penalty: float,
    l1_ratio: float,
    coefficients: Float64Array,
    gradient: Float64Array,
) -> None:
    """Solve one elastic net, updating `coefficients` and `gradient` in place.

    `covariance` has shape (term_count, term_count). `gradient` is each term's covariance with the
    current residuals. Forced terms are not penalized.
    """
    for _ in range(_MAX_PASSES):
        max_change = 0.0
        for term in range(len(coefficients)):
            term_penalty = 0.0 if is_forced[term] else penalty
            row = covariance[term]
            unpenalized = gradient[term] + row[term] * coefficients[term]
            shrunk = np.sign(unpenalized) * max(abs(unpenalized) - term_penalty * l1_ratio, 0.0)
            curvature = row[term] + term_penalty * (1 - l1_ratio) + 1e-6
            change = shrunk / curvature - coefficients[term]
            if change != 0:
                coefficients[term] += change
                max_change = max(max_change, row[term] * change**2)
                for other_term in range(len(gradient)):
                    gradient[other_term] -= change * row[other_term]
        if max_change < _TOLERANCE:
            return


@compile_kernel
def _compute_validation_loss(
    gram: Float64Array, means: Float64Array, coefficients: Float64Array
) -> float:
    """Return a fold's residual sum of squares. `means` are the training set's (target, terms)."""
    contrast = np.empty(len(gram))
    contrast[0] = compute_dot_product(means[1:], coefficients) - means[0]
    contrast[1], contrast[2:] = 1, -coefficients
    loss = 0.0
    for index in range(len(gram)):
        if contrast[index] != 0:
            loss += contrast[index] * compute_dot_product(gram[index], contrast)
    return loss


@compile_kernel
def _search_penalty_path(
    fold_grams: Float64Array, is_forced: BoolArray, l1_ratio: float
) -> tuple[float, BoolArray]:
    """Return the minimum cross-validated loss at `l1_ratio`, and the terms selected there.

    Model i omits fold i, and the last model uses all folds.
    """
    fold_count, term_count, total_gram = len(fold_grams), len(is_forced), fold_grams.sum(axis=0)
    model_count = fold_count + 1
    covariances = np.empty((model_count, term_count, term_count))
    means = np.empty((model_count, term_count + 1))
    coefficients = np.zeros((model_count, term_count))
    gradients = np.empty((model_count, term_count))
    for model in range(model_count):
        gram = total_gram - fold_grams[model] if model < fold_count else total_gram
        mean = means[model] = gram[0, 1:] / gram[0, 0]
        for term in range(term_count):
            gradients[model, term] = gram[1, 2 + term] / gram[0, 0] - mean[0] * mean[1 + term]
            for other in range(term_count):
                covariances[model, term, other] = (
                    gram[2 + term, 2 + other] / gram[0, 0] - mean[1 + term] * mean[1 + other]
                )
    # The path starts at the smallest penalty that selects only the forced terms.
    _run_coordinate_descent(
        covariances[-1], is_forced, 1e9, l1_ratio, coefficients[-1], gradients[-1]
    )
    max_penalty = np.abs(gradients[-1]).max() / l1_ratio
    best_loss, best_step, is_selected = np.inf, 0, is_forced.copy()
    for step in range(_PENALTY_COUNT):
        loss, penalty = 0.0, max_penalty * _PENALTY_RATIO**step
        for model in range(model_count):
            _run_coordinate_descent(
                covariances[model],
                is_forced,
                penalty,
                l1_ratio,
                coefficients[model],
                gradients[model],
            )
            if model < fold_count:
                loss += _compute_validation_loss(
                    fold_grams[model], means[model], coefficients[model]
                )
        if loss < best_loss:
            best_loss, best_step, is_selected = loss, step, is_forced | (coefficients[-1] != 0)
        if step - best_step >= _EARLY_STOPPING_ROUNDS:
            break
    return best_loss, is_selected


def select_elastic_net_terms(fold_grams: Float64Array, is_forced: BoolArray) -> BoolArray:
    """Return a mask of the terms with minimum cross-validated loss, forced terms included.

    `fold_grams` has shape (fold_count, 2 + term_count, 2 + term_count): each fold's Gram matrix
    of (ones, target, terms...).
    """
    paths = [_search_penalty_path(fold_grams, is_forced, l1_ratio) for l1_ratio in _L1_RATIOS]
    return min(paths, key=lambda path: path[0])[1]
