"""The transformation to normal scores, and a feature's expectation given that of its score."""

import numpy as np
from scipy.special import ndtr, ndtri

from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import Float32Array, FloatArray
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.latent import compute_normal_scores
from blockmiss.numerics.lookup_tables import interpolate_bilinear
from blockmiss.numerics.threads import map_in_parallel

_KNOT_COUNT = 100  # per feature, evenly spaced in the score so that the tails are resolved
# The axes of an expectation table. Saved imputers depend on them.
_MEAN_GRID = np.linspace(-4, 4, 65, dtype=np.float32)
_SD_GRID = np.linspace(0.04, 1, 7, dtype=np.float32)
_MAX_WINSORIZED_COUNT = 15  # per tail: a large sample estimates all but its last values well
_MAX_WINSORIZED_FRACTION = 0.01  # per tail, which limits the bias in a small sample


def find_knots(matrix: FeatureMatrix) -> Float32Array:
    """Return the knots of each feature's transformation, as (feature_count, 3, _KNOT_COUNT).

    The three rows are values, their normal scores, and the normal thresholds above them.
    """

    def find_feature_knots(feature: int) -> FloatArray:
        values = matrix.get_observed_values(feature)
        if not len(values):
            return np.zeros((3, _KNOT_COUNT))
        z_scores, levels, thresholds, increments = compute_normal_scores(values)
        level_scores = z_scores.min() + np.append(0, np.cumsum(increments))
        indices = np.arange(_KNOT_COUNT)
        if len(levels) > _KNOT_COUNT:
            indices = np.searchsorted(
                level_scores, np.linspace(level_scores[0], level_scores[-1], _KNOT_COUNT)
            )
        indices = indices.clip(max=len(levels) - 1)
        midpoints = (indices + np.append(indices[1:], indices[-1])) // 2
        return np.array(
            [levels[indices], level_scores[indices], np.append(thresholds, 0)[midpoints]]
        )

    return np.array(map_in_parallel(find_feature_knots, range(len(matrix.values))), np.float32)


def to_normal_scores(
    matrix: FeatureMatrix, knots: Float32Array, dtype: type = np.float32
) -> FloatArray:
    """Return normal scores in the shape of `matrix.values`, with 0 where unobserved."""
    z_scores: FloatArray = np.zeros_like(matrix.values, dtype)

    def transform_feature(feature: int) -> None:
        observed_indices = find_set_bits(matrix.observed[feature])
        values = matrix.values[feature][observed_indices]
        z_scores[feature, observed_indices] = np.interp(values, *knots[feature, :2])

    map_in_parallel(transform_feature, range(len(knots)))
    return z_scores


def tabulate_expectations(knots: Float32Array, observed_count: int) -> Float32Array:
    """Return one feature's expectation for each conditional SD (row) and mean of its score."""
    increments, thresholds = np.diff(knots[0]), knots[2, :-1]
    increments, thresholds = increments[increments > 0], thresholds[increments > 0]
    # A few extreme values would dominate the mean. Winsorize more as the conditional SD grows.
    tail_fraction = min(_MAX_WINSORIZED_COUNT / max(observed_count, 1), _MAX_WINSORIZED_FRACTION)
    limits = -ndtri(_SD_GRID[:, None] ** 2 * tail_fraction)
    minimums = knots[0, 0] + (thresholds < -limits) @ increments
    retained_increments = increments * (np.abs(thresholds) <= limits)
    exceedance_probabilities = ndtr((_MEAN_GRID[:, None] - thresholds) / _SD_GRID[:, None, None])
    return minimums[:, None] + np.matvec(exceedance_probabilities, retained_increments)


def interpolate_expectations(
    table: Float32Array, means: FloatArray, standard_deviations: FloatArray
) -> Float32Array:
    """Interpolate a `table` from `tabulate_expectations`."""
    row_positions = (standard_deviations - _SD_GRID[0]) / (_SD_GRID[1] - _SD_GRID[0])
    column_positions = (means - _MEAN_GRID[0]) / (_MEAN_GRID[1] - _MEAN_GRID[0])
    return interpolate_bilinear(table, row_positions, column_positions)
