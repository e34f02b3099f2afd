"""Stata, SPSS and SAS files, through ReadStat."""

import gzip
import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from blockmiss.errors import InputError
from blockmiss.formats import storage_types, truncation
from blockmiss.formats.calendars import find_calendar
from blockmiss.formats.output import IncompleteWriteError, Output, RowWriter, verify_row_count
from blockmiss.formats.source import ColumnMetadata, Dialect, Source
from blockmiss.formats.text import decode_text

# ReadStat's name for the file type of each suffix.
_FILE_TYPES = {
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".xpt": "xport",
    ".sas7bdat": "sas7bdat",
}
_PROGRAMS = {"dta": "stata", "sav": "spss", "xport": "sas", "sas7bdat": "sas"}
# A transport file records no encoding. This one maps each byte to a character, losing nothing.
_BYTE_ENCODING = "iso-8859-1"
# The limits of transport version 5, which every program reads.
_XPORT_5_MAX_NAME_BYTES = 8
_XPORT_5_MAX_LABEL_BYTES = 40
_XPORT_5_MAX_STRING_BYTES = 200
# A wider table needs a file version that only Stata/MP opens.
_STATA_SE_MAX_COLUMNS = 32_767


def read_source(path: Path, dialect: Dialect, id: str | None) -> Source:
    is_gzipped = path.suffix.lower() == ".gz"
    file_type = _FILE_TYPES[Path(path.stem if is_gzipped else path).suffix.lower()]
    content = gzip.decompress(path.read_bytes()) if is_gzipped else path.read_bytes()
    frame, header = _parse_content(content, file_type, dialect.encoding, dialect.first_rows)
    labels = {name: label or "" for name, label in header.column_names_to_labels.items()}
    if file_type == "xport":
        frame, labels = _decode_xport_strings(frame, labels, dialect.encoding, path.name)
    program, columns, column_metadata = _PROGRAMS[file_type], {}, {}
    for name, values in frame.items():
        columns[name], column_metadata[name] = _decode_column(
            values, labels[name], header, program, dialect.verbatim
        )
    return Source.from_frame(
        path.name,
        pd.DataFrame(columns),
        column_metadata,
        format=program,
        dialect=dialect,
        format_metadata={
            "file_label": header.file_label or "",
            "table_name": header.table_name,
            "note": header.notes,
        },
    )


def _parse_content(
    content: bytes, file_type: str, encoding: str | None = None, row_limit: int | None = None
) -> tuple[pd.DataFrame, Any]:
    """Return the values as stored, and pyreadstat's metadata. Raise an error if truncated."""
    options: dict[str, Any] = {"encoding": encoding, "user_missing": True}
    if file_type == "xport":
        options = {"encoding": _BYTE_ENCODING}
    frame, header = getattr(pyreadstat, f"read_{file_type}")(
        io.BytesIO(content), disable_datetime_conversion=True, row_limit=row_limit or 0, **options
    )
    if file_type == "xport":
        truncation.validate_xport_length(content, sum(header.variable_storage_width.values()))
    elif file_type == "dta":
        truncation.validate_stata_length(content)
    return frame, header


def _decode_xport_strings(
    frame: pd.DataFrame, labels: dict[str, str], encoding: str | None, display_name: str
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Decode all values and labels in one call, so that a single encoding is detected."""
    string_names = [name for name in frame if frame[name].dtype.kind == "O"]
    strings = list(
        {*labels.values(), *(value for name in string_names for value in frame[name].dropna())}
    )
    text, _ = decode_text("\0".join(strings).encode(_BYTE_ENCODING), encoding, display_name)
    decoded = dict(zip(strings, text.split("\0"), strict=False))
    frame = frame.assign(**{name: frame[name].map(decoded) for name in string_names})
    return frame, {name: decoded[label] for name, label in labels.items()}


def _decode_column(
    values: pd.Series, label: str, header: Any, program: str, is_verbatim: bool
) -> tuple[pd.Series, ColumnMetadata]:
    """Return `values` in their pandas dtype, and their metadata from pyreadstat's `header`."""
    name = values.name
    display_format = header.original_variable_types[name]
    storage_type = header.readstat_variable_types[name]
    calendar = None if storage_type == "string" else find_calendar(program, display_format)
    metadata = ColumnMetadata(
        label=label,
        value_labels=header.variable_value_labels.get(name, {}),
        missing_ranges=header.missing_ranges.get(name, []),
        missing_letters=header.missing_user_values.get(name, []),
        is_time=bool(calendar),
        format_metadata={
            "variable_format": display_format,
            "variable_measure": header.variable_measure.get(name),
            "variable_display_width": header.variable_display_width.get(name),
        },
    )
    if calendar and not is_verbatim:
        times = calendar.to_times(metadata.mask_missing_codes(values).astype(float))
        return times, ColumnMetadata(label=label, is_time=True)
    if storage_type == "string":
        return values if is_verbatim else values.mask(values == ""), metadata
    if not metadata.missing_letters:
        values = values.astype("Int32" if storage_type.startswith("int") else float)
    return values, metadata


def prepare_output(output: Output, names: list[str], row_count: int) -> None:
    """Rename columns, fit labels and validate the source's values for the output's format."""
    limits = storage_types.LIMITS[output.format]
    make_valid_name = partial(storage_types.make_valid_name, output.format)
    output.rename_columns(names, make_valid_name, limits.max_name_bytes)
    if not limits.max_value_label_bytes:
        output.drop_value_labels(names)
    output.truncate_labels(names, limits.max_label_bytes, limits.max_value_label_bytes)
    names_by_change, max_string_bytes = defaultdict(list), 0
    for name in filter(output.source.names_by_string.__contains__, names):
        values = output.source.read_column(output.source.names_by_string[name])
        if not output.is_verbatim:
            values = output.source.get_column_metadata(name).mask_missing_codes(values)
        encoded, metadata = _encode_column(name, values, output)
        max_string_bytes = max(max_string_bytes, storage_types.compute_max_string_bytes(encoded))
        for change in _describe_changes(name, values, encoded, metadata, output):
            names_by_change[change].append(name)
    for change, changed_names in names_by_change.items():
        output.add_note(change, changed_names)
    if output.format == "sas" and _select_xport_version(output, names, max_string_bytes) == 8:
        output.notes.append(
            "Long names, labels or text need version 8 of .xpt, which pandas cannot read."
        )


def _encode_column(
    name: str, values: pd.Series, output: Output
) -> tuple[pd.Series, ColumnMetadata]:
    """Return the validated values and the metadata that are written for the column `name`."""
    metadata = output.get_column_metadata(name)
    if not output.is_verbatim:
        metadata = replace(metadata, format_metadata={}, missing_letters=[], missing_ranges=[])
    encoded, metadata = storage_types.encode_column(values, metadata, output.format)
    storage_types.validate_column(name, encoded, metadata, output.format)
    return encoded, metadata


def _describe_changes(
    name: str, values: pd.Series, encoded: pd.Series, metadata: ColumnMetadata, output: Output
) -> Iterator[str]:
    """Yield a description of each way in which `encoded` and `metadata` differ from the source."""
    if output.get_column_metadata(name).value_labels.keys() - metadata.value_labels.keys():
        reason = (
            "that are not 32-bit integers" if output.format == "stata" else "of another data type"
        )
        yield f"Value labels of codes {reason} cannot be stored in {output.suffix}, and are dropped"
    if storage_types.has_excess_precision(values):
        yield "Numbers with more digits than a double can store are written as text"
    if getattr(values.dtype, "tz", None):
        yield f"{output.suffix} has no time zones, so local times are written"
    if values.dtype.kind == "m" and output.format == "stata":
        yield f"{output.suffix} has no durations, so seconds are written"
    is_padded = output.format != "stata" and storage_types.is_string_column(encoded, metadata)
    if is_padded and any(value.endswith(" ") for value in encoded.unique()):
        yield f"{output.suffix} does not preserve trailing spaces"


def _select_xport_version(output: Output, names: list[str], max_string_bytes: int) -> int:
    fits_version_5 = max_string_bytes <= _XPORT_5_MAX_STRING_BYTES and all(
        len(output.renamed.get(name, name)) <= _XPORT_5_MAX_NAME_BYTES
        and len(output.get_column_metadata(name).label.encode()) <= _XPORT_5_MAX_LABEL_BYTES
        for name in names
    )
    return 5 if fits_version_5 else 8


@contextmanager
def open_writer(output: Output, path: Path) -> Iterator[RowWriter]:
    """Buffer the rows, because ReadStat writes a file in one call."""
    frames: list[pd.DataFrame] = []
    yield frames.append
    table, options = _encode_table(pd.concat(frames, ignore_index=True), output)
    frames.clear()
    file_type = _FILE_TYPES[output.suffix]
    try:
        getattr(pyreadstat, f"write_{file_type}")(table, path, **options)
    except pyreadstat.ReadstatError as error:
        if "Unable to write" not in str(error):  # ReadStat has no separate type for I/O errors
            raise
        raise IncompleteWriteError(error) from error
    _verify_file(path, file_type, table)


def _encode_table(frame: pd.DataFrame, output: Output) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the table and the keyword arguments for pyreadstat's writer."""
    columns = {}
    options: dict[str, Any] = {}
    for name, values in frame.items():
        stored_name = output.renamed.get(name, name)
        columns[stored_name], metadata = _encode_column(name, values, output)
        for option, value in _get_column_options(columns[stored_name], metadata, output).items():
            if value:
                options.setdefault(option, {})[stored_name] = value
    file_metadata = output.source.format_metadata if output.is_verbatim else {}
    options["file_label"] = file_metadata.get("file_label", "")
    if output.format == "stata":
        options["version"] = 14 if len(columns) <= _STATA_SE_MAX_COLUMNS else 15
    elif output.format == "spss":
        options["note"] = file_metadata.get("note") or None
    else:
        max_string_bytes = max(map(storage_types.compute_max_string_bytes, columns.values()))
        options["file_format_version"] = _select_xport_version(
            output, list(frame), max_string_bytes
        )
        options["table_name"] = file_metadata.get("table_name")
    return pd.DataFrame(columns), options


def _get_column_options(
    values: pd.Series, metadata: ColumnMetadata, output: Output
) -> dict[str, Any]:
    """Return one encoded column's entry in each of pyreadstat's keyword arguments."""
    options: dict[str, Any] = {
        "column_labels": metadata.label,
        "variable_format": metadata.format_metadata.get("variable_format"),
        "variable_value_labels": metadata.value_labels,
    }
    if output.format == "spss":
        options["missing_ranges"] = metadata.missing_ranges
        options |= {
            option: value
            for option, value in metadata.format_metadata.items()
            if value != "unknown"
        }
    elif output.format == "stata":
        used_letters = {letter for letter in metadata.missing_letters if values.eq(letter).any()}
        labelled_letters = {code for code in metadata.value_labels if isinstance(code, str)}
        options["missing_user_values"] = sorted(used_letters | labelled_letters)
    return options


def _verify_file(path: Path, file_type: str, expected: pd.DataFrame) -> None:
    """Read `path` back and compare every value, because ReadStat ignores some write errors."""
    try:
        actual, _ = _parse_content(path.read_bytes(), file_type)
    except (EOFError, pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise IncompleteWriteError(f"the written file is incomplete ({error})") from error
    verify_row_count(len(actual), len(expected))
    if file_type == "xport":
        actual, _ = _decode_xport_strings(actual, {}, "utf-8", path.name)
    for (name, expected_values), (_, actual_values) in zip(
        expected.items(), actual.items(), strict=True
    ):
        is_different = _normalize_values(actual_values) != _normalize_values(expected_values)
        is_different &= (actual_values.notna() | expected_values.notna()).to_numpy()
        if is_different.any():
            row_index = is_different.argmax()
            raise InputError(
                f"column {name!r}, data row {row_index + 1}: {expected_values[row_index]!s:.40} "
                f"reads back as {actual_values[row_index]!s:.40}"
            )


def _normalize_values(values: pd.Series) -> Any:
    """Return an array of shape (row_count,) in which padding and numeric dtypes do not matter."""
    if values.dtype.kind != "O":
        return values.astype(float).to_numpy()
    stripped = values.astype(object).map(
        lambda value: value.rstrip(" ") if isinstance(value, str) else value
    )
    return stripped.to_numpy(object)
