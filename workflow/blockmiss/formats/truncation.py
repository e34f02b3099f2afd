"""Detect truncated SAS transport and Stata files, which ReadStat reads without an error."""

import re
import struct

# A SAS transport file is a sequence of 80-byte records, of which the last is padded with spaces.
XPORT_RECORD_BYTES = 80
_XPORT_HEADER = b"HEADER RECORD*******"
# Version 8 stores the row count in this header; version 5 stores zeros.
_XPORT_DATA_HEADER = re.compile(re.escape(_XPORT_HEADER) + rb"OBS(?:V8| {2}) {3}HEADER RECORD!{7}")
_XPORT_ROW_COUNT_BYTES = 15

# The releases of Stata 8 to 12, which have no closing tag, and the bytes of one display format.
_STATA_FORMAT_BYTES = {113: 12, 114: 49, 115: 49}
_STATA_HEADER_BYTES = 109
# Per variable: its type, name, sort index, value label name and label.
_STATA_DESCRIPTOR_BYTES = 1 + 33 + 2 + 33 + 81
# The type codes of byte, int, long, float and double. Any other code is the length of a string.
_STATA_TYPE_BYTES = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}
# A value label table starts with its length, its name and padding.
_STATA_LABEL_HEADER_BYTES = 4 + 33 + 3


def validate_xport_length(content: bytes, row_bytes: int) -> None:
    """Raise EOFError if `content`, with rows of `row_bytes` bytes, is detectably truncated.

    Version 5 has no row count, so truncation at the end of both a row and a record is undetectable.
    """
    if len(content) % XPORT_RECORD_BYTES:
        raise EOFError(f"its length is not a multiple of {XPORT_RECORD_BYTES} bytes")
    header = _XPORT_DATA_HEADER.search(content)
    if not header or not row_bytes:
        raise EOFError("it ends before its first row")
    start = header.start() + XPORT_RECORD_BYTES
    next_member = content.find(_XPORT_HEADER + b"MEMB", start)
    if next_member >= 0:
        raise ValueError("it contains several datasets; export each to a separate file")
    row_count, padding_bytes = divmod(len(content) - start, row_bytes)
    padding = content[len(content) - padding_bytes :]
    # Some writers pad with NUL bytes.
    if padding_bytes >= XPORT_RECORD_BYTES or (padding.strip(b" ") and padding.strip(b"\0")):
        raise EOFError(f"it ends within data row {row_count + 1:,}")
    declared = content[header.end() : header.end() + _XPORT_ROW_COUNT_BYTES].strip()
    if declared.isdigit() and row_count < int(declared):
        raise EOFError(f"it has {row_count:,} of the {int(declared):,} rows in its header")


def validate_stata_length(content: bytes) -> None:
    """Raise EOFError if `content` is truncated. The value labels, at the end, would be lost."""
    if content.startswith(b"<stata_dta>"):
        if not content.rstrip(b"\0\r\n ").endswith(b"</stata_dta>"):
            raise EOFError("it has no closing </stata_dta> tag")
    elif content[0] in _STATA_FORMAT_BYTES and _compute_stata_length(content) > len(content):
        raise EOFError("it ends within its value labels")


def _compute_stata_length(content: bytes) -> int:
    """Return the length in bytes that the headers of a Stata 8 to 12 file imply."""
    byte_order = ">" if content[1] == 1 else "<"
    column_count, row_count = struct.unpack_from(f"{byte_order}HI", content, 4)
    type_codes = content[_STATA_HEADER_BYTES : _STATA_HEADER_BYTES + column_count]
    descriptor_bytes = _STATA_DESCRIPTOR_BYTES + _STATA_FORMAT_BYTES[content[0]]
    offset = _STATA_HEADER_BYTES + column_count * descriptor_bytes + 2  # the sort list's terminator
    field_header = struct.Struct(f"{byte_order}BI")
    field_type = None
    while field_type != 0:  # expansion fields, of which the last has type 0
        field_type, field_bytes = field_header.unpack_from(content, offset)
        offset += field_header.size + field_bytes
    offset += row_count * sum(_STATA_TYPE_BYTES.get(code, code) for code in type_codes)
    while offset < len(content):
        table_bytes = int.from_bytes(
            content[offset : offset + 4], "big" if byte_order == ">" else "little"
        )
        offset += _STATA_LABEL_HEADER_BYTES + table_bytes
    return offset
