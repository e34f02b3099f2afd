"""The `rows` filters, which select rows by their values in the source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from blockmiss.data.cleaning import match_values, to_float64
from blockmiss.errors import InputError
from blockmiss.formats.source import Source
from blockmiss.numerics.arrays import BoolArray

if TYPE_CHECKING:
    from blockmiss.data.table import Table

type RowFilters = Sequence[Mapping[str, Any]]

# Enough of a column's most frequent values to show how they are written.
_EXAMPLE_VALUE_COUNT = 6


def compute_row_mask(table: Table, filters: RowFilters) -> BoolArray:
    """Return whether each row of the unfiltered `table` passes all `filters`."""
    table.require_columns((row_filter["column"] for row_filter in filters), "`rows`")
    row_mask = np.all([_evaluate_filter(table, **row_filter) for row_filter in filters], axis=0)
    if not row_mask.any():
        raise InputError(
            f"{table.source.display_name}: no row passes the filters rows={list(filters)}. "
            "Remove or widen one."
        )
    return row_mask


def require_source_values(source: Source, name: str, values: Iterable[Any], referrer: str) -> None:
    """Raise InputError if one of `values`, which `referrer` names, is not in column `name`."""
    for value in values:
        if not _match_rows(source, name, [value]).any():
            frequencies = source.read_column(source.names_by_string[name]).value_counts()
            raise InputError(
                f"{source.display_name}: {name!r} is never {value!r}, which {referrer} names. "
                f"Use values such as {frequencies.index[:_EXAMPLE_VALUE_COUNT].tolist()}."
            )


def _evaluate_filter(
    table: Table, column: str, values: Any = None, min: float = -np.inf, max: float = np.inf
) -> BoolArray:
    source = table.source
    if values is not None:
        require_source_values(source, column, values, "`rows`")
        return _match_rows(source, column, values)
    name, entry = (
        source.names_by_string[column],
        replace(table.get_entry(column), type="continuous"),
    )
    cleaned = table.clean_column(name, source.read_column(name), entry).values
    if cleaned.dtype.kind not in "iuf":
        raise InputError(
            f"{source.display_name}: {column!r} is not numeric, so `rows` cannot give it a `min` "
            "or `max`. Use `values`."
        )
    numbers = to_float64(cleaned)
    return (numbers >= min) & (numbers <= max)


def _match_rows(source: Source, name: str, values: Iterable[Any]) -> BoolArray:
    """Return whether each row has one of `values`, which may be value labels, in column `name`."""
    column_name = source.names_by_string[name]
    value_labels = source.get_column_metadata(column_name).value_labels
    codes_by_label = {label.casefold(): code for code, label in value_labels.items()}
    codes = [codes_by_label.get(str(value).casefold(), value) for value in values]
    return match_values(source.read_column(column_name), codes, source.dialect.decimal or ".")
