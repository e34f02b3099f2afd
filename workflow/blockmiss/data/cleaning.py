"""Conversion of one column's cells to numbers or levels, with its declared codes masked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from blockmiss.data import dates, levels
from blockmiss.data.dictionary import NO_CODES, Entry
from blockmiss.errors import InputError
from blockmiss.formats import value_text
from blockmiss.numerics.arrays import BoolArray, Float64Array, IntArray

# Undeclared text with more levels is free text or an identifier.
MAX_LEVEL_COUNT = 50
# The mean rows per level of a large category. Households and matched sets have fewer.
MIN_MEAN_LEVEL_SIZE = 10
# A pandas Categorical with more levels is compressed text, such as postcodes.
_MAX_CATEGORICAL_LEVEL_COUNT = 1000
# Levels such as `<10000` or `20 mg`. With more, they are numbers with units or limits.
_MAX_BAND_COUNT = 10
# 3.7% of 8-digit numbers are valid dates, so three are by chance with probability 5e-5.
_MIN_DISTINCT_DATE_COUNT = 3
# Longer cells are truncated in messages.
_MAX_QUOTED_LENGTH = 60
_NUMERIC_TYPES = ("continuous", "ordinal")
_DATE_REASON = "dates or times (type `continuous` in the dictionary converts them to days)"
_OTHER_TIME_REASON = "dates or times (to model dates, write them as 2020-01-31)"
_FREE_TEXT_REASON = "free text or an identifier (type `categorical` in the dictionary models it)"

type RowLocator = Callable[[int], str]  # from a row index to its location in a message


class UndeclaredValueError(InputError):
    """A column holds undeclared `codes`, or text among numbers.

    `location` names the row and the codes if they are numbers, and is otherwise empty.
    """

    def __init__(self, message: str, codes: list[str], location: str = "") -> None:
        super().__init__(message)
        self.codes, self.location = codes, location


def format_code_message(location: str) -> str:
    """Format the message for undeclared codes. `location` names the columns and the values."""
    return (
        f"{location}: that looks like a missing code.\nList codes under missing_codes in the "
        f"dictionary (`blockmiss init` writes one), or `{NO_CODES}` where the values are real. The "
        f"setting missing_codes: {NO_CODES} (--missing-codes {NO_CODES}) says so of all columns."
    )


@dataclass(frozen=True)
class CleanedColumn:
    """`values` is numeric or a Categorical, unless `exclusion_reason` says why it is not modelled.

    If `is_days`, the numbers were converted from dates or durations.
    """

    values: pd.Series
    exclusion_reason: str = ""
    is_days: bool = False


def match_values(cells: pd.Series, targets: Iterable[object], decimal: str = ".") -> BoolArray:
    """Return which `cells` equal one of `targets`, as levels or as numbers."""
    keys = pd.Index([value_text.format_value(target).strip() for target in targets], dtype="str")
    keys = keys.append(keys[keys.str.fullmatch(r"\.[a-zA-Z]")].str[1:])  # Stata's .a is read as a
    numbers = value_text.parse_numbers(keys, ".")
    numbers = numbers[~np.isnan(numbers)]
    if cells.dtype.kind in "iuf":
        # A code such as 99.9 may have been stored as float32, and widened since.
        numbers = np.append(numbers, numbers[numbers != np.rint(numbers)].astype("f4"))
        return cells.isin(numbers.astype("f4" if cells.dtype == "f4" else "f8")).to_numpy(bool)
    string_indices, strings = _factorize_text(cells)
    case_sensitive = levels.is_case_sensitive(strings)
    is_match = levels.compute_level_keys(strings, case_sensitive).isin(
        levels.compute_level_keys(keys, case_sensitive)
    )
    is_match |= np.isin(value_text.parse_numbers(strings, decimal), numbers)
    return np.append(is_match, False)[string_indices]


def clean_cells(
    cells: pd.Series, entry: Entry, decimal: str, locate_row: RowLocator
) -> CleanedColumn:
    """Convert `cells` as `entry` declares, or else as their content suggests."""
    if entry.type == "ignore":
        return CleanedColumn(cells, "its type is `ignore` in the dictionary")
    codes = [c for c in (*entry.missing_codes, *entry.not_applicable_codes) if c != NO_CODES]
    if _has_declared_levels(cells, entry):
        return _clean_categorical(cells, entry, codes, decimal)
    if codes:
        cells = cells.mask(match_values(cells, codes, decimal))
    content_type = ""
    if cells.dtype.kind == "O":
        cells = cells.infer_objects()
        content_type = pd.api.types.infer_dtype(cells)
    if content_type == "decimal":
        cells = cells.astype(float)
    if cells.dtype.kind in "iuf":
        return _clean_numbers(cells, entry, locate_row)
    if content_type in ("bytes", "mixed") and not cells.dropna().map(_is_scalar).all():
        return CleanedColumn(cells, "lists or records")
    if dates.is_temporal(cells):
        if entry.type != "continuous":
            return CleanedColumn(cells, _DATE_REASON)
        return CleanedColumn(dates.convert_to_days(cells), is_days=True)
    if content_type == "time":
        return CleanedColumn(cells, "times of day")
    if cells.dtype.kind == "b" or content_type == "boolean":
        return CleanedColumn(cells.astype("category"))
    return _clean_text(cells, entry, decimal, locate_row)


def to_float64(numbers: pd.Series) -> Float64Array:
    """Return `numbers` as float64 with NaN for missing, without a copy where possible."""
    if isinstance(numbers.dtype, np.dtype):
        return numbers.to_numpy().astype(np.float64, copy=False)
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _is_scalar(cell: object) -> bool:
    return pd.api.types.is_scalar(cell) and not isinstance(cell, bytes)


def _has_declared_levels(cells: pd.Series, entry: Entry) -> bool:
    """Return whether `cells` are a Categorical that `entry` does not turn into numbers."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    if entry.type == "ordinal":
        return bool(pd.to_numeric(cells.cat.categories.astype("str"), errors="coerce").isna().all())
    return entry.type != "continuous"


def _clean_categorical(
    cells: pd.Series, entry: Entry, codes: list[str], decimal: str
) -> CleanedColumn:
    """Keep the declared levels, their order and `ordered`. Only `codes` and blanks are removed."""
    categories = cells.cat.categories
    is_removed = match_values(pd.Series(categories), [*codes, ""], decimal)
    if is_removed.any():
        cells = cells.cat.set_categories(categories[~is_removed])
    if not entry.type and categories.inferred_type == "string":
        max_level_count = min(cells.count() / MIN_MEAN_LEVEL_SIZE, _MAX_CATEGORICAL_LEVEL_COUNT)
        if cells.nunique() > max(MAX_LEVEL_COUNT, max_level_count):
            return CleanedColumn(cells, _FREE_TEXT_REASON)
    return CleanedColumn(cells)


def _clean_numbers(numbers: pd.Series, entry: Entry, locate_row: RowLocator) -> CleanedColumn:
    values = to_float64(numbers)
    if (is_infinite := np.isinf(values)).any():
        location = locate_row(int(is_infinite.argmax()))
        raise InputError(f"{location}: the value is infinite. Blank it, or give a number.")
    if entry.type in ("", "continuous") and (days := dates.parse_date_numbers(values)) is not None:
        if entry.type:
            return CleanedColumn(pd.Series(days, numbers.index), is_days=True)
        if numbers.nunique() >= _MIN_DISTINCT_DATE_COUNT:
            return CleanedColumn(numbers, _DATE_REASON)
    return CleanedColumn(numbers)


def _factorize_text(cells: pd.Series) -> tuple[IntArray, pd.Index]:
    """Return each cell's index among the distinct cells, or -1, and those as stripped text."""
    if cells.dtype == object:
        cells = cells.map(value_text.format_value, na_action="ignore")
    string_indices, distinct = pd.factorize(cells)
    return string_indices, pd.Index(distinct).astype("str").str.strip()


@dataclass(frozen=True)
class _TextColumn:
    """A column's distinct `strings`, with their `counts` and their `numbers` (NaN for text).

    Those have shape (string_count,). A string that means missing has the count 0.
    `string_indices` has shape (row_count,), with -1 for an empty cell.
    """

    strings: pd.Index
    counts: IntArray
    numbers: Float64Array
    string_indices: IntArray

    @property
    def is_observed(self) -> BoolArray:
        return self.counts > 0

    @property
    def is_number(self) -> BoolArray:
        return ~np.isnan(self.numbers)

    def is_majority(self, is_selected: BoolArray) -> bool:
        return bool(2 * self.counts[is_selected].sum() > self.counts.sum())

    def expand_values(self, values: Float64Array, index: pd.Index) -> pd.Series:
        """Map `values`, one for each string, to the rows."""
        return pd.Series(np.append(values, np.nan)[self.string_indices], index)

    def locate_first(self, is_selected: BoolArray, locate_row: RowLocator) -> tuple[str, str]:
        """Return the first selected string, and its location and quotation for a message."""
        string_index = int(is_selected.argmax())
        string = self.strings[string_index]
        location = locate_row(int((self.string_indices == string_index).argmax()))
        return string, f"{location}: {string[:_MAX_QUOTED_LENGTH]!r}"


def _clean_text(
    cells: pd.Series, entry: Entry, decimal: str, locate_row: RowLocator
) -> CleanedColumn:
    string_indices, strings = _factorize_text(cells)
    all_counts = np.bincount(string_indices + 1, minlength=len(strings) + 1)[1:]
    counts = np.where(strings.isin(value_text.MISSING_VALUE_STRINGS), 0, all_counts)
    text = _TextColumn(strings, counts, value_text.parse_numbers(strings, decimal), string_indices)

    has_text = (text.is_observed & ~text.is_number).any()
    if has_text and entry.type in ("", "continuous"):
        is_iso_date = strings.str.fullmatch(dates.ISO_DATE_PATTERN)
        if text.is_majority(is_iso_date | strings.str.match(value_text.DATE_OR_TIME.pattern)):
            if entry.type:
                days = _parse_text_dates(text, is_iso_date, locate_row)
                return CleanedColumn(text.expand_values(days, cells.index), is_days=True)
            is_iso = text.is_majority(is_iso_date)
            return CleanedColumn(cells, _DATE_REASON if is_iso else _OTHER_TIME_REASON)
    if _is_numeric(text, entry):
        _validate_numbers(text, locate_row)
        return _clean_numbers(text.expand_values(text.numbers, cells.index), entry, locate_row)

    counts = np.where(_find_literal_levels(text, entry), all_counts, counts)
    keys = levels.compute_level_keys(strings, levels.is_case_sensitive(strings[counts > 0]))
    max_level_count = min(MAX_LEVEL_COUNT, max(counts.sum() // 2, 2))
    if not entry.type and keys[counts > 0].nunique() > max_level_count:
        return CleanedColumn(cells, _FREE_TEXT_REASON)
    categorical = levels.build_categorical(strings, keys, counts, string_indices)
    return CleanedColumn(pd.Series(categorical, cells.index))


def _find_literal_levels(text: _TextColumn, entry: Entry) -> BoolArray:
    """Return which strings are levels even if, like `NA`, they usually mean missing.

    The table-wide `missing_codes: none` also reaches files that write every missing value as `NA`.
    It therefore keeps `NA` only among levels of the same form, such as `EU` and `AS`.
    """
    if entry.has_literal_text is not None:
        return np.asarray((text.strings != "") & entry.has_literal_text)
    is_abbreviation = np.asarray(text.strings.str.fullmatch("[A-Z]{2}"))
    has_only_abbreviations = text.is_observed.any() and is_abbreviation[text.is_observed].all()
    return is_abbreviation & (NO_CODES in entry.missing_codes and has_only_abbreviations)


def _is_numeric(text: _TextColumn, entry: Entry) -> bool:
    """Return whether the column is meant to hold numbers, even if some cells are text."""
    if entry.type in _NUMERIC_TYPES:
        return True
    if value_text.is_identifier_column(text.strings[text.is_number]):
        return False
    is_all_numeric = bool(text.is_number[text.is_observed].all())
    if is_all_numeric or entry.type:
        return is_all_numeric
    if not text.is_number[text.is_observed].any() and text.is_observed.sum() <= _MAX_BAND_COUNT:
        return False
    has_unit_or_limit = text.strings.str.match(value_text.FORMATTED_NUMBER.pattern)
    is_quantity = text.is_observed & (text.is_number | has_unit_or_limit)
    # One string such as `ND` may hold most rows, so distinct strings are counted too.
    has_more_quantities = is_quantity.sum() > 2 * (text.is_observed & ~is_quantity).sum()
    return text.is_majority(is_quantity) or bool(has_more_quantities)


def _validate_numbers(text: _TextColumn, locate_row: RowLocator) -> None:
    is_invalid = text.is_observed & ~text.is_number
    if not is_invalid.any():
        return
    string, location = text.locate_first(is_invalid, locate_row)
    hint = "Correct it, list it under missing_codes in the dictionary, or set type `categorical`."
    if value_text.FORMATTED_NUMBER.match(string):
        hint = (
            "Save plain numbers, without units, limits or thousands separators, or set `decimal`."
        )
    codes = sorted(filter(value_text.NONRESPONSE.match, text.strings[is_invalid]))
    raise UndeclaredValueError(f"{location} is not a number.\n{hint}", codes)


def _parse_text_dates(
    text: _TextColumn, is_iso_date: BoolArray, locate_row: RowLocator
) -> Float64Array:
    """Return days since 1970-01-01 for each string. 01/02/2020 is ambiguous, and so an error."""
    days = to_float64(dates.convert_to_days(pd.Series(text.strings.where(is_iso_date))))
    if (is_invalid := text.is_observed & np.isnan(days)).any():
        _, location = text.locate_first(is_invalid, locate_row)
        raise InputError(
            f"{location} is not an ISO 8601 date.\nWrite it as 2020-01-31, or list it under "
            "missing_codes in the dictionary."
        )
    return days
