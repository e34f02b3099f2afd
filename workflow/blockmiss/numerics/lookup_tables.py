"""Indexing tables by missingness pattern, and interpolating in them."""

import numpy as np

from blockmiss.numerics.arrays import BoolArray, Float32Array, FloatArray, IntArray
from blockmiss.numerics.jit import compile_kernel


def list_patterns(feature_count: int) -> IntArray:
    """Return the bits of every pattern code, with shape (2 ** feature_count, feature_count)."""
    return np.arange(2**feature_count)[:, None] >> np.arange(feature_count) & 1


@compile_kernel
def encode_patterns(
    is_observed: BoolArray, feature_indices: IntArray, subject_indices: IntArray
) -> IntArray:
    """Return one byte per selected subject, whose bit i says if feature_indices[i] is observed.

    `is_observed` has shape (feature_count, subject_count).
    """
    codes = np.zeros(len(subject_indices), np.uint8)
    for bit, feature in enumerate(feature_indices):
        for index, subject in enumerate(subject_indices):
            codes[index] |= np.uint8(is_observed[feature, subject]) << bit
    return codes


@compile_kernel
def interpolate_bilinear(
    table: Float32Array, row_positions: FloatArray, column_positions: FloatArray
) -> Float32Array:
    """Interpolate `table` at fractional indices, which are clipped to its bounds."""
    values = np.empty(len(row_positions), np.float32)
    row_count, column_count = table.shape
    for index in range(len(values)):
        y = min(max(row_positions[index], 0.0), row_count - 1.000001)
        x = min(max(column_positions[index], 0.0), column_count - 1.000001)
        row, column = int(y), int(x)
        upper_left, lower_left = table[row, column], table[row + 1, column]
        upper = upper_left + (x - column) * (table[row, column + 1] - upper_left)
        lower = lower_left + (x - column) * (table[row + 1, column + 1] - lower_left)
        values[index] = upper + (y - row) * (lower - upper)
    return values
