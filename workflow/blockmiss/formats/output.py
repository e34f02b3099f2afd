"""An output table: its path, and the names and labels that its format permits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from blockmiss.formats.source import ColumnMetadata, Source
from blockmiss.formats.value_text import format_value

# Appends a frame's rows to an open output.
RowWriter = Callable[[pd.DataFrame], None]

# Keeps a note about a wide table to one or two lines.
_MAX_LISTED_NAMES = 8
# Enough rows to recognize a column of lists or records without scanning all of it.
_TYPE_SAMPLE_SIZE = 1000


class IncompleteWriteError(OSError):
    """A file that was written without an error does not read back complete."""


@dataclass
class Output:
    """The plan for writing a table, made before any values are computed.

    Attributes:
        path: The destination.
        suffix: The lowercase suffix that selects the format.
        format: The format's key in `tables.py`.
        source: The input table, which supplies the metadata.
        renamed: The new name of each column whose name is invalid in the format.
        metadata_overrides: The metadata of the columns whose labels had to change.
        notes: Messages for the user about those changes.
    """

    path: Path
    suffix: str
    format: str
    source: Source
    renamed: dict[str, str] = field(default_factory=dict)
    metadata_overrides: dict[str, ColumnMetadata] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def is_verbatim(self) -> bool:
        """Whether the source returns its values as this same format stores them."""
        return self.source.dialect.verbatim and self.source.format == self.format

    def get_column_metadata(self, name: str) -> ColumnMetadata:
        return self.metadata_overrides.get(name) or self.source.get_column_metadata(name)

    def rename_columns(
        self, names: list[str], make_valid_name: Callable[[str], str], max_bytes: int
    ) -> None:
        """Give each invalid name a valid one that is unique regardless of letter case.

        The original name becomes the label of a column that has none.
        """
        valid_names = {
            name.lower(): name
            for name in reversed(names)  # of names that differ only in case, the first is retained
            if truncate_utf8(make_valid_name(name), max_bytes) == name
        }
        used_names = set(valid_names)
        for name in names:
            sanitized = make_valid_name(name)
            # Stata's names are case-sensitive, and its limit counts characters.
            is_valid_stata = self.format == "stata" and sanitized == name and len(name) <= max_bytes
            if is_valid_stata or valid_names.get(name.lower()) == name:
                continue
            new_name, counter = truncate_utf8(sanitized, max_bytes), 1
            while new_name.lower() in used_names:
                counter += 1
                suffix = f"_{counter}"
                new_name = truncate_utf8(sanitized, max_bytes - len(suffix)) + suffix
            used_names.add(new_name.lower())
            self.renamed[name] = new_name
            metadata = self.get_column_metadata(name)
            self.metadata_overrides[name] = replace(metadata, label=metadata.label or name)
        # `.imp` and `.id` are not the user's columns, and their new names are documented.
        changes = [f"{old} to {new}" for old, new in self.renamed.items() if old[:1] != "."]
        self.add_note(f"Renamed, as {self.suffix} requires", changes)

    def truncate_labels(
        self, names: Iterable[str], max_label_bytes: int, max_value_label_bytes: int
    ) -> None:
        truncated_names = []
        for name in names:
            metadata = self.get_column_metadata(name)
            truncated = replace(
                metadata,
                label=truncate_utf8(metadata.label, max_label_bytes),
                value_labels={
                    code: truncate_utf8(label, max_value_label_bytes)
                    for code, label in metadata.value_labels.items()
                },
            )
            if truncated != metadata:
                self.metadata_overrides[name] = truncated
                truncated_names.append(name)
        self.add_note(f"Labels cut to the maximum length in {self.suffix}", truncated_names)

    def drop_value_labels(self, names: Iterable[str]) -> None:
        """Remove and report the value labels, for a format that has none."""
        labelled_names = [name for name in names if self.get_column_metadata(name).value_labels]
        for name in labelled_names:
            self.metadata_overrides[name] = replace(self.get_column_metadata(name), value_labels={})
        self.add_note(
            f"{self.suffix} has no value labels, so only the codes are written", labelled_names
        )

    def add_note(self, description: str, names: list[str]) -> None:
        """Record that `description` applies to the columns `names`, if there are any."""
        if not names:
            return
        omitted_count = len(names) - _MAX_LISTED_NAMES
        remainder = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        self.notes.append(f"{description}: {', '.join(names[:_MAX_LISTED_NAMES])}{remainder}.")


def verify_row_count(actual: int, expected: int) -> None:
    if actual != expected:
        raise IncompleteWriteError(f"the written file has {actual:,} of {expected:,} rows")


def truncate_utf8(text: str, max_bytes: int) -> str:
    """Truncate `text` to at most `max_bytes` bytes of UTF-8, at a character boundary."""
    return text.encode()[:max_bytes].decode(errors="ignore")


def convert_to_strings(values: pd.Series) -> pd.Series:
    """Return an object column of strings. Missing values stay missing."""
    return values.astype(object).map(format_value, na_action="ignore").astype(object)


def coerce_mixed_types(values: pd.Series) -> pd.Series:
    """Infer the dtype of an object column. Mixed scalar types, as in a workbook, become strings."""
    if values.dtype != object:
        return values
    values = values.infer_objects()
    is_scalar = values.iloc[:_TYPE_SAMPLE_SIZE].map(pd.api.types.is_scalar).all()
    if is_scalar and pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer"):
        return convert_to_strings(values)
    return values
