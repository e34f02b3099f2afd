"""A user's frame as a source: its columns, its dictionary, and what it lost since `read_table`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from blockmiss.data.design_summary import DesignSummary
from blockmiss.data.dictionary import NO_ROLE, Dictionary, Entry
from blockmiss.data.events import format_names
from blockmiss.data.expressions import parse_expression
from blockmiss.data.fingerprints import Columns, find_renamed_columns, find_source_frame
from blockmiss.data.frame_metadata import FrameMetadata
from blockmiss.formats.source import Source


@dataclass(frozen=True)
class FrameOrigin:
    """How a frame relates to the file that it was read from. The defaults mean unknown.

    Attributes:
        metadata: What the frame carried.
        stale_label_names: The labelled columns that may have been recoded since they were read.
        index_names: The frame's index levels, which are the first columns of its source.
        rule_error: The message for lost rules or not-applicable codes, which any method needs.
        design_error: The message for lost roles or value labels, which only inference needs.
    """

    metadata: FrameMetadata = field(default_factory=FrameMetadata)
    stale_label_names: frozenset[str] = frozenset()
    index_names: tuple[str, ...] = ()
    rule_error: str = ""
    design_error: str = ""

    @property
    def row_count(self) -> int:
        """The file's rows before any filter."""
        return self.metadata.row_count

    @property
    def design(self) -> DesignSummary | None:
        """The summary of those rows."""
        return self.metadata.design


def open_frame(
    frame: pd.DataFrame, metadata: FrameMetadata, declared: Dictionary
) -> tuple[Source, Dictionary, FrameOrigin]:
    """Return the source of `frame`, its carried and `declared` entries, and its origin."""
    index_levels = _read_index_levels(frame)
    source, dictionary, origin = apply_metadata(
        _build_source(frame, index_levels), metadata, declared
    )
    if metadata == FrameMetadata():
        origin = _find_lost_metadata(_SourceColumns(source), len(frame), declared)
    return source, dictionary, replace(origin, index_names=tuple(map(str, index_levels)))


def apply_metadata(
    source: Source, metadata: FrameMetadata, declared: Dictionary
) -> tuple[Source, Dictionary, FrameOrigin]:
    """Return `source` with the valid labels of `metadata`, the merged entries, and its origin."""
    columns = _SourceColumns(source)
    labels = {name: labels for name, labels in metadata.value_labels.items() if name in columns}
    stale_names = frozenset(name for name in labels if _has_stale_labels(columns, metadata, name))
    column_metadata = source.column_metadata | {
        name: replace(source.get_column_metadata(name), value_labels=labels[name])
        for name in labels.keys() - stale_names
    }
    origin = FrameOrigin(
        metadata,
        stale_names,
        rule_error=_describe_renamed_columns(columns, metadata.dictionary, declared),
        design_error=_describe_absent_roles(columns, metadata.dictionary, declared),
    )
    dictionary = _merge_dictionaries(metadata.dictionary, declared, set(columns))
    return replace(source, column_metadata=column_metadata), dictionary, origin


def _has_stale_labels(columns: Columns, metadata: FrameMetadata, name: str) -> bool:
    summary, codes = metadata.value_summaries.get(name), list(metadata.value_labels[name])
    return summary is not None and not summary.is_consistent(columns[name], codes)


class _SourceColumns(Mapping[str, pd.Series]):
    """The columns of a source by the string form of their names, read on demand."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __getitem__(self, name: str) -> pd.Series:
        return self._source.read_column(self._source.names_by_string[name])

    def __contains__(self, name: object) -> bool:
        return name in self._source.names_by_string

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.names_by_string)

    def __len__(self) -> int:
        return len(self._source.names)


def _read_index_levels(frame: pd.DataFrame) -> dict[Any, pd.Series]:
    """Return the named levels of the index, except those that are columns too."""
    column_names = set(map(str, frame.columns))
    return {
        name: pd.Series(frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name) not in column_names and column_names
    }


def _build_source(frame: pd.DataFrame, index_levels: dict[Any, pd.Series]) -> Source:
    dense_dtypes = {
        name: dtype.subtype
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.SparseDtype)
    }
    values = frame.reset_index(drop=True)
    values.attrs = {}  # pandas would copy them for every column
    values = values.astype(dense_dtypes) if dense_dtypes else values
    return Source(
        "the table",
        [*index_levels, *frame.columns],
        len(frame),
        lambda name: index_levels[name] if name in index_levels else values[name],
    )


def _merge_dictionaries(carried: Dictionary, declared: Dictionary, names: set[str]) -> Dictionary:
    """A declared entry replaces a carried one, but only `role: none` removes a carried role."""
    dictionary = {name: entry for name, entry in carried.items() if name in names}
    for name, entry in dictionary.items():
        if entry.derived and not names >= set(parse_expression(entry.derived).names):
            dictionary[name] = replace(entry, derived="")  # an operand was dropped
    for name, entry in declared.items():
        if entry.has_no_role and name not in names:
            continue
        if not (_has_role_setting(entry) or entry.rule):
            entry = replace(entry, role=carried.get(name, entry).role)
        dictionary[name] = entry
    return dictionary


def _has_role_setting(entry: Entry) -> bool:
    return bool(entry.role or entry.has_no_role)


def _list_lost_roles(carried: Dictionary, declared: Dictionary) -> list[str]:
    """List the carried design variables whose role `declared` neither sets nor moves elsewhere."""
    moved_roles = {
        entry.role for name, entry in declared.items() if not carried.get(name, Entry()).role
    }
    return [
        name
        for name, entry in carried.items()
        if entry.role and entry.type != "ignore" and entry.role not in moved_roles
        if not _has_role_setting(declared.get(name, Entry()))
    ]


def _describe_absent_roles(columns: Columns, carried: Dictionary, declared: Dictionary) -> str:
    names = [name for name in _list_lost_roles(carried, declared) if name not in columns]
    if not names:
        return ""
    roles = ", ".join(f"{name!r} (role `{carried[name].role}`)" for name in names)
    return (
        f"The table was read with the design variable {roles}, which it no longer has. Keep that "
        "column or index under its name. Or pass `dictionary=`, with the role on the column's new "
        f"name, or with the role `{NO_ROLE}` on the old name to analyse without it."
    )


def _describe_renamed_columns(columns: Columns, carried: Dictionary, declared: Dictionary) -> str:
    new_names = find_renamed_columns(columns, carried.keys() - columns.keys())
    for old_name, new_name in new_names.items():
        if new_name not in declared:
            return (
                f"Column {old_name!r} was renamed to {new_name!r}, and lost its rule or "
                "not_applicable_codes. Keep its name, or pass `dictionary=` with a row for "
                f"{new_name!r}."
            )
    return ""


def _find_lost_metadata(columns: Columns, row_count: int, declared: Dictionary) -> FrameOrigin:
    """Report what a frame lost, if it derives from one that was read with metadata."""
    if not (match := find_source_frame(columns, row_count)):
        return FrameOrigin()
    fingerprint, is_subset = match
    metadata = fingerprint.metadata
    rule_names = [
        name
        for name, entry in metadata.dictionary.items()
        if (entry.rule or entry.not_applicable_codes) and name in columns and name not in declared
    ]
    role_names = _list_lost_roles(metadata.dictionary, declared)
    # Only a column that is still the category that was read shows that its labels were lost.
    labelled_names = [
        name
        for name, summary in metadata.value_summaries.items()
        if name in columns and summary.categories is not None
        if not _has_stale_labels(columns, metadata, name)
    ]

    def describe_loss(settings: str, names: list[str], alternative: str = "") -> str:
        if not names:
            return ""
        # A dictionary has no value labels, so it cannot replace attrs that had some.
        advice = "" if labelled_names else f", or pass `dictionary=` {alternative}"
        return (
            f"The table has rows that `read_table` read from {fingerprint.display_name}, but has "
            f"lost {settings} of {format_names(names)}: pandas drops `attrs` in join, merge and "
            "concat. Restore them with `joined.attrs = frame.attrs`, where `frame` is the result "
            f"of `read_table`{advice}."
        )

    needs_whole_design = any(entry.role in ("stratum", "psu") for entry in declared.values())
    incomplete_names = [name for name, entry in declared.items() if entry.role and is_subset]
    return FrameOrigin(
        rule_error=describe_loss(
            "the rules or not_applicable_codes", rule_names, "with a row for each"
        ),
        design_error=describe_loss(
            "the design roles", role_names, f"with each one's role (`{NO_ROLE}` drops it)"
        )
        or describe_loss(
            "the whole sample's design",
            incomplete_names if needs_whole_design else [],
            "with all rows, and a weight of 0 for those outside the subset",
        )
        or describe_loss("the value labels", labelled_names),
    )
