"""The nearest correlation matrix (Higham, 2002)."""

import numpy as np
from scipy.linalg import eigh

from blockmiss.numerics.arrays import Float32Array, Float64Array, FloatArray

_MIN_EIGENVALUE = 1e-6  # keeps the result positive definite
_HISTORY_LENGTH = 6  # earlier iterates that Anderson acceleration combines
_MAX_STEPS = 200  # about ten are usually needed
_ADMM_PENALTY = 3  # on the constraint violation, as a multiple of the median weight


def compute_nearest_correlation_root(
    matrix: FloatArray, *, tolerance: float = 1e-3
) -> Float64Array:
    """Return F, with rows of unit length, such that F Fᵀ is the nearest correlation matrix.

    The solution is the positive part of `matrix` plus a diagonal. Anderson acceleration finds
    that diagonal in about ten eigendecompositions, at the precision of `matrix`. F is the
    symmetric root up to row scaling, so it does not depend on the signs of the eigenvectors.
    """
    shift = np.zeros(len(matrix))
    shifts: list[Float64Array] = []
    residuals: list[Float64Array] = []
    for _ in range(_MAX_STEPS):
        shifted = matrix.copy()
        shifted[np.diag_indices_from(shifted)] += shift.astype(matrix.dtype)
        eigenvalues, eigenvectors = eigh(
            shifted.T, driver="evd", overwrite_a=True, check_finite=False
        )
        eigenvalues = np.maximum(eigenvalues, _MIN_EIGENVALUE)
        residual = 1 - (eigenvectors**2 @ eigenvalues).astype(np.float64)
        if np.abs(residual).max() < tolerance:
            break
        shifts = [*shifts[-_HISTORY_LENGTH:], shift]
        residuals = [*residuals[-_HISTORY_LENGTH:], residual]
        shift = _compute_anderson_iterate(np.array(shifts), np.array(residuals))
    factor = eigenvectors.astype(np.float64) * eigenvalues.astype(np.float64) ** 0.25
    root = factor @ factor.T
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def _compute_anderson_iterate(shifts: Float64Array, residuals: Float64Array) -> Float64Array:
    """Return the combination of recent iterates, one per row, with the smallest residual."""
    iterates = shifts + residuals
    weights = np.linalg.lstsq(np.diff(residuals, axis=0).T, residuals[-1], rcond=1e-8)[0]
    return iterates[-1] - weights @ np.diff(iterates, axis=0)


def compute_weighted_nearest_correlation(
    matrix: Float32Array, weights: Float32Array, min_eigenvalue: float, max_steps: int = 40
) -> Float32Array:
    """Return the correlation matrix nearest to `matrix` under elementwise `weights`, by ADMM.

    Its eigenvalues are at least about `min_eigenvalue`. Each step costs one eigendecomposition.
    """
    weights = weights / np.float32(np.median(weights) * _ADMM_PENALTY)
    definite, dual = matrix, np.zeros_like(matrix)
    for _ in range(max_steps):
        primal = (weights * matrix + definite - dual) / (weights + 1)
        np.fill_diagonal(primal, 1)
        eigenvalues, eigenvectors = eigh(
            (primal + dual).T, driver="evd", overwrite_a=True, check_finite=False
        )
        factor = eigenvectors * np.sqrt(eigenvalues.clip(min_eigenvalue))
        definite = factor @ factor.T
        dual += primal - definite
        if np.abs(primal - definite).max() < min_eigenvalue:
            break
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return factor @ factor.T
