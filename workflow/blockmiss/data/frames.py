"""Decoding of a dataset that has no source table, such as a synthetic one, into a frame."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.data.column_values import ColumnValues
from blockmiss.data.dataset import Dataset
from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import BoolArray, Float64Array, FloatArray
from blockmiss.numerics.bits import unpack_bits


def to_frame(dataset: Dataset) -> pd.DataFrame:
    """Decode `dataset`: numeric and numeric binary variables as floats, others as categoricals.

    Missing cells are empty. A cell that does not apply has its variable's `otherwise`, or is empty.
    """
    columns = {}
    for index, variable in enumerate(dataset.variables):
        is_observed = unpack_bits(dataset.observed[index], dataset.subject_count)
        is_skipped = ~(is_observed | unpack_bits(dataset.missing[index], dataset.subject_count))
        decode = _decode_levels if variable.has_classes else _decode_numbers
        columns[variable.name] = decode(variable, dataset.values[index], is_observed, is_skipped)
    return pd.DataFrame(columns)


def parse_otherwise_value(variable: Variable) -> Any:
    """Return the number or text that `variable.otherwise` denotes, spelled as its level if any.

    The result is None if `otherwise` is blank, or is text for a numeric variable.
    """
    if not variable.otherwise:
        return None
    column = ColumnValues.from_codes(np.empty(0), variable.levels, False)
    number = column.encode_literal(variable.otherwise)
    if column.levels:
        return variable.otherwise if np.isnan(number) else variable.levels[int(number)]
    if np.isnan(number):
        return None
    has_integer_levels = all(isinstance(level, int) for level in variable.levels)
    return int(number) if has_integer_levels and number.is_integer() else number


def append_otherwise_level(variable: Variable) -> Variable:
    """Append the `otherwise` of a binary or categorical `variable` to its levels, if absent."""
    value = parse_otherwise_value(variable)
    if value is None or not variable.has_classes or value in variable.levels:
        return variable
    return replace(variable, kind="categorical", levels=(*variable.levels, value))


def _decode_numbers(
    variable: Variable, z_scores: FloatArray, is_observed: BoolArray, is_skipped: BoolArray
) -> Float64Array:
    """Return one column in the units of `variable`. All arrays have shape (subject_count,)."""
    values = np.where(
        is_observed,
        variable.unstandardized.project_to_support(variable.decode_numbers(z_scores)),
        np.nan,
    )
    if (otherwise := parse_otherwise_value(variable)) is not None:
        values[is_skipped] = otherwise
    return values


def _decode_levels(
    variable: Variable, codes: FloatArray, is_observed: BoolArray, is_skipped: BoolArray
) -> pd.Categorical | Float64Array:
    """Return the levels that `codes` index. All arrays have shape (subject_count,)."""
    levels = append_otherwise_level(variable).levels
    level_indices = np.where(is_observed, codes, -1).astype(int)
    if (otherwise := parse_otherwise_value(variable)) is not None:
        level_indices[is_skipped] = levels.index(otherwise)
    column = pd.Categorical.from_codes(level_indices, levels)
    is_numeric_binary = variable.kind == "binary" and column.categories.dtype.kind in "if"
    return column.astype(float) if is_numeric_binary else column
