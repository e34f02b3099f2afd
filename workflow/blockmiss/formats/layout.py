"""Locate the data rows in a grid of cells: below any title and header, and above any footer."""

import re
from collections.abc import Callable, Sequence

from blockmiss.errors import InputError
from blockmiss.formats.source import Dialect, create_no_data_error, validate_unique_names
from blockmiss.formats.value_text import MISSING_VALUE_STRINGS

Rows = Sequence[Sequence[str]]

# The number of rows searched for a header: more than any title block.
HEADER_SEARCH_ROWS = 60
# The number of rows searched for a footer: enough for several summary rows and notes.
FOOTER_SEARCH_ROWS = 12
# The prefix of the name given to a column with an empty header, as in pandas.
UNNAMED_PREFIX = "Unnamed: "
SUBHEADER_NOTE = "The row below the header contains labels, and is not read as a subject."

# Survey tools add a row of questions, and sometimes a row of internal keys.
_MAX_SUBHEADER_ROWS = 2
_NUMBER = re.compile(r"[+-]?[\d.,]*\d[.,]?([eE][+-]?\d+)?")
_NUMBER_LIST = re.compile(rf"{_NUMBER.pattern}(\s*;\s*{_NUMBER.pattern})*")
_FOOTER_LABEL = re.compile(
    r"(?i)(grand |sub)?(totals?|sum|mean|average|median|sd|std\.? ?dev\.?|min|max|count|n ?=.*):?"
    r"|(sources?|notes?):.*"
)


def find_header(display_name: str, rows: Rows, dialect: Dialect) -> tuple[int, list[str]]:
    """Return the index of the header in `rows`, and the column names.

    It is the first row that has `dialect.header_name`, or by default the first with more than half
    as many nonempty cells as the widest row.
    """
    cell_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(cell_counts) or (dialect.header_row or 0) > len(rows):
        raise create_no_data_error(display_name)
    has_name = [dialect.header_name in [cell.strip().lower() for cell in row] for row in rows]
    if dialect.header_row:
        header_index = dialect.header_row - 1
    elif any(has_name):
        header_index = has_name.index(True)
    else:
        header_index = next(
            index for index, count in enumerate(cell_counts) if 2 * count > max(cell_counts)
        )
    names = [
        cell.strip() or f"{UNNAMED_PREFIX}{index}" for index, cell in enumerate(rows[header_index])
    ]
    validate_unique_names(display_name, names)
    return header_index, names


def count_subheaders(rows: Rows) -> int:
    """Count the leading `rows` that have distinct text, and no number, in the numeric columns.

    `rows` starts directly below the header. A list of numbers, such as a dictionary's `7;9`,
    counts as a number.
    """
    data_rows = (row for row in rows[_MAX_SUBHEADER_ROWS:] if len(row) == len(rows[0]))
    columns = zip(*data_rows, strict=True)
    numeric_indices = [index for index, cells in enumerate(columns) if _is_numeric(cells)]
    for row_index, row in enumerate(rows[:_MAX_SUBHEADER_ROWS]):
        cells = [row[index].strip() for index in numeric_indices if index < len(row)]
        if (
            any(map(_NUMBER_LIST.fullmatch, cells))
            or len(set(cells) - set(MISSING_VALUE_STRINGS)) < 2
        ):
            return row_index
    return min(_MAX_SUBHEADER_ROWS, len(rows))


def _is_numeric(cells: Sequence[str]) -> bool:
    observed = [cell.strip() for cell in cells if cell.strip() not in MISSING_VALUE_STRINGS]
    return bool(observed) and all(map(_NUMBER.fullmatch, observed))


def validate_no_footer(
    display_name: str,
    last_rows: Rows,
    is_data_value: Callable[[str], bool],
    format_location: Callable[[int], str],
) -> None:
    """Raise InputError if `last_rows` has a summary or a note, which would be read as a subject.

    `is_data_value` tests whether a string occurs in the first column above `last_rows`.
    `format_location` takes an index into `last_rows`.
    """
    for index, row in enumerate(last_rows):
        first_cell = row[0].strip()
        is_only_cell = len(row) > 2 and not "".join(row[1:]).strip()
        is_note = is_only_cell and len(first_cell.split()) > 2
        if (_FOOTER_LABEL.fullmatch(first_cell) or is_note) and not is_data_value(row[0]):
            raise InputError(
                f"{display_name}, {format_location(index)}: {first_cell[:60]!r} is no subject, "
                "but a summary or a note. Remove the footer."
            )
