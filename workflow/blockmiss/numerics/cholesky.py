"""The Cholesky factorization of small matrices, for use inside kernels."""

import numpy as np

from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.ridge import compute_dot_product


@compile_kernel
def factorize_cholesky(matrix: Float64Array) -> Float64Array:
    """Overwrite `matrix` with its lower factor, and return it.

    Pivots have a lower bound, because a matrix summed in float32 may not be positive definite.
    """
    for index in range(len(matrix)):
        row = matrix[index]
        for column in range(index):
            product = compute_dot_product(row[:column], matrix[column][:column])
            row[column] = (row[column] - product) / matrix[column, column]
        pivot = row[index] - compute_dot_product(row[:index], row[:index])
        row[index] = np.sqrt(max(pivot, 1e-6 * row[index], 1e-12))
        row[index + 1 :] = 0
    return matrix


@compile_kernel
def solve_cholesky(factor: Float64Array, right_side: Float64Array) -> Float64Array:
    """Return the vector x for which factor @ factor.T @ x = `right_side`."""
    solution = right_side.copy()
    for row in range(len(right_side)):
        product = compute_dot_product(factor[row][:row], solution[:row])
        solution[row] = (solution[row] - product) / factor[row, row]
    for row in range(len(right_side) - 1, -1, -1):
        solution[row] /= factor[row, row]
        for column in range(row):
            solution[column] -= factor[row, column] * solution[row]
    return solution
