"""Removal of everything observed in few subjects from the data that an imputer learns from."""

from dataclasses import replace

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.data.schema import Schema
from blockmiss.data.variable import Variable
from blockmiss.data.winsorization import aggregate_neighbors, standardize_values
from blockmiss.numerics.arrays import FloatArray
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.bits import pack_bits

# The smallest count that health statistics commonly allow in a published table.
DEFAULT_MIN_SUBJECTS = 10


def remove_rare_values(data: Dataset, schema: Schema, min_subjects: int) -> tuple[Dataset, Schema]:
    """Return `data` and its `schema` without any value that under `min_subjects` subjects have.

    A variable with one level remaining becomes a constant. A variable with no value remaining is
    not modelled, and the schema records the reason.
    """
    variables: list[Variable] = []
    source_indices = []
    values, observed = np.full_like(data.values, np.nan), np.empty_like(data.observed)
    constants, reasons = dict(schema.constants), dict(schema.reasons)
    for index, variable in enumerate(data.variables):
        subjects = find_set_bits(data.observed[index])
        coded = data.values[index][subjects]
        is_tickbox = schema.is_tickbox(variable.name)
        if variable.levels:
            variable, coded = _remove_rare_levels(variable, coded, min_subjects, is_tickbox)
            is_modelled = len(variable.levels) > 1
        elif is_modelled := len(subjects) >= min_subjects:
            variable, coded = aggregate_neighbors(variable, coded, min_subjects)

        if is_modelled:
            row = len(variables)
            values[row, subjects] = coded
            observed[row] = pack_bits(~np.isnan(values[row]))
            variables.append(variable)
            source_indices.append(index)
        elif variable.levels:
            constants[variable.name] = variable.levels[0]
        else:
            reasons[variable.name] = (
                f"not modelled: too few subjects to store a value (min_subjects={min_subjects})"
            )

    row_count = len(variables)
    data = Dataset(
        variables, values[:row_count], observed[:row_count], data.missing[source_indices]
    )
    schema = replace(
        schema,
        variables=tuple(variables),
        ranges=_compute_ranges(data),
        constants=constants,
        within_clusters=tuple(name for name in schema.within_clusters if name in data.names),
        reasons=reasons,
    )
    return data, schema


def _remove_rare_levels(
    variable: Variable, coded: FloatArray, min_subjects: int, is_tickbox: bool
) -> tuple[Variable, FloatArray]:
    """Return the variable without its rare levels, and its observed values `coded` anew.

    A rare ordinal level becomes the nearest common one, and any other rare level becomes NaN.
    """
    if variable.has_classes:
        level_indices = coded.astype(np.intp)
    else:
        level_indices = np.unique(coded, return_inverse=True)[1]
    is_common = np.bincount(level_indices, minlength=len(variable.levels)) >= min_subjects
    is_common[0] |= is_tickbox  # the level "not ticked" is a blank cell, and no observed value
    if is_common.all():
        return variable, coded
    levels = tuple(variable.levels[index] for index in np.flatnonzero(is_common))
    reduced = replace(variable, levels=levels)
    if len(levels) < 2:
        return reduced, coded
    if variable.has_classes:
        new_codes = np.where(is_common, np.cumsum(is_common) - 1, np.nan)
        kind = "binary" if len(levels) == 2 else variable.kind
        return replace(reduced, kind=kind), new_codes[level_indices]
    distances = np.abs(np.subtract.outer(variable.levels, levels))
    nearest_levels = np.array(levels, float)[distances.argmin(axis=1)]
    return standardize_values(reduced.unstandardized, nearest_levels[level_indices])


def _compute_ranges(data: Dataset) -> dict[str, tuple[float, float]]:
    """Return each numeric variable's minimum and maximum, in its original units."""
    return {
        variable.name: tuple(
            variable.decode_numbers(np.array([np.nanmin(coded), np.nanmax(coded)]))
        )
        for variable, coded in zip(data.variables, data.values, strict=True)
        if not variable.has_classes
    }
