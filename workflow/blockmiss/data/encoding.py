"""Encoding of clean columns as the arrays of a dataset."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.data.column import Column
from blockmiss.data.dataset import Dataset
from blockmiss.data.events import LogEntry
from blockmiss.data.inference import infer_variable
from blockmiss.data.table import Table
from blockmiss.data.variable import Variable
from blockmiss.formats import value_text
from blockmiss.numerics.arrays import Float64Array
from blockmiss.numerics.bits import count_words, pack_bits
from blockmiss.numerics.memory import require_memory


def encode_columns(
    table: Table,
    columns: Iterable[Column] | None = None,
    known_variables: Mapping[str, Variable] | None = None,
    *,
    exact: bool = False,
) -> tuple[Dataset, list[LogEntry]]:
    """Return the modelled variables, and a log entry for each column that is not modelled.

    Args:
        table: The table.
        columns: Its columns, if the caller has them. None reads them one at a time.
        known_variables: The variables of a training table. None infers them.
        exact: Keep numbers in their original units as float64, instead of as float32 z-scores.
    """
    subject_count, max_count = len(table.index), sum(map(table.is_selected, table.source.names))
    require_memory(4e-6 * subject_count * max_count, f"Coding {table.source.display_name}")
    values = np.empty((max_count, subject_count), np.float64 if exact else np.float32)
    observed, missing = np.empty((2, max_count, count_words(subject_count)), np.uint64)
    variables: list[Variable] = []
    log_entries = []
    for column in table.read_columns() if columns is None else columns:
        name = str(column.name)
        variable = infer_variable(column) if known_variables is None else known_variables[name]
        if isinstance(variable, LogEntry):
            log_entries.append(variable)
            continue
        variable = variable.unstandardized if exact else variable
        index, codes = len(variables), _encode_column(column, variable)
        has_no_code = np.isnan(codes)
        variables.append(variable)
        values[index] = codes
        observed[index] = pack_bits(~has_no_code)
        missing[index] = pack_bits(has_no_code & column.is_empty & column.is_applicable)
        if (is_unknown_level := has_no_code & ~column.is_empty).any():
            level = value_text.format_value(column.values[is_unknown_level].iloc[0])
            reason = (
                f"{level!r} is a new level, or one too rare for the imputer to store: "
                "it is preserved, and predicts nothing"
            )
            log_entries.append(LogEntry(name, reason))
    count = len(variables)
    return Dataset(variables, values[:count], observed[:count], missing[:count]), log_entries


def _encode_column(column: Column, variable: Variable) -> Float64Array:
    """Return the codes, with NaN for a cell that is empty or holds none of the levels."""
    if column.entry.type == "tickbox":
        return np.where(column.is_applicable, ~column.is_empty, np.nan)
    if not variable.has_classes:
        return (column.numbers - variable.center) / variable.scale
    indices, distinct = pd.factorize(column.values)
    return np.append(_find_level_indices(distinct.tolist(), variable.levels), np.nan)[indices]


def _find_level_indices(values: Sequence[Any], levels: Sequence[Any]) -> Float64Array:
    """Return each value's index in `levels`: by equality, or else by its normalized spelling."""
    indices = {value_text.normalize_value(level): index for index, level in enumerate(levels)}
    indices |= {level: index for index, level in enumerate(levels)}
    return np.array(
        [indices.get(v, indices.get(value_text.normalize_value(v), np.nan)) for v in values], float
    )
