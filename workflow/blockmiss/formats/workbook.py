"""Excel and OpenDocument workbooks."""

import datetime
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import python_calamine

from blockmiss.errors import InputError
from blockmiss.formats import layout
from blockmiss.formats.output import Output, RowWriter, convert_to_strings, verify_row_count
from blockmiss.formats.source import ColumnMetadata, Dialect, Source
from blockmiss.formats.value_text import MISSING_VALUE_STRINGS, format_value

# Excel's limits. The row limit excludes the header.
_MAX_ROWS = 1_048_575
_MAX_COLUMNS = 16_384
_MAX_CELL_CHARACTERS = 32_767
# Excel preserves 15 significant digits.
_EXACT_INTEGER_BOUND = 1e15
# Excel treats 1900 as a leap year, and has no earlier dates.
_MIN_DATE = pd.Timestamp("1900-03-01")
# `datetime` precedes `date`, of which it is a subclass.
_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def read_source(path: Path, dialect: Dialect, id: str | None) -> Source:
    sheet = _load_sheet(path, dialect.sheet)
    cells = pd.DataFrame(_read_rows(sheet), dtype=object)
    first_rows = _format_rows(cells.head(layout.HEADER_SEARCH_ROWS + (dialect.header_row or 0)))
    header_index, names = layout.find_header(path.name, first_rows, dialect)
    subheader_count = layout.count_subheaders(first_rows[header_index + 1 :])
    labels = dict(zip(names, first_rows[header_index + 1], strict=True)) if subheader_count else {}
    cells = _drop_padding(cells.iloc[header_index + 1 + subheader_count :].set_axis(names, axis=1))
    _validate_no_footer(path, cells)
    columns = {
        name: _infer_column_type(values, dialect.verbatim)
        for name, values in cells.reset_index(drop=True).items()
    }
    return Source.from_frame(
        path.name,
        pd.DataFrame(columns),
        {name: ColumnMetadata(label=label) for name, label in labels.items()},
        format="workbook",
        dialect=dialect,
        format_metadata={"sheet": sheet.name},
        notes=(layout.SUBHEADER_NOTE,) if subheader_count else (),
    )


def _load_sheet(path: Path, sheet_name: str | None) -> python_calamine.CalamineSheet:
    """Return the sheet `sheet_name`, which defaults to the only nonempty sheet."""
    with python_calamine.load_workbook(path) as workbook:
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in workbook.sheet_names
        }
    candidates = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)
    if sheet_name not in sheets and (sheet_name or len(candidates) > 1):
        raise InputError(
            f"{path.name} has the sheets {candidates}, and `sheet` is {sheet_name!r}. "
            "Set `sheet` to the one with the data."
        )
    return sheets[sheet_name or candidates[0]]


def _read_rows(sheet: python_calamine.CalamineSheet) -> list[list[Any]]:
    """Return the cells. An error such as #DIV/0! becomes its text, as in a CSV export."""
    return [
        [cell.value if isinstance(cell, python_calamine.CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]


def _format_rows(cells: pd.DataFrame) -> list[list[str]]:
    return [list(map(format_value, row)) for row in cells.to_numpy()]


def _drop_padding(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows and unnamed empty columns, and replace other empty cells with NaN."""
    is_empty = cells.eq("")
    padding_names = [
        name for name in cells if name.startswith(layout.UNNAMED_PREFIX) and is_empty[name].all()
    ]
    return cells.mask(is_empty)[~is_empty.all(axis=1)].drop(columns=padding_names)


def _validate_no_footer(path: Path, cells: pd.DataFrame) -> None:
    start = max(len(cells) - layout.FOOTER_SEARCH_ROWS, 1)
    layout.validate_no_footer(
        path.name,
        _format_rows(cells[start:].fillna("")),
        lambda cell: bool((cells.iloc[:start, 0] == cell).any()),
        lambda index: f"row {cells.index[start + index] + 1}",
    )


def _infer_column_type(values: pd.Series, is_verbatim: bool) -> pd.Series:
    if not is_verbatim:
        masked = values.mask(values.isin(MISSING_VALUE_STRINGS))
        is_text = pd.api.types.infer_dtype(masked) == "string"
        values = values.mask(values == "") if is_text else masked
    # A datetime at midnight is read as a date.
    if set(map(type, values.dropna())) == {datetime.date, datetime.datetime}:
        return pd.to_datetime(values)
    values = values.infer_objects()
    if values.dtype == float and ((values % 1 == 0) & (values.abs() < _EXACT_INTEGER_BOUND)).all():
        return values.astype("int64")
    return values


def prepare_output(output: Output, names: list[str], row_count: int) -> None:
    """Validate the table's size and text, and report the values that are written as text."""
    if row_count > _MAX_ROWS or len(names) > _MAX_COLUMNS:
        raise InputError(
            f"{row_count:,} rows and {len(names):,} columns exceed a worksheet's limit of "
            f"{_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns"
        )
    output.drop_value_labels(names)
    date_names, number_names = [], []
    for name in filter(output.source.names_by_string.__contains__, names):
        values = output.source.read_column(output.source.names_by_string[name]).dropna()
        kind = values.dtype.kind
        if kind == "O" and convert_to_strings(values).map(len).gt(_MAX_CELL_CHARACTERS).any():
            raise InputError(
                f"column {name!r} has text of over {_MAX_CELL_CHARACTERS:,} characters"
            )
        if kind in "OM" and any(map(_is_unsupported_date, values)):
            date_names.append(name)
        bound = math.inf if kind == "f" else _EXACT_INTEGER_BOUND
        if kind in "iuf" and (values.astype(float).abs() >= bound).any():
            number_names.append(name)
    output.add_note("Dates before March 1900, or with a time zone, are written as text", date_names)
    output.add_note("Infinities and integers of over 15 digits are written as text", number_names)


def _is_unsupported_date(value: Any) -> bool:
    if not isinstance(value, datetime.date):
        return False
    return bool(getattr(value, "tzinfo", None)) or pd.Timestamp(value) < _MIN_DATE


def _is_supported_number(value: Any) -> bool:
    if pd.api.types.is_integer(value):
        return bool(abs(value) < _EXACT_INTEGER_BOUND)
    return bool(pd.api.types.is_number(value) and abs(value) < math.inf)


class _RoundTripFloat(float):
    """A float that is formatted with up to 17 digits. XlsxWriter's 16 would round it."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


@contextmanager
def open_writer(output: Output, path: Path) -> Iterator[RowWriter]:
    """Buffer the rows, and write the workbook when the block succeeds."""
    from xlsxwriter.exceptions import FileCreateError

    frames: list[pd.DataFrame] = []
    yield frames.append
    frame = pd.concat(frames, ignore_index=True)
    sheet_name = output.source.format_metadata["sheet"] if output.is_verbatim else None
    try:
        _write_workbook(frame, sheet_name, path)
    except FileCreateError as error:
        raise OSError(str(error)) from error
    verify_row_count(_load_sheet(path, None).height - 1, len(frame))


def _write_workbook(frame: pd.DataFrame, sheet_name: str | None, path: Path) -> None:
    import xlsxwriter

    # Its temporary files go beside `path`, where they are private and are removed after an error.
    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as workbook:
        sheet = workbook.add_worksheet(sheet_name)
        time_formats = {
            time_type: workbook.add_format({"num_format": number_format})
            for time_type, number_format in _TIME_FORMATS.items()
        }
        for row_index, row in enumerate([frame.columns, *frame.itertuples(index=False, name=None)]):
            cells = [
                (index, value) for index, value in enumerate(row) if pd.isna(value) is not True
            ]
            # An empty row would be read as padding, and its subject lost.
            for column_index, value in cells or [(0, "NA")]:
                if _write_cell(sheet, row_index, column_index, value, time_formats):
                    raise InputError(
                        f"column {frame.columns[column_index]!r}, data row {row_index} exceeds "
                        "the limits of a worksheet"
                    )


def _write_cell(
    sheet: Any, row_index: int, column_index: int, value: Any, time_formats: dict[Any, Any]
) -> int:
    """Write one value. Return XlsxWriter's status, which is nonzero if it was truncated."""
    if pd.api.types.is_bool(value):
        return sheet.write_boolean(row_index, column_index, value)
    if _is_supported_number(value):
        return sheet.write_number(row_index, column_index, _RoundTripFloat(value))
    for time_type, time_format in time_formats.items():
        if isinstance(value, time_type) and not _is_unsupported_date(value):
            return sheet.write_datetime(row_index, column_index, value, time_format)
    return sheet.write_string(row_index, column_index, str(value))
