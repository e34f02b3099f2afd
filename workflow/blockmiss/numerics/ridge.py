"""Bayesian ridge regression from a Gram matrix, with scikit-learn's default priors and stopping.

The evidence updates need only solves and traces of (G + rI)⁻¹. In tridiagonal form both take
O(k), and the reduction to that form costs a quarter of an eigendecomposition.
"""

import numpy as np

from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.jit import compile_kernel

_HYPERPRIOR = 1e-6  # BayesianRidge's alpha_1, alpha_2, lambda_1 and lambda_2
_TOLERANCE = 1e-3  # BayesianRidge's tol
_MAX_UPDATES = 300  # BayesianRidge's max_iter
_ROW_ALIGNMENT = 16  # rows are padded to a multiple of this, so vector loops have no remainder
_ROUNDING_ERROR = 2e-7  # relative error of a Gram matrix summed in float32


@compile_kernel
def compute_dot_product(left: Float64Array, right: Float64Array) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@compile_kernel
def _reduce_to_tridiagonal(matrix: Float64Array, size: int) -> Float64Array:
    """Apply Householder's reduction to the zero-padded `matrix`, and return the off-diagonal.

    Afterwards `matrix` holds the diagonal, and to the right of it each step's unit reflector. A
    reflection is the update A - v wᵀ - w vᵀ. One pass applies it and computes the next v and w.
    """
    off_diagonal, width = np.zeros(size), matrix.shape[1]
    v, w, next_v, next_w = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width)
    for step in range(size):
        start, pivot_row = step // _ROW_ALIGNMENT * _ROW_ALIGNMENT, matrix[step]
        for column in range(step, size):
            pivot_row[column] -= v[step] * w[column] + w[step] * v[column]
        reflector = pivot_row[step + 1 : size]
        norm = np.sqrt(compute_dot_product(reflector, reflector))
        if norm > 0:
            off_diagonal[step] = -norm if reflector[0] > 0 else norm
            reflector[0] -= off_diagonal[step]
            reflector *= 1 / np.sqrt(compute_dot_product(reflector, reflector))
        next_v[: step + 1], next_v[step + 1 :], next_w[: step + 1] = 0, pivot_row[step + 1 :], 0
        v_tail, w_tail, next_v_tail = v[start:], w[start:], next_v[start:]
        for index in range(step + 1, size):
            row, v_entry, w_entry, total = matrix[index][start:], v[index], w[index], 0.0
            for column in range(len(row)):
                updated = row[column] - (v_entry * w_tail[column] + w_entry * v_tail[column])
                row[column] = updated
                total += updated * next_v_tail[column]
            next_w[index] = 2 * total
        projection = compute_dot_product(next_w, next_v)
        for index in range(step + 1, size):
            next_w[index] -= projection * next_v[index]
        v, w, next_v, next_w = next_v, next_w, v, w
    return off_diagonal


@compile_kernel
def _apply_reflectors(reflectors: Float64Array, rotated: Float64Array) -> Float64Array:
    """Return the `rotated` coefficients in the original basis."""
    coefficients = rotated.copy()
    for step in range(len(coefficients) - 1, -1, -1):
        reflector, tail = reflectors[step][step + 1 : len(coefficients) + 1], coefficients[step:]
        projection = 2 * compute_dot_product(reflector, tail)
        for index in range(len(reflector)):
            tail[index] -= projection * reflector[index]
    return coefficients


@compile_kernel
def _find_min_ridge(matrix: Float64Array, off_diagonal: Float64Array, ridge: float) -> float:
    """Double `ridge` until half of it makes the predictors' matrix positive definite.

    Rounding can give collinear predictors a negative eigenvalue.
    """
    for _ in range(60):
        pivot = matrix[1, 1] + ridge / 2
        for index in range(2, len(matrix)):
            if pivot > 0:
                pivot = matrix[index, index] + ridge / 2 - off_diagonal[index - 1] ** 2 / pivot
        if pivot > 0:
            break
        ridge *= 2
    return ridge


@compile_kernel
def _solve_tridiagonal(
    matrix: Float64Array, off_diagonal: Float64Array, ridge: float
) -> tuple[Float64Array, float]:
    """Return the rotated coefficients and the effective number of parameters at `ridge`."""
    predictor_count = len(matrix) - 1
    pivots, coefficients = np.empty(predictor_count), np.empty(predictor_count)
    trace, derivative = 0.0, 0.0
    for index in range(predictor_count - 1, -1, -1):
        ratio = off_diagonal[index + 1] / pivots[index + 1] if index < predictor_count - 1 else 0.0
        pivots[index] = matrix[index + 1, index + 1] + ridge - ratio * off_diagonal[index + 1]
        derivative = 1 + ratio * ratio * derivative
        trace += derivative / pivots[index]
    previous = -1.0
    for index in range(predictor_count):
        previous = coefficients[index] = -off_diagonal[index] * previous / pivots[index]
    return coefficients, max(predictor_count - ridge * trace, 0.0)


@compile_kernel
def fit_bayesian_ridge(gram: Float64Array) -> Float64Array:
    """Return the intercept and coefficients, from the `gram` of (ones, target, predictors...)."""
    subject_count, sums = gram[0, 0], gram[0, 1:]
    size = len(sums)
    matrix = np.zeros((size, -(-size // _ROW_ALIGNMENT) * _ROW_ALIGNMENT))
    max_diagonal = 0.0
    for row in range(size):
        max_diagonal = max(max_diagonal, gram[row + 1, row + 1])
        for column in range(size):
            matrix[row, column] = (
                gram[row + 1, column + 1] - sums[row] * sums[column] / subject_count
            )
    total_squares = matrix[0, 0]
    # The target stays at index 0, and covaries with only the first rotated predictor.
    off_diagonal = _reduce_to_tridiagonal(matrix, size)

    ridge = total_squares / subject_count + 2.2e-16
    min_ridge = _find_min_ridge(matrix, off_diagonal, _ROUNDING_ERROR * max_diagonal)
    coefficients, has_converged = np.zeros(size - 1), False
    for update in range(_MAX_UPDATES + 1):
        ridge = max(ridge, min_ridge)
        rotated, effective_count = _solve_tridiagonal(matrix, off_diagonal, ridge)
        previous, coefficients = coefficients, _apply_reflectors(matrix, rotated)
        if has_converged:
            break
        squared_norm = compute_dot_product(rotated, rotated)
        residual_squares = max(
            total_squares - off_diagonal[0] * rotated[0] - ridge * squared_norm, 0.0
        )
        prior_precision = (effective_count + 2 * _HYPERPRIOR) / (squared_norm + 2 * _HYPERPRIOR)
        degrees_of_freedom = max(subject_count - effective_count, 0.0)
        noise_precision = (degrees_of_freedom + 2 * _HYPERPRIOR) / (
            residual_squares + 2 * _HYPERPRIOR
        )
        ridge = prior_precision / noise_precision
        change = 0.0
        for index in range(size - 1):
            change += abs(coefficients[index] - previous[index])
        has_converged = update > 0 and change < _TOLERANCE

    parameters = np.empty(size)
    parameters[0] = sums[0] / subject_count
    for index in range(1, size):
        parameters[index] = coefficients[index - 1]
        parameters[0] -= parameters[index] * sums[index] / subject_count
    return parameters
