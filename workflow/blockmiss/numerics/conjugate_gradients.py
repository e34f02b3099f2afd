"""The elementwise part of conjugate gradients, with one linear system per subject."""

import numpy as np

from blockmiss.numerics.arrays import FloatArray, IntArray
from blockmiss.numerics.jit import compile_kernel


@compile_kernel
def run_conjugate_gradient_step(
    product: FloatArray,
    active_features: IntArray,
    mask: FloatArray,
    direction: FloatArray,
    residual: FloatArray,
    squared_norms: FloatArray,
    tolerances: FloatArray,
    means: FloatArray,
) -> None:
    """Update `means`, `residual`, `squared_norms` and `direction` in place, by one step.

    `product`, the covariance times `direction`, and `means` have shape (feature_count,
    subject_count). `direction`, `residual` and the 0/1 `mask` have shape (len(active_features),
    subject_count). A subject has converged once its residual's squared norm is at most its entry
    in `tolerances`.
    """
    subject_count = len(squared_norms)
    step_sizes = np.zeros_like(squared_norms)
    new_squared_norms = np.zeros_like(squared_norms)
    direction_weights = np.zeros_like(squared_norms)
    for row, feature in enumerate(active_features):
        for subject in range(subject_count):
            step_sizes[subject] += direction[row, subject] * product[feature, subject]
    for subject in range(subject_count):
        curvature, squared_norm = step_sizes[subject], squared_norms[subject]
        step_sizes[subject] = (
            squared_norm / curvature if squared_norm > tolerances[subject] and curvature > 0 else 0
        )
    for feature in range(len(product)):
        for subject in range(subject_count):
            means[feature, subject] += step_sizes[subject] * product[feature, subject]
    for row, feature in enumerate(active_features):
        for subject in range(subject_count):
            residual[row, subject] -= (
                step_sizes[subject] * product[feature, subject] * mask[row, subject]
            )
            new_squared_norms[subject] += residual[row, subject] * residual[row, subject]
    for subject in range(subject_count):
        direction_weights[subject] = (
            new_squared_norms[subject] / squared_norms[subject] if step_sizes[subject] else 0
        )
        squared_norms[subject] = new_squared_norms[subject]
    for row in range(len(active_features)):
        for subject in range(subject_count):
            direction[row, subject] = (
                residual[row, subject] + direction_weights[subject] * direction[row, subject]
            )
