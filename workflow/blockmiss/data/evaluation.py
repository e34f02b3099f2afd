"""The values of an encoded table's variables in one imputation, with all constraints applied."""

import numpy as np

from blockmiss.data.clusters import select_cluster_values
from blockmiss.data.dataset import ImputedValues
from blockmiss.data.encoded_table import EncodedTable
from blockmiss.data.rules import RuleEvaluator
from blockmiss.data.solving import solve_operands
from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import BoolArray, Float64Array, FloatArray
from blockmiss.numerics.bit_kernels import find_set_bits


def evaluate_imputation(encoded: EncodedTable, imputed: ImputedValues | None) -> RuleEvaluator:
    """Return a lazy lookup of the variables, in their own units and after the rules.

    If `imputed` is None, the missing cells are NaN.
    """
    solutions: dict[str, Float64Array] = {}

    def get_imputed(name: str) -> tuple[Variable, Float64Array, BoolArray]:
        values = (
            solutions[name] if name in solutions else _complete_variable(encoded, name, imputed)
        )
        column = encoded.columns[name]
        return encoded.get_variable(name), values, column.is_empty & column.is_applicable

    if imputed is not None:
        solve_operands(encoded.constraints, get_imputed, solutions)
    return encoded.constraints.build_evaluator(get_imputed)


def restore_units(encoded: EncodedTable, variable: Variable, coded: FloatArray) -> Float64Array:
    """Convert imputed z-scores to the units and support of `variable`, with the same shape.

    Level indices, and the float64 values of an `exact` dataset, need no conversion.
    """
    if variable.has_classes or coded.dtype == np.float64:
        return coded.astype(np.float64, copy=False)
    return variable.decode_predictions(coded, encoded.schema.ranges[variable.name])


def _complete_variable(
    encoded: EncodedTable, name: str, imputed: ImputedValues | None
) -> Float64Array:
    """Return a variable's numbers or level indices before its rule, of shape (subject_count,)."""
    index, column = encoded.variable_indices[name], encoded.columns[name]
    variable, coded = encoded.dataset.variables[index], encoded.dataset.values[index].copy()
    if imputed is not None:
        coded[find_set_bits(encoded.dataset.missing[index])] = imputed[index]
    if variable.has_classes:
        values = coded.astype(float)
    else:
        values, row_indices = column.numbers.copy(), column.missing_indices
        values[row_indices] = restore_units(encoded, variable, coded[row_indices])
    if name in encoded.constraints.cluster_level_names:
        cluster_values = select_cluster_values(values, ~column.is_empty, encoded.constraints)
        return np.where(column.is_empty, cluster_values, values)
    return values
