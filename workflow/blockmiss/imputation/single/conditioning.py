"""Gaussian conditional means for many subjects at once, each with its own missingness pattern."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from blockmiss.numerics.arrays import BoolArray, FloatArray, IntArray
from blockmiss.numerics.conjugate_gradients import run_conjugate_gradient_step
from blockmiss.numerics.threads import map_in_parallel, split_range

_BATCH_SIZE = 512  # subjects solved together: enough for BLAS's full speed


@dataclass(frozen=True)
class LowRankCovariance:
    """The covariance I + L Lᵀ, stored as its `loadings` L of shape (feature_count, rank)."""

    loadings: FloatArray

    def multiply_columns(self, feature_indices: IntArray, weights: FloatArray) -> FloatArray:
        """Return covariance[:, feature_indices] @ weights."""
        product = self.loadings @ (self.loadings[feature_indices].T @ weights)
        product[feature_indices] += weights
        return product


def compute_conditional_means(
    covariance: FloatArray | LowRankCovariance,
    values: FloatArray,
    is_observed: BoolArray,
    max_steps: int,
    tolerance: float = 1e-5,
) -> FloatArray:
    """Return every cell's mean given its subject's observed `values`, under a zero-mean normal.

    `values`, `is_observed` and the result have shape (feature_count, subject_count). A subject has
    converged once its residual norm is `tolerance` times the initial one. The default is about the
    limit of float32.
    """
    means = np.empty_like(values)
    # Subjects who miss the same block are batched together, so their products can omit it.
    order = np.argsort(is_observed.sum(axis=0, dtype=np.uint32), kind="stable")

    def process_batch(batch: slice) -> None:
        subject_indices = np.sort(order[batch])
        batch_values, batch_mask = (
            values.take(subject_indices, axis=1),
            is_observed.take(subject_indices, axis=1),
        )
        means[:, subject_indices] = _run_conjugate_gradients(
            covariance, batch_values, batch_mask, max_steps, tolerance
        )

    map_in_parallel(process_batch, split_range(len(order), _BATCH_SIZE))
    return means


def _run_conjugate_gradients(
    covariance: FloatArray | LowRankCovariance,
    values: FloatArray,
    is_observed: BoolArray,
    max_steps: int,
    tolerance: float,
) -> FloatArray:
    """Return Σ w per subject, where Σ[observed, observed] w = values[observed].

    Each step is one matrix product for all subjects.
    """
    active_features = np.flatnonzero(is_observed.any(axis=1))
    multiply: Callable[[FloatArray], FloatArray]
    if isinstance(covariance, LowRankCovariance):
        multiply = partial(covariance.multiply_columns, active_features)
    else:  # the matrix is symmetric, and rows are faster to gather than columns
        active_rows = (
            covariance if len(active_features) == len(values) else covariance[active_features]
        )
        multiply = partial(np.matmul, active_rows.T)
    mask = is_observed[active_features].astype(values.dtype)
    residual = values[active_features] * mask
    direction, squared_norms = residual.copy(), np.einsum("ij,ij->j", residual, residual)
    means, tolerances = np.zeros_like(values), tolerance**2 * squared_norms
    for _ in range(max_steps):
        if not (squared_norms > tolerances).any():
            break
        run_conjugate_gradient_step(
            multiply(direction),
            active_features,
            mask,
            direction,
            residual,
            squared_norms,
            tolerances,
            means,
        )
    return means
