"""Masking of individual values, which a variable's mean, SD, range or quantiles would disclose."""

from dataclasses import replace

import numpy as np

from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import Float64Array, FloatArray

# The smallest group in which no subject can derive another's value from the group's mean.
_MIN_GROUP_SIZE = 3
# The limit of a tail beyond its outermost group, in distances between the two outermost groups.
# An exponential tail seldom extends further.
_TAIL_LIMIT = 4.0


def winsorize_variable(
    variable: Variable, coded: FloatArray, min_subjects: int
) -> tuple[Variable, FloatArray]:
    """Winsorize both tails of a continuous variable, and standardize it again.

    `coded` has shape (subject_count,), with NaN where unobserved. Each tail's limit is estimated
    from groups of `min_subjects`. Any other kind of variable is returned unchanged.
    """
    if variable.kind != "continuous":
        return variable, coded
    values = coded.astype(float)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    group_size = max(min_subjects, _MIN_GROUP_SIZE)
    if len(order) >= 2 * group_size:
        values[order[::-1]] = _clip_upper_tail(values[order[::-1]], group_size)
        values[order] = -_clip_upper_tail(-values[order], group_size)
    return standardize_values(variable, values)


def aggregate_neighbors(
    variable: Variable, coded: FloatArray, min_subjects: int
) -> tuple[Variable, FloatArray]:
    """Winsorize, then replace each value by the mean of at least `min_subjects` adjacent ones.

    This is microaggregation. `coded` has the observed values of a continuous variable.
    """
    value_count = len(coded)
    variable, values = winsorize_variable(variable, coded, min(min_subjects, value_count // 2))
    order = np.argsort(values)
    group_count = max(value_count // min_subjects, 1)
    groups = np.arange(value_count) * group_count // value_count
    values[order] = (np.bincount(groups, values[order]) / np.bincount(groups))[groups]
    return standardize_values(variable, values.astype(float))


def standardize_values(variable: Variable, values: Float64Array) -> tuple[Variable, FloatArray]:
    """Return the variable with the center and scale of the coded `values`, and their new codes."""
    center, scale = np.nanmean(values), np.nanstd(values) or 1.0
    rescaled = replace(
        variable, center=variable.center + variable.scale * center, scale=variable.scale * scale
    )
    return rescaled, ((values - center) / scale).astype(np.float32)


def _clip_upper_tail(descending: Float64Array, group_size: int) -> Float64Array:
    """Clip the outliers of values in descending order, and average the largest few."""
    outer_mean = descending[_MIN_GROUP_SIZE - 1 : group_size].mean()
    inner_mean = descending[group_size : 2 * group_size].mean()
    values = np.minimum(descending, outer_mean + _TAIL_LIMIT * (outer_mean - inner_mean))
    values[:_MIN_GROUP_SIZE] = values[:_MIN_GROUP_SIZE].mean()
    return values
