"""Detect the decimal mark of a text table, and convert its numeric columns."""

import pyarrow as pa
import pyarrow.compute as pc

from blockmiss.errors import InputError
from blockmiss.formats.value_text import MISSING_VALUE_STRINGS
from blockmiss.numerics.threads import map_in_parallel

_DECIMAL_NUMBER = r"^\s*[+-]?\d*[.,]\d+([eE][+-]?\d+)?\s*$"
_COMMA_NUMBER = r"^\s*[+-]?\d*,\d+\s*$"
# A number whose mark could also be a thousands separator.
_AMBIGUOUS_NUMBER = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
# An integer of 16 digits or more is an identifier, whose last digits a double would lose.
_LONG_INTEGER = r"^[+-]?\d{16,}$"
_LONG_INTEGER_MAGNITUDE = 1e15
# A failed cast costs as much as a successful one, so this many values are tried first.
_CAST_SAMPLE_SIZE = 100


def parse_numeric_columns(
    display_name: str, table: pa.Table, separator: str, decimal: str | None
) -> tuple[str, dict[str, pa.ChunkedArray]]:
    """Return the decimal mark, and each column of `table`: as numbers if all its values are.

    `table` holds strings. The mark is detected if `decimal` is None.
    """

    def parse_columns(mark: str) -> list[pa.ChunkedArray]:
        return map_in_parallel(lambda strings: _parse_column(strings, mark), table.columns)

    columns = parse_columns(decimal or ".")
    if not decimal:
        may_be_comma = separator == ";" or any(
            _count_matches(values, _COMMA_NUMBER)
            for values in columns
            if pa.types.is_string(values.type)
        )
        decimal = _detect_decimal_mark(display_name, table, separator) if may_be_comma else "."
        if decimal == ",":
            columns = parse_columns(decimal)
    return decimal, dict(zip(table.column_names, columns, strict=True))


def _count_matches(strings: pa.Array, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(strings, pattern)).as_py() or 0


def _detect_decimal_mark(display_name: str, table: pa.Table, separator: str) -> str:
    """Return the majority mark among unambiguous numbers, such as 1,5.

    1,234 is ambiguous, and so is 1.234 if `separator` is a semicolon.
    """
    distinct = pa.chunked_array([pc.unique(strings) for strings in table.columns])
    numbers = distinct.filter(pc.match_substring_regex(distinct, _DECIMAL_NUMBER))
    unambiguous = numbers.filter(pc.invert(pc.match_substring_regex(numbers, _AMBIGUOUS_NUMBER)))
    if len(unambiguous):
        return "," if 2 * _count_matches(unambiguous, ",") > len(unambiguous) else "."
    for number in numbers.to_pylist():
        if "," in number or separator == ";":
            raise InputError(
                f"{display_name}: {number!r} may contain a decimal mark or a thousands separator. "
                "Set `decimal` to '.' or ','."
            )
    return "."


def _parse_column(strings: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    """Return numbers if possible, else `strings`. Missing-value tokens become null in numbers."""
    if decimal == "." and (numbers := _cast_to_numbers(strings)) is not None:
        return numbers
    trimmed = pc.utf8_trim_whitespace(strings)
    is_missing = pc.is_in(trimmed, pa.array(MISSING_VALUE_STRINGS))
    trimmed = pc.if_else(is_missing, None, trimmed)
    if decimal == ",":  # a value with a period must then fail the cast
        trimmed = pc.replace_substring(pc.replace_substring(trimmed, ".", "?"), ",", ".")
    numbers = _cast_to_numbers(trimmed)
    return strings if numbers is None else numbers


def _cast_to_numbers(strings: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return None for non-numbers, and for identifiers: zero-padded or very long integers."""
    for data_type in (pa.int64(), pa.float64()):
        try:
            strings[:_CAST_SAMPLE_SIZE].cast(data_type)
            numbers = strings.cast(data_type)
        except pa.ArrowInvalid:
            continue
        if data_type == pa.int64():
            has_several_digits = pc.greater(pc.binary_length(strings), 1)
            if pc.any(pc.and_(pc.starts_with(strings, "0"), has_several_digits)).as_py():
                return None
        magnitude = max(abs(bound or 0) for bound in pc.min_max(numbers).as_py().values())
        if magnitude >= _LONG_INTEGER_MAGNITUDE and _count_matches(strings, _LONG_INTEGER):
            return None
        return numbers if numbers.null_count < len(numbers) else numbers.cast(pa.float64())
    return None
