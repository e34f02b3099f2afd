"""Compiled passes that standardize single features, and project them to their support.

A feature's margin is (mean, standard deviation, minimum z-score, maximum z-score).
"""

import numpy as np

from blockmiss.numerics.arrays import BitMask, Float32Array, Float64Array, FloatArray
from blockmiss.numerics.bit_kernels import copy_where, find_set_bits
from blockmiss.numerics.jit import compile_kernel


@compile_kernel
def compute_margin(values: FloatArray, observed: BitMask) -> Float64Array:
    """Return the margin of the `observed` values. A constant or empty feature has an SD of 1."""
    observed_values = values[find_set_bits(observed)]
    if len(observed_values) == 0:
        return np.array([0.0, 1.0, 0.0, 0.0])
    total, squares, minimum, maximum = 0.0, 0.0, observed_values[0], observed_values[0]
    for value in observed_values:
        total += value
        minimum, maximum = min(minimum, value), max(maximum, value)
    if minimum == maximum:
        return np.array([np.float64(minimum), 1.0, 0.0, 0.0])
    mean = total / len(observed_values)
    for value in observed_values:
        squares += (value - mean) ** 2
    scale = np.sqrt(squares / len(observed_values))
    return np.array([mean, scale, (minimum - mean) / scale, (maximum - mean) / scale])


@compile_kernel
def standardize_feature(
    values: FloatArray, observed: BitMask, margin: Float64Array, z_scores: Float32Array
) -> None:
    """Write the `z_scores` of the `observed` values, and 0 elsewhere."""
    mean, scale = margin[0], margin[1]
    unmasked = np.empty_like(z_scores)
    for subject in range(len(values)):
        unmasked[subject] = (values[subject] - mean) / scale
    z_scores[:] = 0
    copy_where(observed, unmasked, z_scores)


@compile_kernel
def project_variable(
    z_scores: Float32Array, missing: BitMask, margins: Float64Array, is_indicator: bool
) -> None:
    """Project one variable's `missing` cells to its range, to 0 or 1, or to one level, in place.

    `z_scores` has shape (feature_count, subject_count), and `margins` (feature_count, 4). Only a
    categorical variable has more than one feature.
    """
    feature_count, subject_count = z_scores.shape
    projected = np.empty(subject_count, np.float32)
    best_levels = np.zeros(subject_count if feature_count > 1 else 0, np.int32)
    if feature_count > 1:
        max_probabilities = np.full(subject_count, -np.inf)
        for level in range(feature_count):
            for subject in range(subject_count):
                probability = z_scores[level, subject] * margins[level, 1] + margins[level, 0]
                if probability > max_probabilities[subject]:
                    max_probabilities[subject], best_levels[subject] = probability, level
    for level in range(feature_count):
        row = z_scores[level]
        low, high = np.float32(margins[level, 2]), np.float32(margins[level, 3])
        if feature_count > 1:
            for subject in range(subject_count):
                projected[subject] = high if best_levels[subject] == level else low
        elif is_indicator:
            threshold = np.float32((0.5 - margins[0, 0]) / margins[0, 1])
            for subject in range(subject_count):
                projected[subject] = high if row[subject] >= threshold else low
        else:
            for subject in range(subject_count):
                projected[subject] = min(max(row[subject], low), high)
        copy_where(missing, projected, row)


@compile_kernel
def sum_errors(truth: Float32Array, estimates: Float32Array, mask: BitMask) -> Float64Array:
    """Return the sum and the sum of squares of `estimates` - `truth` where `mask` is set."""
    errors = np.zeros_like(truth)
    copy_where(mask, estimates - truth, errors)
    total, squares = 0.0, 0.0
    for subject in range(len(errors)):
        total += errors[subject]
        squares += errors[subject] * errors[subject]
    return np.array([total, squares])
