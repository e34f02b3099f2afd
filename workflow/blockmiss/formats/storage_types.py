"""Convert columns to the types that Stata, SPSS and SAS store, and validate their limits."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.errors import InputError
from blockmiss.formats.calendars import encode_times
from blockmiss.formats.output import coerce_mixed_types, convert_to_strings
from blockmiss.formats.source import ColumnMetadata

# The range of Stata's `long` and of its labelled codes. Larger values encode missing values.
_STATA_MIN_INTEGER = -2_147_483_647
_STATA_MAX_INTEGER = 2_147_483_620
# A double represents every integer up to this magnitude.
_MAX_EXACT_INTEGER = 2**53
# The key columns of a long table, whose names in mice start with a period.
_LONG_TABLE_KEYS = {".imp": "imputation_", ".id": "row_"}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one program's files can store."""

    name_characters: str  # the body of a regular expression's character class
    reserved_names: str  # a regular expression
    max_name_bytes: int
    max_label_bytes: int
    max_value_label_bytes: int
    max_string_bytes: int
    min_magnitude: float = 0  # of a nonzero number
    magnitude_bound: float  # exclusive
    allows_infinity: bool = False


LIMITS = {
    "stata": Limits(
        name_characters=r"\w",
        reserved_names=(
            r"_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_rc|_skip|str\d+"
            r"|strL|using|with"
        ),
        max_name_bytes=32,
        max_label_bytes=80,
        max_value_label_bytes=32_000,
        max_string_bytes=2**31,
        magnitude_bound=2.0**1023,  # larger doubles encode missing values
    ),
    "spss": Limits(
        name_characters=r"\w.@#$",
        reserved_names=r"(?i)ALL|AND|BY|EQ|GE|GT|LE|LT|NE|NOT|OR|TO|WITH",
        max_name_bytes=64,
        max_label_bytes=256,
        max_value_label_bytes=120,
        max_string_bytes=32_767,
        magnitude_bound=float(np.finfo(float).max),  # its negative is the system-missing value
        allows_infinity=True,
    ),
    "sas": Limits(
        name_characters="A-Za-z0-9_",
        reserved_names=r"_N_|_ERROR_|_NUMERIC_|_CHARACTER_|_ALL_",
        max_name_bytes=32,
        max_label_bytes=256,
        max_value_label_bytes=0,
        max_string_bytes=32_767,
        min_magnitude=2.0**-260,  # the smallest normalized IBM hexadecimal float
        magnitude_bound=2.0**249,  # ReadStat saturates from here, below IBM's limit of 2**252
    ),
}


def make_valid_name(program: str, name: str) -> str:
    """Return a column name that is valid in `program`, apart from its length."""
    limits = LIMITS[program]
    name = re.sub(f"[^{limits.name_characters}]", "_", _LONG_TABLE_KEYS.get(name, name))
    has_valid_start = name[:1].isalpha() or (program != "spss" and name[:1] == "_")
    if not has_valid_start or re.fullmatch(limits.reserved_names, name):
        name = f"v{name}"
    return re.sub(r"\.$", "_", name)


def encode_column(
    values: pd.Series, metadata: ColumnMetadata, program: str
) -> tuple[pd.Series, ColumnMetadata]:
    """Return `values` as numbers or strings, with the metadata that `program` can store for them.

    Numbers have a numeric dtype, unless they are mixed with Stata's missing-value letters.
    """
    values, metadata = _encode_values(values, metadata, program)
    value_labels = {
        int(code) if program == "stata" and not isinstance(code, str) else code: label
        for code, label in metadata.value_labels.items()
        if _can_label_code(code, is_string_column(values, metadata), metadata, program)
    }
    return values, replace(metadata, value_labels=value_labels)


def _encode_values(
    values: pd.Series, metadata: ColumnMetadata, program: str
) -> tuple[pd.Series, ColumnMetadata]:
    if metadata.missing_letters:
        numbers = metadata.mask_missing_codes(values)
        if program == "stata" and values.isin(metadata.missing_letters).any():
            if _is_stata_integer(numbers.dropna().astype(float)).all():
                values = values.map(_convert_number_to_integer)
            return values.astype(object), metadata
        values, metadata = numbers, replace(metadata, missing_letters=[])
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.cat.categories.inferred_type == "string" and program != "sas":
            codes = (values.cat.codes.astype("Int32") + 1).mask(values.isna())
            return codes, replace(metadata, value_labels=dict(enumerate(values.cat.categories, 1)))
        values = values.astype(object)
    if encoded := encode_times(program, values):
        numbers, display_format = encoded
        return numbers, replace(metadata, format_metadata={"variable_format": display_format})
    return _encode_scalars(coerce_mixed_types(values)), metadata


def _encode_scalars(values: pd.Series) -> pd.Series:
    if has_excess_precision(values):  # rounding would merge long IDs
        return convert_to_strings(values).fillna("")
    if values.dtype.kind == "b" or pd.api.types.infer_dtype(values) in ("boolean", "decimal"):
        return values.astype(object).where(values.notna(), np.nan).astype(float)
    if values.dtype.kind == "O":
        return convert_to_strings(values).fillna("")
    is_integer = (
        values.dtype.kind in "iu" and _is_stata_integer(values.astype(float).dropna()).all()
    )
    return values if is_integer else values.astype(float)


def has_excess_precision(values: pd.Series) -> bool:
    """Return whether `values` has integers or decimals whose digits a double would not preserve."""
    if values.dtype.kind in "iu":
        return bool(((values > _MAX_EXACT_INTEGER) | (values < -_MAX_EXACT_INTEGER)).any())
    if pd.api.types.infer_dtype(values) == "decimal":
        return any(Decimal(repr(float(value))) != value for value in values.dropna())
    return False


def _is_stata_integer(numbers: Any) -> Any:
    """Return whether a number, or each of an array of numbers, fits Stata's `long`."""
    is_in_range = (numbers >= _STATA_MIN_INTEGER) & (numbers <= _STATA_MAX_INTEGER)
    return is_in_range & (np.floor(numbers) == numbers)


def _convert_number_to_integer(value: Any) -> Any:
    if isinstance(value, str):
        return value
    return None if pd.isna(value) else int(value)


def is_string_column(values: pd.Series, metadata: ColumnMetadata) -> bool:
    """Return whether the encoded column `values` holds strings."""
    return values.dtype.kind == "O" and not metadata.missing_letters


def _can_label_code(code: Any, is_string: bool, metadata: ColumnMetadata, program: str) -> bool:
    if program != "stata":
        return isinstance(code, str) == is_string
    if is_string:
        return False
    if isinstance(code, str):  # a missing-value letter, which only a Stata source preserves
        return bool(metadata.format_metadata)
    return bool(_is_stata_integer(code))


def compute_max_string_bytes(values: pd.Series) -> int:
    """Return the UTF-8 length of the longest string in the encoded column `values`."""
    if values.dtype.kind != "O":
        return 0
    lengths = (len(value.encode()) for value in values.unique() if isinstance(value, str))
    return max(lengths, default=0)


def validate_column(name: str, values: pd.Series, metadata: ColumnMetadata, program: str) -> None:
    """Raise InputError if `program` cannot store a value of the encoded column `values`."""
    limits = LIMITS[program]
    if is_string_column(values, metadata):
        if compute_max_string_bytes(values) > limits.max_string_bytes:
            raise InputError(f"column {name!r} has text of over {limits.max_string_bytes:,} bytes")
        if any("\0" in value for value in values.unique()):
            raise InputError(f"column {name!r} has a NUL character, which would truncate its text")
        return
    numbers = values.mask(values.isin(metadata.missing_letters)).astype(float).to_numpy()
    magnitudes = np.abs(numbers)
    is_too_large = magnitudes >= limits.magnitude_bound
    if limits.allows_infinity:
        is_too_large &= np.isfinite(numbers)
    is_invalid = is_too_large | ((magnitudes > 0) & (magnitudes < limits.min_magnitude))
    if is_invalid.any():
        raise InputError(
            f"column {name!r} has the value {numbers[is_invalid][0]:g}, but the format stores "
            f"magnitudes from {limits.min_magnitude:.3g} to below {limits.magnitude_bound:.3g}"
        )
