"""Detection of undeclared design variables: survey weights, strata, PSUs and subject IDs.

A whole name makes a column a candidate, and its values decide. Only candidates are read.
"""

from collections.abc import Callable, Iterable
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from blockmiss.data.cleaning import to_float64
from blockmiss.data.column import has_discrete_values, has_small_groups
from blockmiss.data.detection.conventions import Conventions
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array

# Per candidate column, after a Bonferroni correction for the variables that it is tested against.
_SIGNIFICANCE_LEVEL = 1e-4
# Body weights have a coefficient of variation of 0.15 to 0.3.
_MIN_WEIGHT_VARIATION = 0.35
# Weights that sum to a population exceed any body weight in kilograms or pounds.
_MIN_EXPANSION_WEIGHT = 500
# Such weights also vary more than birth weights in grams do, even preterm ones.
_MIN_EXPANSION_VARIATION = 0.5
# Weights that were normalised to a mean of 1 keep it to this tolerance after rounding.
_NORMALIZATION_TOLERANCE = 0.002
# With fewer distinct values, a column such as `patient` or `pid` is a category or a scale.
_MIN_POSSIBLE_SUBJECT_COUNT = 12
# Where most groups have one row, a few chance ties would decide the test of their correlation.
_MIN_MEAN_GROUP_SIZE = 1.5
# A column with two values is an indicator, whatever its name.
_MIN_SUBJECT_COUNT = 3

# Yields arrays of shape (row_count,) with NaN for missing. It is called only if a test needs them.
type VariableLoader = Callable[[], Iterable[Float64Array]]


def find_survey_design(
    table: Table, names: list[str], conventions: Conventions, load_variables: VariableLoader
) -> dict[str, str]:
    """Return the role of each design variable among `names`: none, unless a weight is evident.

    A weight with an ambiguous name is also evident if it depends on the loaded variables.
    """
    units = {
        name: role
        for key, role in (("strata", "stratum"), ("psus", "psu"))
        for name in names
        if conventions.match_name(key, name) and _has_groups(_read_cells(table, name))
    }
    weights = [
        name
        for name in names
        if conventions.match_name("weights", name) and _read_weights(table, name) is not None
    ]
    has_psu = "psu" in units.values()
    weights = weights or [
        name
        for name in names
        if _is_ambiguous_name_a_weight(table, name, conventions, has_psu, load_variables)
    ]
    return dict.fromkeys(sorted(weights), "weight") | units if weights else {}


def find_repeated_ids(
    table: Table, names: list[str], conventions: Conventions, load_variables: VariableLoader
) -> list[str]:
    """Return the columns among `names` that identify subjects with several rows, sorted by name.

    A column with an ambiguous name counts only if a loaded variable is correlated within its
    groups, and only if no column has an unambiguous name.
    """
    evident_ids, possible_ids = [], []
    for name in sorted(names):
        is_subject_id = conventions.match_name("subject_ids", name)
        is_possible_id = conventions.match_name("possible_subject_ids", name)
        if not (is_subject_id or is_possible_id or conventions.match_name("ids", name)):
            continue
        cells = _read_cells(table, name)
        if not _has_groups(cells):
            continue
        if is_subject_id and cells.nunique() >= _MIN_SUBJECT_COUNT:
            evident_ids.append(name)
        elif has_small_groups(cells) or (
            is_possible_id and cells.nunique() >= _MIN_POSSIBLE_SUBJECT_COUNT
        ):
            possible_ids.append(name)
    return evident_ids or [
        name
        for name in possible_ids
        if _has_intraclass_correlation(_read_cells(table, name), load_variables())
    ]


def _read_cells(table: Table, name: str) -> pd.Series:
    return table.read_raw_column(table.source.names_by_string[name])


def _has_groups(cells: pd.Series) -> bool:
    """Return whether `cells` are integers or text, with several values of which some repeat."""
    is_nested = cells.dtype == object and pd.api.types.infer_dtype(cells) == "mixed"
    return has_discrete_values(cells) and not is_nested and 1 < cells.nunique() < cells.count()


def _read_weights(table: Table, name: str) -> Float64Array | None:
    """Return column `name` if it can be a weight that matters: numeric, nonnegative and varying."""
    try:
        values = table.read_column(table.source.names_by_string[name]).values
    except InputError:
        return None  # text among numbers, or negative codes, which no weight has
    if values.dtype.kind not in "iuf" or not values.count() or not 0 <= values.min() < values.max():
        return None
    return to_float64(values)


def _is_ambiguous_name_a_weight(
    table: Table, name: str, conventions: Conventions, has_psu: bool, load_variables: VariableLoader
) -> bool:
    """Test a column such as `final_weight`, which may as well be the weight of a body."""
    is_qualified = conventions.match_name("possible_weights", name)
    if not (is_qualified or conventions.match_name("unqualified_weights", name)):
        return False
    if (weights := _read_weights(table, name)) is None:
        return False
    mean = np.nanmean(weights)
    variation = np.nanstd(weights) / mean
    if mean > _MIN_EXPANSION_WEIGHT and variation > _MIN_EXPANSION_VARIATION:
        return True
    if abs(mean - 1) < _NORMALIZATION_TOLERANCE and name.lower() != "w":
        return True
    if variation < _MIN_WEIGHT_VARIATION or not is_qualified:
        return False
    return has_psu or _is_informative(weights, list(load_variables()))


def _is_informative(weights: Float64Array, variables: list[Float64Array]) -> bool:
    """Test whether weighting would change a mean or a covariance of `variables`.

    It does so exactly if `weights` are correlated with a variable or with a product of two.
    """
    centered = [values - np.nanmean(values) for values in variables]
    products = (left * right for left, right in combinations_with_replacement(centered, 2))
    weight_ranks = pd.Series(weights).rank().to_numpy()
    p_values = [_compute_correlation_p_value(weight_ranks, values) for values in centered]
    p_values += [_compute_correlation_p_value(weight_ranks, values) for values in products]
    return _is_any_significant(p_values)


def _compute_correlation_p_value(left: Float64Array, right: Float64Array) -> float:
    is_complete = ~np.isnan(left + right)
    left, right = left[is_complete], right[is_complete]
    if len(left) < 3 or not np.ptp(left) or not np.ptp(right):
        return 1.0
    return _compute_f_p_value(np.corrcoef(left, right)[0, 1] ** 2, 1, len(left) - 2)


def _has_intraclass_correlation(ids: pd.Series, variables: Iterable[Float64Array]) -> bool:
    """Test, by one-way analysis of variance on ranks, whether a variable differs between `ids`."""
    group_indices = pd.factorize(ids)[0]
    p_values = []
    for values in variables:
        is_complete = (group_indices >= 0) & ~np.isnan(values)
        ranks = pd.Series(values[is_complete]).rank()
        groups = ranks.groupby(group_indices[is_complete])
        # The F distribution fails for a variable that is nearly constant, such as a rare event.
        is_varied = len(ranks) - ranks.value_counts().max() >= len(ranks) / 10
        if 1 < groups.ngroups <= len(ranks) / _MIN_MEAN_GROUP_SIZE and is_varied:
            r_squared = groups.transform("mean").var() / ranks.var()
            p_values.append(
                _compute_f_p_value(r_squared, groups.ngroups - 1, len(ranks) - groups.ngroups)
            )
    return _is_any_significant(p_values)


def _compute_f_p_value(r_squared: float, model_degrees: int, residual_degrees: int) -> float:
    if r_squared >= 1:
        return 0.0
    statistic = r_squared / model_degrees / ((1 - r_squared) / residual_degrees)
    return float(fdtrc(model_degrees, residual_degrees, statistic))


def _is_any_significant(p_values: list[float]) -> bool:
    return bool(p_values) and min(p_values) * len(p_values) < _SIGNIFICANCE_LEVEL
