"""The readout, which converts conditional means of normal scores to imputed values.

A skewed variable's expectation also depends on its conditional SD. A binary's score is a linear
function of its probability. A categorical variable's levels are separated by discriminant
analysis, because a linear regression could never favor a middle level.
"""

import numpy as np
from scipy.special import softmax

from blockmiss.imputation.contract import LearnedArrays
from blockmiss.imputation.matrix import FeatureMatrix, Layout
from blockmiss.imputation.single.em import NormalFit
from blockmiss.imputation.single.normal_scores import (
    interpolate_expectations,
    tabulate_expectations,
)
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, FloatArray, IntArray
from blockmiss.numerics.bit_kernels import copy_where, find_set_bits
from blockmiss.numerics.lookup_tables import encode_patterns, list_patterns
from blockmiss.numerics.threads import map_in_parallel

_NEIGHBOR_COUNT = 6  # features whose missingness determines a cell's SD: 64 patterns
_PRIOR_CELL_COUNT = 5  # shrinks an estimate from few simulated cells to its default


def fit_readout(
    layout: Layout, knots: Float32Array, observed_counts: IntArray, fit: NormalFit
) -> LearnedArrays:
    """Return the arrays for `apply_readout`.

    They are each feature's neighbors (`nearest`), conditional SD per pattern (`spreads`) and
    expectation table (`surfaces`), and each categorical variable's residual covariance.
    """
    covariance = fit.normal.covariance
    neighbors, variances = _compute_pattern_variances(layout, covariance)
    learned = {}
    for index, variable in enumerate(layout.variables):
        features = layout.get_feature_slice(index)
        unobserved = np.flatnonzero(~fit.is_observed[features.start])
        residuals = fit.residuals[features, unobserved]
        if variable.feature_count > 1:
            products = residuals @ residuals.T + _PRIOR_CELL_COUNT * covariance[features, features]
            learned[f"residual_{index}"] = products / (len(unobserved) + _PRIOR_CELL_COUNT)
        else:  # calibrate to the simulation, since features beyond the neighbors explain some more
            pattern_codes = encode_patterns(fit.is_observed, neighbors[features.start], unobserved)
            expected_squares = variances[features.start][pattern_codes].sum()
            ratio = ((residuals**2).sum() + _PRIOR_CELL_COUNT) / (
                expected_squares + _PRIOR_CELL_COUNT
            )
            variances[features.start] *= ratio
    tables = map_in_parallel(
        lambda feature: tabulate_expectations(knots[feature], observed_counts[feature]),
        range(len(knots)),
    )
    return learned | {
        "nearest": neighbors,
        "spreads": np.sqrt(variances),
        "surfaces": np.array(tables, np.float32),
    }


def _compute_pattern_variances(
    layout: Layout, covariance: Float32Array
) -> tuple[IntArray, Float32Array]:
    """Return each feature's most correlated features, and its variance given each subset of them.

    The shapes are (feature_count, neighbor_count) and (feature_count, 2 ** neighbor_count).
    """
    is_usable = (
        layout.variable_indices[:, None] != layout.variable_indices
    ) & ~layout.find_marked_features("never")
    neighbor_count = min(_NEIGHBOR_COUNT, len(covariance))
    neighbors = np.argpartition(-np.abs(covariance) * is_usable, neighbor_count - 1, axis=1)[
        :, :neighbor_count
    ]
    cross_covariance = np.take_along_axis(covariance * is_usable, neighbors, axis=1)
    # One linear system per (feature, pattern). An unobserved neighbor gets a row of the identity.
    masks = (
        list_patterns(neighbor_count) * np.take_along_axis(is_usable, neighbors, axis=1)[:, None]
    )
    neighbor_covariance = covariance[neighbors[:, :, None], neighbors[:, None]][:, None]
    systems = neighbor_covariance * masks[..., None] * masks[..., None, :]
    systems = systems + np.eye(neighbor_count) * (1 - masks[..., None])
    right_sides = cross_covariance[:, None] * masks
    explained = np.vecdot(right_sides, np.linalg.solve(systems, right_sides[..., None])[..., 0])
    return neighbors, (covariance.diagonal()[:, None] - explained).clip(0).astype(np.float32)


def apply_readout(
    matrix: FeatureMatrix, learned: LearnedArrays, means: FloatArray, is_observed: BoolArray
) -> None:
    """Impute `matrix` in place. `means` and `is_observed` have the shape of its values."""

    def impute_variable(index: int) -> None:
        variable, features = matrix.variables[index], matrix.get_feature_slice(index)
        feature = features.start
        missing_indices = find_set_bits(matrix.missing[feature])
        if variable.feature_count > 1:
            probabilities = _compute_level_probabilities(
                matrix, learned, index, means[features, missing_indices]
            )
            z_scores = (probabilities - matrix.center[features, None]) / matrix.scale[
                features, None
            ]
            matrix.values[features, missing_indices] = z_scores
        elif variable.has_classes:
            copy_where(
                matrix.missing[feature], means[feature].astype(np.float32), matrix.values[feature]
            )
        else:
            pattern_codes = encode_patterns(
                is_observed, learned["nearest"][feature], missing_indices
            )
            standard_deviations = learned["spreads"][feature][pattern_codes]
            matrix.values[feature, missing_indices] = interpolate_expectations(
                learned["surfaces"][feature], means[feature][missing_indices], standard_deviations
            )

    map_in_parallel(
        impute_variable, np.unique(matrix.variable_indices[matrix.missing.any(axis=1)]).tolist()
    )


def _compute_level_probabilities(
    matrix: FeatureMatrix, learned: LearnedArrays, variable_index: int, means: FloatArray
) -> Float64Array:
    """Return probabilities that, like `means`, have shape (level_count, missing_count).

    By Bayes's rule, each is proportional to the level's frequency times the ratio of its
    conditional to its marginal density.
    """
    features = matrix.get_feature_slice(variable_index)
    zero_scores, one_scores = learned["knots"][features, 1, 0], learned["knots"][features, 1, -1]
    level_scores = zero_scores + np.diag(one_scores - zero_scores).astype(float)  # a row per level
    deviations = level_scores - learned["mean"][features].T
    marginal_covariance = learned["covariance"][features, features]
    marginal_distances = np.vecdot(deviations, np.linalg.solve(marginal_covariance, deviations.T).T)
    coefficients = np.linalg.solve(learned[f"residual_{variable_index}"], level_scores.T).T
    frequencies = matrix.center[features].clip(1e-9)
    intercepts = (
        np.log(frequencies) + (marginal_distances - np.vecdot(level_scores, coefficients)) / 2
    )
    return softmax(intercepts[:, None] + coefficients @ means, axis=0)
