"""An opened table and its metadata, independent of the file format."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import pandas as pd

from blockmiss.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Options for reading a file. An option that is None is detected from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None  # 1-based
    header_name: str | None = None  # a lowercase column name that identifies the header row
    sheet: str | None = None
    verbatim: bool = False  # return values as stored, for output in the same format
    first_rows: int | None = None  # approximate row limit, if the format supports partial reads


@dataclass(frozen=True, kw_only=True)
class ColumnMetadata:
    """The metadata that a file stores for one column."""

    label: str = ""
    value_labels: dict[Any, str] = field(default_factory=dict)
    missing_ranges: list[dict[str, Any]] = field(default_factory=list)  # SPSS user-missing values
    missing_letters: list[str] = field(default_factory=list)  # Stata and SAS: .a to .z
    is_time: bool = False  # a date, time or duration, even if stored as a number
    is_index: bool = False  # part of a pandas index
    format_metadata: dict[str, Any] = field(default_factory=dict)  # valid only in the same format

    def mask_missing_codes(self, values: pd.Series) -> pd.Series:
        """Return `values` with NaN for the missing-value codes that the file declares."""
        for bounds in self.missing_ranges:
            values = values.mask(values.between(bounds["lo"], bounds["hi"]))
        if self.missing_letters:
            values = values.mask(values.isin(self.missing_letters)).infer_objects()
        return values


@dataclass(frozen=True)
class Source:
    """A table whose columns are read on demand, so that it need not fit in memory.

    Attributes:
        display_name: The table's name in messages.
        names: The column names.
        row_count: The number of data rows.
        read_column: Returns the column with a given name, of shape (row_count,).
        format: The format's key in `tables.py`, or "" if the table is not one file.
        dialect: The reading options, including those that were detected.
        column_metadata: The metadata of the columns that have any.
        format_metadata: File-level metadata that is valid only in the same format.
        notes: Messages about content that the reader skipped.
        read_chunks: If the format supports streaming, takes `chunk_size`, `start` and `stop`, and
            yields consecutive row ranges.
    """

    display_name: str
    names: list[Any]
    row_count: int
    read_column: Callable[[Any], pd.Series]
    format: str = ""
    dialect: Dialect = Dialect()
    column_metadata: dict[str, ColumnMetadata] = field(default_factory=dict)
    format_metadata: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    read_chunks: Callable[[int, int, int], Iterator[Source]] | None = None

    def __post_init__(self) -> None:
        validate_unique_names(self.display_name, self.names)
        if not self.row_count or not self.names:
            raise create_no_data_error(self.display_name)

    @classmethod
    def from_frame(
        cls,
        display_name: str,
        frame: pd.DataFrame,
        column_metadata: dict[str, ColumnMetadata] | None = None,
        **fields: Any,
    ) -> Source:
        """Wrap `frame`. `fields` sets the other optional attributes."""
        names = list(frame.columns)
        return cls(
            display_name,
            names,
            len(frame),
            frame.__getitem__,
            column_metadata=column_metadata or {},
            **fields,
        )

    @cached_property
    def names_by_string(self) -> dict[str, Any]:
        """Each column name, keyed by its string form. A frame's names need not be strings."""
        return {str(name): name for name in self.names}

    def replace_rows(self, row_count: int, read_column: Callable[[Any], pd.Series]) -> Source:
        """Return a source with the same columns and metadata, and other rows."""
        return Source(
            self.display_name,
            self.names,
            row_count,
            read_column,
            self.format,
            self.dialect,
            self.column_metadata,
            self.format_metadata,
            self.notes,
        )

    def select_rows(self, start: int, stop: int) -> Source:
        """Return the rows from index `start` up to, but excluding, `stop`."""

        def read_column(name: Any) -> pd.Series:
            return self.read_column(name)[start:stop].reset_index(drop=True)

        return self.replace_rows(stop - start, read_column)

    def create_mask_template(self) -> Source:
        """Return the template of a mask: the same shape and names, all zeros, and no metadata."""
        zeros = pd.Series(0, pd.RangeIndex(self.row_count), "int8")
        return Source(self.display_name, self.names, self.row_count, lambda _: zeros)

    def get_column_metadata(self, name: Any) -> ColumnMetadata:
        return self.column_metadata.get(name) or ColumnMetadata()

    def require_column(self, name: str, referrer: str) -> None:
        """Raise InputError if there is no column `name`. `referrer` is the setting that uses it."""
        if name in self.names_by_string:
            return
        names_by_lowercase = {
            column_name.lower(): column_name for column_name in self.names_by_string
        }
        names_by_nfc = {
            unicodedata.normalize("NFC", column_name): column_name
            for column_name in self.names_by_string
        }
        if equivalent := names_by_nfc.get(unicodedata.normalize("NFC", str(name))):
            hint = (
                f"The header has another Unicode normal form: {equivalent!a}, not {name!a}. "
                "Copy the name from the header, or retype the header."
            )
        elif matches := get_close_matches(str(name).lower(), names_by_lowercase, 1):
            hint = f"Did you mean {names_by_lowercase[matches[0]]!r}?"
        else:
            hint = f"Its first columns are {self.names[:5]}."
        raise InputError(
            f"{self.display_name} has no column {name!r}, which {referrer} names. {hint}"
        )


def create_no_data_error(display_name: str) -> InputError:
    return InputError(f"{display_name} has no data: it needs a header and at least one row.")


def validate_unique_names(display_name: str, names: Sequence[Any]) -> None:
    for name, count in Counter(map(str, names)).most_common(1):
        if count > 1:
            raise InputError(
                f"{display_name}: the header has {name!r} {count} times. Rename all but one."
            )
