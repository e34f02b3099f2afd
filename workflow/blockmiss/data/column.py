"""One column: what its cells mean, and which of them may be imputed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.data.cleaning import (
    MAX_LEVEL_COUNT,
    MIN_MEAN_LEVEL_SIZE,
    CleanedColumn,
    RowLocator,
    UndeclaredValueError,
    clean_cells,
    format_code_message,
    to_float64,
)
from blockmiss.data.dates import convert_from_days
from blockmiss.data.detection.codes import find_evident_codes
from blockmiss.data.detection.conventions import (
    Conventions,
    compile_pattern,
    format_code,
    select_conventions,
)
from blockmiss.data.dictionary import NO_CODES, Entry
from blockmiss.formats.source import ColumnMetadata
from blockmiss.numerics.arrays import BoolArray, Float64Array, IntArray

# Excel's serial numbers for the years 1905 to 2064.
_MIN_EXCEL_DAY = 2000
_MAX_EXCEL_DAY = 60_000
_TYPE_HINT = "(a type in the dictionary models it)"


@dataclass(frozen=True)
class Column:
    """`raw` is as in the file. `values` is null where a cell is missing or not applicable.

    All arrays have shape (row_count,). `is_asked` is false at not-applicable codes and in design
    variables. `is_applicable` is also false where the column's `only_if` condition fails.
    """

    name: Any
    raw: pd.Series
    values: pd.Series
    is_asked: BoolArray
    is_applicable: BoolArray
    entry: Entry
    exclusion_reason: str

    @cached_property
    def is_writable(self) -> BoolArray:
        """Whether a cell may be written."""
        return self.is_empty & self.is_asked

    @cached_property
    def is_empty(self) -> BoolArray:
        """Whether a cell has no value, for any reason."""
        return np.asarray(pd.isna(self.values.array))

    @cached_property
    def missing_indices(self) -> IntArray:
        """The row indices of the cells to impute."""
        return np.flatnonzero(self.is_empty & self.is_applicable)

    @property
    def is_date(self) -> bool:
        """Whether it holds dates or durations, which the type `continuous` converts to days."""
        if self.exclusion_reason:
            return self.exclusion_reason.startswith("dates")
        return convert_from_days(np.zeros(1), self.raw) is not None

    @property
    def has_levels(self) -> bool:
        return isinstance(self.values.dtype, pd.CategoricalDtype)

    @property
    def numbers(self) -> Float64Array:
        """The values, or their level indices, with NaN where there is none."""
        if self.has_levels:
            return np.where(self.is_empty, np.nan, self.values.cat.codes)
        return to_float64(self.values)


def parse_column(
    name: Any,
    cells: pd.Series,
    entry: Entry,
    details: ColumnMetadata,
    decimal: str,
    locate_row: RowLocator,
) -> CleanedColumn:
    """Return the numbers or levels of column `name`, or the reason why it is not modelled.

    Raise `UndeclaredValueError` for an evident missing code, or for text among numbers. A cohort's
    conventions apply here only if `name` itself is that cohort's.
    """
    conventions = select_conventions([name])
    if details.is_index and not entry.type:
        return CleanedColumn(cells, "the table's index")
    if details.is_time and not entry.type:
        return CleanedColumn(
            cells, "dates or times (type `continuous` in the dictionary models them)"
        )
    if not entry.type and _is_identifier(name, cells, entry, conventions):
        return CleanedColumn(cells, f"an identifier {_TYPE_HINT}")
    cleaned = clean_cells(details.mask_missing_codes(cells), entry, decimal, locate_row)
    numbers = cleaned.values
    if (
        cleaned.exclusion_reason
        or cleaned.is_days
        or details.is_time
        or numbers.dtype.kind not in "iuf"
    ):
        return cleaned
    if NO_CODES not in entry.missing_codes and not entry.role:
        _validate_codes(to_float64(numbers), entry, details, conventions, locate_row)
    if not entry.type and _is_excel_date(name, numbers, conventions):
        return CleanedColumn(numbers, f"dates as Excel's day numbers {_TYPE_HINT}")
    if _has_labelled_levels(numbers, details, entry):
        return CleanedColumn(numbers.astype("category"))
    return cleaned


def exclude_declared_values(
    codes: Iterable[float], entry: Entry, details: ColumnMetadata
) -> list[float]:
    """Return the `codes` that neither a value label nor a declared bound shows to be real."""

    def is_declared(code: float) -> bool:
        if (label := details.value_labels.get(code)) is not None:
            keys = ("missing_words", "inapplicable_words")
            return not any(compile_pattern(key).search(label) for key in keys)
        if code < 0:
            return entry.minimum is not None and entry.minimum <= code
        return entry.maximum is not None and code <= entry.maximum

    return [code for code in codes if not is_declared(code)]


def has_discrete_values(cells: pd.Series) -> bool:
    """Return whether `cells` are integers or text, as identifiers are and measurements seldom."""
    return cells.dtype.kind in "iuO" or (cells.dtype.kind == "f" and not (cells.dropna() % 1).any())


def has_small_groups(cells: pd.Series) -> bool:
    """Return whether `cells` have too many distinct values to be a category such as a site."""
    return bool(cells.nunique() > max(MAX_LEVEL_COUNT, len(cells) / MIN_MEAN_LEVEL_SIZE))


def _validate_codes(
    values: Float64Array,
    entry: Entry,
    details: ColumnMetadata,
    conventions: Conventions,
    locate_row: RowLocator,
) -> None:
    if codes := exclude_declared_values(find_evident_codes(values, conventions), entry, details):
        formatted = list(map(format_code, codes))
        location = f"{locate_row(int(np.isin(values, codes).argmax()))}: {', '.join(formatted)}"
        raise UndeclaredValueError(format_code_message(location), formatted, location)


def _is_identifier(name: Any, cells: pd.Series, entry: Entry, conventions: Conventions) -> bool:
    """Return whether `cells` identify subjects, or small groups such as households."""
    if not conventions.match_name("ids", name) or not has_discrete_values(cells):
        return False
    return cells.is_unique or (not entry.role and has_small_groups(cells))


def _has_labelled_levels(numbers: pd.Series, details: ColumnMetadata, entry: Entry) -> bool:
    """Return whether most distinct `numbers` have value labels, and so are levels."""
    if not details.value_labels or entry.type not in ("", "binary", "categorical"):
        return False
    distinct = numbers.dropna().unique()
    return 2 * sum(value in details.value_labels for value in distinct) > len(distinct)


def _is_excel_date(name: Any, numbers: pd.Series, conventions: Conventions) -> bool:
    """Return whether `name` has a word for a date, and `numbers` are Excel's serial numbers."""
    if not conventions.match_name("dates", name):
        return False
    observed = numbers.dropna()
    return len(observed) > 0 and bool(observed.between(_MIN_EXCEL_DAY, _MAX_EXCEL_DAY).all())
