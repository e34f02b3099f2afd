"""Decoding of an imputation into frames that have the table's own dtypes and spellings."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.data.column import Column
from blockmiss.data.column_values import ColumnValues
from blockmiss.data.dataset import ImputedValues
from blockmiss.data.encoded_table import EncodedTable
from blockmiss.data.evaluation import evaluate_imputation, restore_units
from blockmiss.data.storing import replace_cells
from blockmiss.numerics.arrays import IntArray


@dataclass(frozen=True)
class ColumnUpdate:
    """The numbers or levels that an imputation writes to a column. Both have shape (count,)."""

    row_indices: IntArray
    values: np.ndarray


type DecodedValues = dict[str, ColumnUpdate]  # by column name, for the columns that change


def decode_values(encoded: EncodedTable, imputed: ImputedValues) -> DecodedValues:
    """Return the cells that `imputed`, the constraints and the schema's constants determine."""
    lookup, rule_graph = evaluate_imputation(encoded, imputed), encoded.constraints.logic
    constrained_names = encoded.constraints.cluster_level_names.union(
        rule_graph.list_with_dependencies(rule_graph.rules)
    )
    updates = {}
    for name, column in encoded.columns.items():
        row_indices = column.missing_indices
        if name in encoded.schema.constants and len(row_indices):
            constants = np.full(len(row_indices), encoded.schema.constants[name])
            updates[name] = ColumnUpdate(row_indices, constants)
        elif name in rule_graph.rules or (name in encoded.variable_indices and len(row_indices)):
            if name in constrained_names or column.entry.type == "tickbox":
                row_indices, all_cells = np.flatnonzero(column.is_writable), lookup(name)
                cells = replace(all_cells, values=all_cells.values[row_indices])
            else:
                cells = _decode_missing_cells(encoded, name, imputed)
            updates[name] = _build_update(column, row_indices, cells)
    return {name: update for name, update in updates.items() if len(update.row_indices)}


def _decode_missing_cells(encoded: EncodedTable, name: str, imputed: ImputedValues) -> ColumnValues:
    """Decode only the imputed cells, for a variable whose empty cells nothing else determines."""
    variable = encoded.get_variable(name)
    values = restore_units(encoded, variable, imputed[encoded.variable_indices[name]])
    if variable.has_classes:
        return ColumnValues.from_codes(values, variable.levels, False)
    return ColumnValues(values)


def _build_update(column: Column, row_indices: IntArray, cells: ColumnValues) -> ColumnUpdate:
    """Drop the empty `cells`, and restore integer and boolean levels, which were floats."""
    if (is_empty := np.isnan(cells.values)).any():
        row_indices, cells = row_indices[~is_empty], replace(cells, values=cells.values[~is_empty])
    values = cells.decode_values()
    if column.has_levels and values.dtype.kind == "f":
        level_type = column.values.cat.categories.inferred_type
        if level_type in ("boolean", "integer"):
            values = values.astype(bool if level_type == "boolean" else int)
    return ColumnUpdate(row_indices, values)


def build_frame(
    encoded: EncodedTable, decoded: DecodedValues | None, *, clean: bool = False
) -> pd.DataFrame:
    """Return all columns of the table, with the `decoded` cells written.

    If `decoded` is None, the missing codes are blanked instead. If `clean`, the frame has only the
    ID and the selected columns, with one spelling for each level.
    """
    table = encoded.table
    frame_columns: dict[Any, Any] = {}
    if not clean:
        frame_columns = {
            name: None if str(name) in encoded.columns else table.read_raw_column(name)
            for name in table.source.names
        }
    elif table.id:
        frame_columns[table.id] = table.read_raw_column(table.id)
    for name, column in encoded.columns.items():
        cells = column.values if clean else column.raw
        if decoded is None:
            cells = cells.mask(column.is_writable) if column.is_writable.any() else cells
        elif update := decoded.get(name):
            cells = replace_cells(cells, update.row_indices, update.values, table.decimal)
        frame_columns[column.name] = cells
    return pd.DataFrame(frame_columns, copy=False)


def build_mask(encoded: EncodedTable, imputations: Iterable[DecodedValues]) -> pd.DataFrame:
    """Return a frame with all columns of the table, true where any of `imputations` writes."""
    names = list(encoded.table.source.names)
    column_indices = {str(name): index for index, name in enumerate(names)}
    mask = np.zeros((len(names), encoded.dataset.subject_count), bool)
    for decoded in imputations:
        for name, update in decoded.items():
            mask[column_indices[name]][update.row_indices] = True
    return pd.DataFrame(mask.T, columns=names, copy=False)


def copy_frame_labels(frame: pd.DataFrame, original: pd.DataFrame | None) -> pd.DataFrame:
    """Return `frame` with the index, column labels and attrs of the user's `original`."""
    if original is not None:
        if index_level_count := frame.shape[1] - original.shape[1]:
            frame = frame.iloc[:, index_level_count:]  # a `Table` has them as its first columns
        frame.index, frame.columns, frame.attrs = original.index, original.columns, original.attrs
    return frame
