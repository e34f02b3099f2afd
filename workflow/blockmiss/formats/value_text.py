"""The text representations of missing values, numbers and dates."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from blockmiss.numerics.arrays import Float64Array

# `None` is excluded because it is a valid answer, and `Na` because it is sodium.
MISSING_VALUE_STRINGS = [
    *("", ".", "NA", "na", "N/A", "n/a", "N/a", "#N/A"),
    *("NaN", "nan", "NAN", "NULL", "null", "Null"),
]
DATE_OR_TIME = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?$|\d{1,2}:\d\d(:\d\d)?( ?[APap][Mm])?$"
    r"|(\d{1,2}[- ]?[A-Za-z]{3,9}[- ]?|[A-Za-z]{3,9} \d{1,2}, )\d{2,4}$"
)
# A number with a unit, currency, inequality or thousands separator. This is not a raw string,
# because Arrow's regular expressions have no Unicode escapes.
FORMATTED_NUMBER = re.compile(
    "[(+\\-−<>≤≥]?=?[$€£]? ?\\d[\\d.,' \u00a0\u202f]*([%$€£)-]| ?[A-Za-zµ°][A-Za-zµ°/²]{0,6})?$"
)
# Text that records item nonresponse.
NONRESPONSE = re.compile(
    r"(?i)(refused|unknown|missing|do ?n[o'’]t know|prefer not to (answer|say)|n\.a\.|-+|\?+)$"
)

# From this magnitude, Arrow would format a long ID as 1.2345678901e+10.
_SCIENTIFIC_NOTATION_THRESHOLD = 1e10


def parse_numbers(strings: pd.Index, decimal: str) -> Float64Array:
    """Parse `strings` with the decimal mark `decimal`. A string that is not a number gives NaN."""
    text = pa.array(strings, pa.large_string())
    mark = re.escape(decimal)
    pattern = rf"^[+-]?((\d+{mark}?\d*|{mark}\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
    numbers = pc.if_else(pc.match_substring_regex(text, pattern), text, None)
    parsed = pc.replace_substring(numbers, decimal, ".").cast(pa.float64())
    return np.array(parsed.to_numpy(zero_copy_only=False))


def is_identifier_column(digit_strings: pd.Index) -> bool:
    """Return whether `digit_strings` are zero-padded to one width, or too long for a double."""
    is_padded = digit_strings.str.fullmatch(r"0\d+").any()
    has_fixed_width = digit_strings.str.len().nunique() == 1
    return bool((is_padded and has_fixed_width) or digit_strings.str.fullmatch(r"\d{16,}").any())


def format_value(value: object, decimal: str = ".") -> str:
    """Format `value` with the decimal mark `decimal`. An integer-valued float has no `.0`."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0").replace(".", decimal)
    return str(value)


def normalize_value(value: object) -> str:
    """Return a comparison key that ignores letter case, whitespace and Unicode composition."""
    return " ".join(unicodedata.normalize("NFC", format_value(value)).lower().split())


def format_values(values: np.ndarray, decimal: str) -> pd.api.extensions.ExtensionArray:
    """Apply `format_value` to `values`, of shape (row_count,). NaN stays missing."""
    if values.dtype.kind != "f" or (np.abs(values) >= _SCIENTIFIC_NOTATION_THRESHOLD).any():
        strings = [None if pd.isna(value) else format_value(value, decimal) for value in values]
        return pd.array(strings, "str")
    text = pa.array(values, from_pandas=True).cast(pa.large_string())
    return pd.array(pc.replace_substring(text, ".", decimal), "str")
