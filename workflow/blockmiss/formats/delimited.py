"""CSV and TSV files, in any common dialect and encoding."""

import csv
import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from blockmiss.errors import InputError
from blockmiss.formats import layout
from blockmiss.formats.number_parsing import parse_numeric_columns
from blockmiss.formats.output import Output, RowWriter, verify_row_count
from blockmiss.formats.source import ColumnMetadata, Dialect, Source, create_no_data_error
from blockmiss.formats.text import decode_text
from blockmiss.formats.value_text import format_values
from blockmiss.numerics.memory import get_address_space_limit

# The bytes read if `first_rows` is set: enough for the first rows of the widest supported table.
_PREVIEW_BYTES = 64_000_000
# The sample for detecting the separator, which is small because the detection is slow.
_SNIFF_LINE_COUNT = 40
_SNIFF_LINE_LENGTH = 1000
# Arrow's blocks hold about a thousand rows, however wide the table is.
_BLOCK_BYTES_PER_COLUMN = 8000
_MIN_BLOCK_BYTES = 1 << 22
# pandas' default chunks of a wide table have so few rows that time is quadratic in the width.
_ROWS_PER_WRITE = 2000
_LINE = re.compile(r"[^\r\n]*(\r\n|\r|\n)|[^\r\n]+")
# Excel reads the separator from a first line such as `sep=;`.
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(.)"?')

csv.field_size_limit(2**31 - 1)


def read_source(path: Path, dialect: Dialect, id: str | None) -> Source:
    content = _read_content(path, is_preview=bool(dialect.first_rows))
    text, encoding = decode_text(content, dialect.encoding, path.name)
    if encoding != "utf-8" or dialect.encoding:  # Arrow needs UTF-8, and encoding again is slow
        content = text.encode()
    _validate_no_nul(path, text)
    separator = dialect.separator or _detect_separator(path, text)
    names, subheaders, header_line_count = _read_header(path, text, separator, dialect)
    table = _drop_padding(_read_body(path, text, content, separator, names, header_line_count))
    if not dialect.first_rows:
        _validate_no_footer(path, text, table)
    del text, content
    decimal, columns = parse_numeric_columns(path.name, table, separator, dialect.decimal)
    columns |= {name: table[name] for name in table.column_names if dialect.verbatim or name == id}
    labels = subheaders[0] if subheaders else {}
    return Source.from_frame(
        path.name,
        pa.table(columns).to_pandas(split_blocks=True, self_destruct=True),
        {name: ColumnMetadata(label=label) for name, label in labels.items()},
        format="delimited",
        dialect=replace(dialect, separator=separator, decimal=decimal, encoding=encoding),
        format_metadata={"subheaders": subheaders},
        notes=(layout.SUBHEADER_NOTE,) if subheaders else (),
    )


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _read_content(path: Path, is_preview: bool) -> bytes:
    with pa.input_stream(path, compression="gzip" if _is_gzipped(path) else None) as stream:
        content = stream.read(_PREVIEW_BYTES if is_preview else None)
    if is_preview and len(content) == _PREVIEW_BYTES:
        end = content.rfind(b"\n")
        return content[: end + end % 2]  # an even length does not split a UTF-16 code unit
    return content


def _validate_no_nul(path: Path, text: str) -> None:
    if (index := text.find("\0")) >= 0:
        raise InputError(
            f"{path.name}, line {text.count('\n', 0, index) + 1}: a NUL character. Remove it, or "
            "set `encoding` to 'utf-16-le' if the file is UTF-16 without a byte order mark."
        )


def _iterate_lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _iterate_records(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Yield the fields of each record, and the 1-based number of its last line."""
    reader = csv.reader(_iterate_lines(text), delimiter=separator)
    return ((fields, reader.line_num) for fields in reader)


def _detect_separator(path: Path, text: str) -> str:
    lines = [
        line.rstrip("\r\n")[:_SNIFF_LINE_LENGTH]
        for line in islice(_iterate_lines(text), _SNIFF_LINE_COUNT)
        if line.strip()
    ]
    if not lines:
        raise InputError(f"{path.name} is empty: it needs a header and at least one row.")
    if declaration := _SEPARATOR_DECLARATION.fullmatch(lines[0]):
        return declaration[1]
    detected = clevercsv.Sniffer().sniff("\n".join(lines), delimiters=[",", ";", "\t", "|"])
    if detected is None:
        raise InputError(f"{path.name}: the column separator is ambiguous. Set `separator`.")
    return detected.delimiter or ","


def _read_header(
    path: Path, text: str, separator: str, dialect: Dialect
) -> tuple[list[str], list[dict[str, str]], int]:
    """Return the column names, the subheader rows, and the number of lines above the data."""
    record_count = layout.HEADER_SEARCH_ROWS + (dialect.header_row or 0)
    records = list(islice(_iterate_records(text, separator), record_count))
    rows = [fields for fields, _ in records]
    header_index, names = layout.find_header(path.name, rows, dialect)
    rows = rows[header_index + 1 :]
    subheader_count = layout.count_subheaders(rows)
    subheaders = [dict(zip(names, row, strict=False)) for row in rows[:subheader_count]]
    _, header_line_count = records[header_index + len(subheaders)]
    return names, subheaders, header_line_count


def _read_body(
    path: Path, text: str, utf8: bytes, separator: str, names: list[str], header_line_count: int
) -> pa.Table:
    """Return the data rows as strings. `utf8` is the encoded `text`.

    If Arrow rejects a row or merges lines, each record is validated and parsed again.
    """
    start = sum(map(len, islice(_iterate_lines(text), header_line_count)))
    body = pa.py_buffer(utf8).slice(len(text[:start].encode()))
    has_quotes = '"' in text
    table = _parse_body(body, separator, names, has_quotes)
    if table is None or (has_quotes and table.num_rows != _count_lines(text, start)):
        normalized = io.StringIO(newline="")
        csv.writer(normalized, delimiter=separator).writerows(
            _normalize_records(path, text, separator, names, header_line_count)
        )
        body = pa.py_buffer(normalized.getvalue().encode())
        table = _parse_body(body, separator, names, has_quotes=True)
    if table is None:
        raise create_no_data_error(path.name)
    return table


def _count_lines(text: str, start: int) -> int:
    return text.count("\n" if "\n" in text else "\r", start) + (text[-1] not in "\r\n")


def _parse_body(
    body: pa.Buffer, separator: str, names: list[str], has_quotes: bool
) -> pa.Table | None:
    """Return None if `body` is empty, or a record has the wrong number of fields."""
    block_size = max(_MIN_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(names))
    # A string column reserves a whole block of address space, which `ulimit -v` counts.
    # Dictionary encoding does not, but takes up to twice as long to parse.
    column_type = (
        pa.dictionary(pa.int32(), pa.string()) if get_address_space_limit() else pa.string()
    )
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, column_type),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.cast(pa.schema(dict.fromkeys(names, pa.string())))


def _normalize_records(
    path: Path, text: str, separator: str, names: list[str], header_line_count: int
) -> Iterator[list[str]]:
    """Yield each data record with one field per name, or raise InputError for a malformed one.

    Empty fields after the last named column are dropped or added.
    """
    required_count = 1 + max(
        index for index, name in enumerate(names) if not name.startswith(layout.UNNAMED_PREFIX)
    )
    lines, first_line = list(_iterate_lines(text)), 1
    for fields, last_line in _iterate_records(text, separator):
        if last_line > header_line_count and "".join(fields).strip():
            if last_line > first_line and all(
                line.count(separator) + 1 >= required_count
                for line in lines[first_line - 1 : first_line + 1]
            ):
                raise InputError(
                    f"{path.name}, line {first_line}: a quotation mark opens a field that includes "
                    f"the rows up to line {last_line}. Remove it, or close it."
                )
            if len(fields) < required_count or "".join(fields[len(names) :]).strip():
                raise InputError(
                    f"{path.name}, line {first_line}: {len(fields)} fields where the header has "
                    f"{required_count}. Correct that line, set `header_row`, or download the file "
                    "again if it is truncated."
                )
            yield (fields + [""] * len(names))[: len(names)]
        first_line = last_line + 1


def _is_blank(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(strings), "").fill_null(True)


def _drop_padding(table: pa.Table) -> pa.Table:
    """Drop the empty rows and unnamed empty columns that spreadsheets export."""
    is_blank_row = _is_blank(table[0])
    for strings in table.columns[1:]:
        if not pc.any(is_blank_row).as_py():
            break
        is_blank_row = pc.and_(is_blank_row, _is_blank(strings))
    padding_names = [
        name
        for name in table.column_names
        if name.startswith(layout.UNNAMED_PREFIX) and pc.all(_is_blank(table[name])).as_py()
    ]
    table = table.drop_columns(padding_names)
    return table.filter(pc.invert(is_blank_row)) if pc.any(is_blank_row).as_py() else table


def _validate_no_footer(path: Path, text: str, table: pa.Table) -> None:
    start = max(table.num_rows - layout.FOOTER_SEARCH_ROWS, min(table.num_rows, 1))
    columns = (strings[start:].fill_null("").to_pylist() for strings in table.columns)
    last_rows = list(zip(*columns, strict=True))
    layout.validate_no_footer(
        path.name,
        last_rows,
        lambda cell: pc.index(table[0][:start], cell).as_py() >= 0,
        lambda index: f"line {text.count('\n', 0, text.rfind(last_rows[index][0])) + 1}",
    )


def prepare_output(output: Output, names: list[str], row_count: int) -> None:
    output.drop_value_labels(names)


@contextmanager
def open_writer(output: Output, path: Path) -> Iterator[RowWriter]:
    """Write rows as they arrive."""
    dialect = _select_output_dialect(output)
    record_count = 0

    def append_rows(frame: pd.DataFrame) -> None:
        nonlocal record_count
        is_first = record_count == 0
        formatted = _format_floats(frame, dialect.decimal or ".")
        if is_first and output.is_verbatim and output.source.format_metadata["subheaders"]:
            subheaders = output.source.format_metadata["subheaders"]
            formatted = pd.concat([pd.DataFrame(subheaders, columns=frame.columns), formatted])
        formatted.to_csv(
            path,
            mode="w" if is_first else "a",
            header=_format_header(frame, output) if is_first else False,
            index=False,
            sep=dialect.separator,
            encoding=dialect.encoding,
            chunksize=_ROWS_PER_WRITE,
            # An empty line would be read as padding, and its subject lost.
            na_rep="NA" if formatted.isna().all(axis=1).any() else "",
        )
        record_count += len(formatted) + is_first

    yield append_rows
    verify_row_count(_count_records(path, dialect), record_count)


def _select_output_dialect(output: Output) -> Dialect:
    """Return a text source's separator, decimal mark and encoding, if the suffix permits them."""
    dialect = output.source.dialect if output.is_verbatim else Dialect(encoding="utf-8")
    separator = dialect.separator or ","
    if output.suffix in (".tsv", ".tab"):
        separator = "\t"
    elif output.suffix == ".csv" and separator == "\t":
        separator = ","
    return replace(dialect, separator=separator)


def _format_floats(frame: pd.DataFrame, decimal: str) -> pd.DataFrame:
    columns = {
        name: format_values(values.to_numpy(na_value=np.nan), decimal)
        if values.dtype.kind == "f"
        else values
        for name, values in frame.items()
    }
    return pd.DataFrame(columns, frame.index, copy=False)


def _format_header(frame: pd.DataFrame, output: Output) -> list[str]:
    """Restore the empty header that R and pandas write above their row names."""
    return [
        "" if output.is_verbatim and name == f"{layout.UNNAMED_PREFIX}{index}" else name
        for index, name in enumerate(frame)
    ]


def _count_records(path: Path, dialect: Dialect) -> int:
    """Count the terminated records of a written file: line feeds outside quoted fields."""
    open_file = gzip.open if _is_gzipped(path) else open
    record_count, is_quoted = 0, False
    with open_file(path, "rt", encoding=dialect.encoding, newline="\n") as file:
        for line in file:
            is_quoted ^= line.count('"') % 2 == 1
            record_count += not is_quoted and line.endswith("\n")
    return record_count
