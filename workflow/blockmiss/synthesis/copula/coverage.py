"""Selection of the variables and levels that have enough observations to be modelled."""

from dataclasses import replace

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.data.variable import Variable
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import FloatArray, IntArray
from blockmiss.numerics.bits import unpack_bits
from blockmiss.numerics.streams import create_rng

# A margin needs two tail bins and an inner bin, each of `min_subjects`.
_MIN_BIN_COUNT = 3


def select_modelled_variables(
    dataset: Dataset, min_subjects: int, max_variables: int, preferred_names: list[str]
) -> tuple[IntArray, dict[str, str]]:
    """Return the sorted indices of the modelled variables, and each other's exclusion reason.

    If more than `max_variables` qualify, `preferred_names` come first, then a random sample.
    """
    exclusion_reasons = {
        name: reason
        for index, name in enumerate(dataset.names)
        if (reason := get_exclusion_reason(dataset, index, min_subjects))
    }
    indices = np.flatnonzero([name not in exclusion_reasons for name in dataset.names])
    if len(indices) < 2 or (dataset.missing.any() and not dataset.missing[indices].any()):
        cause = (
            "Fewer than two variables have" if len(indices) < 2 else "No incomplete variable has"
        )
        raise InputError(
            f"{cause} the {_MIN_BIN_COUNT * min_subjects} observed values that the copula "
            f"requires at estimation.min_subjects={min_subjects}. Lower estimation.min_subjects."
        )
    indices = create_rng(0, "coverage").permutation(indices)
    is_preferred = np.isin(dataset.names, preferred_names)[indices]
    indices = indices[np.argsort(~is_preferred, kind="stable")]
    for index in indices[max_variables:]:
        exclusion_reasons[dataset.names[index]] = (
            f"not in the random sample of {max_variables:,} (estimation.max_variables)"
        )
    return np.sort(indices[:max_variables]), exclusion_reasons


def drop_rare_levels(
    variable: Variable, values: FloatArray, min_subjects: int
) -> tuple[Variable, FloatArray]:
    """Remove from `variable` the levels with fewer than `min_subjects`, so they are not published.

    `values` are encoded, with NaN where unobserved. Those of a binary or categorical variable are
    recoded, and a rare level becomes NaN. Those of other variables are returned unchanged.
    """
    if variable.kind == "continuous":
        return variable, values
    if variable.kind == "ordinal":
        z_scores, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        common_values = variable.center + variable.scale * z_scores[counts >= min_subjects, None]
        levels = np.array(variable.levels)
        nearest_indices = np.abs(levels - common_values).argmin(axis=1)
        return replace(variable, levels=tuple(levels[nearest_indices].tolist())), values
    codes = np.nan_to_num(values, nan=-1).astype(int)
    is_common = np.bincount(codes[codes >= 0], minlength=len(variable.levels)) >= min_subjects
    common_levels = tuple(variable.levels[index] for index in np.flatnonzero(is_common))
    # The appended element maps the code -1 of an unobserved cell to NaN.
    new_codes = np.append(np.where(is_common, is_common.cumsum() - 1, np.nan), np.nan)
    variable = replace(
        variable, kind="binary" if len(common_levels) == 2 else "categorical", levels=common_levels
    )
    return variable, new_codes[codes]


def get_exclusion_reason(dataset: Dataset, index: int, min_subjects: int) -> str:
    """Return why the variable at `index` cannot be modelled, or "" if it can."""
    observed_values = dataset.values[index][
        unpack_bits(dataset.observed[index], dataset.subject_count)
    ]
    if len(observed_values) < _MIN_BIN_COUNT * min_subjects:
        return f"under {_MIN_BIN_COUNT * min_subjects} observed values (estimation.min_subjects)"
    _, counts = np.unique(observed_values, return_counts=True)
    if dataset.variables[index].kind == "continuous":
        varies = len(observed_values) - counts.max() >= min_subjects
    else:
        varies = (counts >= min_subjects).sum() > 1
    return "" if varies else f"no second value in {min_subjects} subjects (estimation.min_subjects)"
