"""Compute each variable's MSE, bias and balanced accuracy from its error sums and class counts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import Float64Array, IntArray
from blockmiss.studies.simulation.losses import Losses

_CELL_TYPES = ("all", "block", "scattered")  # the total, followed by axis 0 of the Losses arrays


def compute_measures(
    losses: Losses, variables: Sequence[Variable], cluster_indices: IntArray
) -> pd.DataFrame:
    """Return one row for each variable and cell type that has a masked cell.

    Errors are in standard deviations of the variable. `cluster_indices` has shape
    (variable_count,).
    """
    has_classes = np.array([variable.has_classes for variable in variables])
    cell_counts, error_totals, squared_error_totals = _add_total(losses.sums).transpose(2, 0, 1)
    continuous_counts = np.where(has_classes | (cell_counts == 0), np.nan, cell_counts)
    measures = pd.DataFrame(
        {
            "cluster": np.tile(cluster_indices, len(_CELL_TYPES)),
            "variable": [variable.name for variable in variables] * len(_CELL_TYPES),
            "cells": np.repeat(_CELL_TYPES, len(variables)),
            "n": cell_counts.ravel().astype(np.int64),
            "mse": (squared_error_totals / continuous_counts).ravel(),
            "bias": (error_totals / continuous_counts).ravel(),
            "balanced_accuracy": _compute_balanced_accuracy(losses.confusion, variables).ravel(),
        }
    )
    return measures[measures["n"] > 0]


def _compute_balanced_accuracy(
    confusion: Float64Array, variables: Sequence[Variable]
) -> Float64Array:
    """Return the mean recall of the classes present, with shape (3, variable_count).

    The result is NaN where fewer than two classes are present among the masked cells.
    """
    class_counts = [len(variable.levels) if variable.has_classes else 0 for variable in variables]
    variable_indices = np.repeat(np.arange(len(variables)), class_counts)

    def sum_by_variable(class_values: np.ndarray) -> Float64Array:
        return np.array(
            [np.bincount(variable_indices, row, minlength=len(variables)) for row in class_values]
        )

    cell_counts, correct_counts = _add_total(confusion).transpose(2, 0, 1)
    present_class_counts = sum_by_variable(cell_counts > 0)
    recall_sums = sum_by_variable(correct_counts / np.maximum(cell_counts, 1))
    return recall_sums / np.where(present_class_counts > 1, present_class_counts, np.nan)


def _add_total(statistics: Float64Array) -> Float64Array:
    """Prepend the sum over axis 0, which turns shape (2, ...) into (3, ...)."""
    return np.concatenate([statistics.sum(axis=0, keepdims=True), statistics])
