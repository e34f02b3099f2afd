"""The reader that turns files or a frame into cleaned columns."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.data.cleaning import (
    CleanedColumn,
    UndeclaredValueError,
    format_code_message,
    match_values,
)
from blockmiss.data.column import Column, parse_column
from blockmiss.data.column_values import ColumnValues
from blockmiss.data.design_summary import list_unit_names, summarize_design
from blockmiss.data.dictionary import NO_CODES, Dictionary, DictionaryLike, Entry, read_dictionary
from blockmiss.data.fingerprints import register_frame
from blockmiss.data.frame_metadata import FrameMetadata
from blockmiss.data.frame_origin import FrameOrigin, apply_metadata, open_frame
from blockmiss.data.row_filters import RowFilters, compute_row_mask, require_source_values
from blockmiss.data.rule_checks import validate_rules
from blockmiss.data.rules import RuleEvaluator, RuleGraph
from blockmiss.data.schema import Schema
from blockmiss.data.value_summary import ValueSummary
from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike
from blockmiss.formats.joining import join_sources, read_ids
from blockmiss.formats.source import Dialect, Source
from blockmiss.formats.tables import open_source
from blockmiss.formats.value_text import format_value, normalize_value
from blockmiss.numerics.arrays import BoolArray, IntArray
from blockmiss.numerics.memory import require_memory
from blockmiss.numerics.streams import create_rng

log = logging.getLogger(__name__)

# The roles of columns that label groups of rows. They may repeat as the ID, and predict nothing.
_UNIT_ROLES = ("psu", "cluster")
# A float64 cell of a frame.
_MEGABYTES_PER_CELL = 8e-6
# Shared by all columns that the dictionary does not list.
_DEFAULT_ENTRY = Entry()


@dataclass(frozen=True, eq=False)
class Table:
    """A source with the user's dictionary, ID, and selection of rows and columns.

    Attributes:
        source: The cells, of all rows and columns.
        dictionary: The variable dictionary.
        id: The column that identifies a subject.
        missing_codes: `none` if the table has no undeclared missing codes.
        excluded_names: The columns that the user excluded, which also lose their roles.
        unselected_names: The columns that are not modelled, including `excluded_names`.
        row_mask: The selected rows, of shape (source.row_count,), or None for all.
        cached_index: The value of `index`, if it is already known.
        frame_origin: What is known of the file behind a frame.
        column_cache: The cleaned columns that are needed more than once, before their conditions.
    """

    source: Source
    dictionary: Dictionary
    _: KW_ONLY
    id: str | None = None
    missing_codes: str | None = None
    excluded_names: frozenset[str] = frozenset()
    unselected_names: frozenset[str] = frozenset()
    row_mask: BoolArray | None = None
    cached_index: pd.Index | None = None
    frame_origin: FrameOrigin = field(default_factory=FrameOrigin)
    column_cache: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def from_files(
        cls,
        path: PathLike | Sequence[PathLike],
        *,
        id: str | None = None,
        dictionary: DictionaryLike = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] = (),
        rows: RowFilters = (),
        missing_codes: str | None = None,
        **dialect: Any,
    ) -> Table:
        """Open one file, or several joined on `id`. `read_table` documents the parameters."""
        include = [include] if isinstance(include, str) else include or ()
        exclude = [exclude] if isinstance(exclude, str) else exclude
        source, metadata = _open_sources(path, id, include, exclude, dialect)
        declared = read_dictionary(dictionary)
        source, entries, origin = apply_metadata(source, metadata, declared)
        table = cls(
            source,
            entries,
            id=id,
            missing_codes=missing_codes or metadata.missing_codes,
            excluded_names=frozenset(exclude),
            frame_origin=origin,
        )
        table._require_dictionary_columns()
        table.require_columns(include, "`include`")
        table.require_columns(exclude, "`exclude`")
        selected_names = {*(include or source.names_by_string), *table.design_variables}
        unselected_names = {*exclude, *source.names_by_string.keys() - selected_names}
        row_mask = compute_row_mask(table, rows) if rows else None
        if row_mask is not None:
            log.info("The filters keep %d of %d rows", row_mask.sum(), source.row_count)
        table = replace(
            table,
            unselected_names=frozenset(unselected_names),
            row_mask=row_mask,
            cached_index=table.index if row_mask is None else table.index[row_mask],
        )
        return table if dialect.get("first_rows") else validate_rules(table, declared)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, dictionary: DictionaryLike = None) -> Table:
        """Wrap `frame`, with the metadata that it carries from `to_frame`.

        Named index levels are columns too, but only a weight or a stratum is modelled.
        """
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}")
        declared, metadata = read_dictionary(dictionary), FrameMetadata.from_attrs(frame.attrs)
        source, entries, origin = open_frame(frame, metadata, declared)
        table = cls(
            source,
            entries,
            missing_codes=metadata.missing_codes,
            unselected_names=frozenset(
                name
                for name in origin.index_names
                if entries.get(name, _DEFAULT_ENTRY).role not in ("weight", "stratum")
            ),
            frame_origin=origin,
        )
        table._require_dictionary_columns()
        return validate_rules(table, declared)

    @cached_property
    def index(self) -> pd.Index:
        """The selected rows' IDs, or without an ID their indices in the source."""
        if self.cached_index is not None:
            return self.cached_index
        if self.id:
            return read_ids(self.source, self.id, self.get_entry(self.id).role in _UNIT_ROLES)
        return pd.RangeIndex(self.source.row_count)

    @cached_property
    def rule_graph(self) -> RuleGraph:
        rules = {name: entry.rule for name, entry in self.dictionary.items()}
        return RuleGraph({name: rule for name, rule in rules.items() if rule})

    @cached_property
    def _evaluator(self) -> RuleEvaluator:
        return RuleEvaluator(
            self.rule_graph,
            self.read_values,
            lambda name: self.read_unconditional_column(name).is_writable,
        )

    @property
    def decimal(self) -> str:
        return self.source.dialect.decimal or "."

    @property
    def detects_missing_codes(self) -> bool:
        return self.missing_codes != NO_CODES

    @property
    def design_variables(self) -> list[str]:
        return [
            name
            for name, entry in self.dictionary.items()
            if entry.role and entry.type != "ignore" and name not in self.excluded_names
        ]

    def list_role_columns(self, role: str) -> list[str]:
        """List the design variables that have `role`."""
        return [name for name in self.design_variables if self.get_entry(name).role == role]

    def is_selected(self, name: Any) -> bool:
        """Return whether column `name` is selected for modelling."""
        return name != self.id and str(name) not in self.unselected_names

    def get_entry(self, name: Any) -> Entry:
        return self.dictionary.get(str(name), _DEFAULT_ENTRY)

    def require_columns(self, names: Iterable[str], referrer: str) -> None:
        """Raise InputError if one of `names`, which the setting `referrer` has, is no column."""
        for name in names:
            self.source.require_column(name, referrer)

    def require_values(self, name: str, values: Iterable[Any], referrer: str) -> None:
        """Raise InputError if one of `values` is in no row of the source's column `name`."""
        require_source_values(self.source, name, values, referrer)

    def require_design(self) -> None:
        """Raise InputError if a frame has lost roles or value labels since it was read."""
        if self.frame_origin.design_error:
            raise InputError(self.frame_origin.design_error)

    def _require_dictionary_columns(self) -> None:
        self.require_columns(self.dictionary, "the dictionary")
        for name, rule in self.rule_graph.rules.items():
            self.require_columns(rule.dependencies, f"the dictionary's row for {name!r}")

    def apply_schema(self, schema: Schema) -> Table:
        """Return the same rows, read as `schema` says. Other columns are not modelled."""
        names = self.source.names_by_string
        typed_entries = {name: schema.build_entry_for_new_rows(name) for name in schema.names}
        entries = {name: entry for name, entry in schema.dictionary.items() if name in names}
        table = replace(self, dictionary=entries | typed_entries)
        selected_names = [*typed_entries, *table.rule_graph.rules]
        self.require_columns(
            table.rule_graph.list_with_dependencies(selected_names), "the fitted imputer"
        )
        return replace(
            table,
            excluded_names=frozenset(),
            unselected_names=frozenset(names.keys() - selected_names),
            frame_origin=replace(self.frame_origin, rule_error=""),  # `schema` has the rules
            column_cache={},
        )

    def add_conditions(self, conditions: Mapping[str, str]) -> Table:
        """Return the table with `conditions` added to the declared ones, by variable name."""
        entries = dict(self.dictionary)
        for name, condition in conditions.items():
            entry = self.get_entry(name)
            only_if = f"({entry.condition}) and {condition}" if entry.condition else condition
            entries[name] = replace(entry, only_if=only_if, only_if_values=())
        return replace(self, dictionary=entries)

    def replace_entries(self, entries: Dictionary) -> Table:
        """Return the table with `entries` in place of the declared ones."""
        cache = {name: column for name, column in self.column_cache.items() if name not in entries}
        return replace(self, dictionary=self.dictionary | entries, column_cache=cache)

    def select_columns(self, names: Iterable[str]) -> Table:
        """Return the table with only the columns `names` modelled."""
        unselected_names = self.unselected_names | (self.source.names_by_string.keys() - names)
        entry_names = [
            name
            for name, entry in self.dictionary.items()
            if name not in unselected_names or entry.role
        ]
        entries = {
            n: self.get_entry(n) for n in self.rule_graph.list_with_dependencies(entry_names)
        }
        return replace(self, dictionary=entries, unselected_names=frozenset(unselected_names))

    def remove_row_filters(self) -> Table:
        """Return the table with all rows of its source."""
        if self.row_mask is None:
            return self
        return replace(self, row_mask=None, cached_index=None, column_cache={})

    def sample_subjects(self, size: int) -> Table:
        """Return a random sample of at most `size` subjects, which is the same in every call."""
        if len(self.index) <= size:
            return self
        subject_indices = np.sort(create_rng(0, "sample").permutation(len(self.index))[:size])
        row_mask = np.zeros(self.source.row_count, bool)
        row_mask[self._list_row_indices()[subject_indices]] = True
        index = self.index[subject_indices]
        return replace(self, row_mask=row_mask, cached_index=index, column_cache={})

    def iterate_chunks(self, size: int, part: tuple[int, int]) -> Iterator[Table]:
        """Yield consecutive tables of about `size` rows, if the format can be read in chunks.

        `part` is (part_index, part_count), and selects one of that many equal ranges of rows.
        """
        part_index, part_count = part
        start = self.source.row_count * part_index // part_count
        stop = self.source.row_count * (part_index + 1) // part_count
        sources = iter([self.source.select_rows(start, stop)])
        if self.source.read_chunks and not self.list_role_columns("cluster"):
            sources = self.source.read_chunks(size, start, stop)
        row_mask = np.ones(self.source.row_count, bool) if self.row_mask is None else self.row_mask
        for source in sources:
            chunk_mask, offset = row_mask[start : start + source.row_count], row_mask[:start].sum()
            start += source.row_count
            if chunk_mask.any():
                yield replace(
                    self,
                    source=source,
                    row_mask=None if chunk_mask.all() else chunk_mask,
                    cached_index=self.index[offset : offset + chunk_mask.sum()],
                    column_cache={},
                )

    def _list_row_indices(self) -> IntArray:
        """Return the index in the source of each selected row."""
        if self.row_mask is None:
            return np.arange(self.source.row_count)
        return np.flatnonzero(self.row_mask)

    def read_raw_column(self, name: Any) -> pd.Series:
        """Return the selected rows of column `name`, uncleaned."""
        cells = self.source.read_column(name)
        if name == self.id and cells.dtype.kind == "O" and not self.source.dialect.verbatim:
            return pd.Series(self.index)  # it was read as text only in case of leading zeros
        return cells if self.row_mask is None else cells[self.row_mask].reset_index(drop=True)

    def read_columns(self) -> Iterator[Column]:
        """Yield the selected columns. One InputError at the end lists all undeclared codes."""
        if self.frame_origin.rule_error:
            raise InputError(self.frame_origin.rule_error)
        locations = []
        for name in filter(self.is_selected, self.source.names):
            try:
                yield self.read_column(name)
            except UndeclaredValueError as error:
                if not error.location:
                    raise
                locations.append(error.location)
        if locations:
            first, *others = dict.fromkeys(locations)
            others = [other.removeprefix(f"{self.source.display_name}, ") for other in others]
            raise InputError(format_code_message("; ".join([first, *others])))

    def read_column(self, name: Any) -> Column:
        """Return the cleaned column `name`, with its condition applied."""
        return self.apply_condition(self.column_cache.get(str(name)) or self._build_column(name))

    def read_unconditional_column(self, name: str) -> Column:
        """Return the cleaned column `name` before its condition, and cache it."""
        if name not in self.column_cache:
            self.column_cache[name] = self._build_column(self.source.names_by_string[name])
        return self.column_cache[name]

    def apply_condition(self, column: Column) -> Column:
        """Mark the empty cells of `column` as not applicable where its condition is false.

        A cell whose condition is missing stays applicable.
        """
        name = str(column.name)
        if name not in self.rule_graph.rules or not self.rule_graph.rules[name].condition:
            return column
        is_skipped = self._evaluator.evaluate_condition(name).values == 0
        return replace(column, is_applicable=column.is_asked & ~(is_skipped & column.is_empty))

    def read_values(self, name: str) -> ColumnValues:
        """Return the values of column `name` for expressions, before any rule."""
        column = self.read_unconditional_column(name)
        if column.has_levels or column.values.dtype.kind not in "iuf":
            codes, levels = pd.factorize(column.values)
            values = ColumnValues.from_codes(
                np.where(codes < 0, np.nan, codes), tuple(levels), column.is_writable
            )
        else:
            values = ColumnValues(column.numbers, column.is_writable)
        if column.entry.type == "tickbox" and not values.levels:
            unticked_value = float(np.nanmax(values.values) == 0)
            values = values.replace_where(column.is_writable, unticked_value, False)
        return replace(values, labels=self.get_codes_by_label(name))

    def get_codes_by_label(self, name: str) -> dict[str, float]:
        """Return the numeric codes of column `name`, keyed by their normalized value labels.

        If the labels are stale, each code is its own label, so that none is taken for the event.
        """
        labels = self.source.get_column_metadata(self.source.names_by_string[name]).value_labels
        if name in self.frame_origin.stale_label_names:
            codes = self.frame_origin.metadata.value_labels[name]
            labels = {code: format_value(code) for code in codes}
        return {
            normalize_value(label): code
            for code, label in labels.items()
            if not isinstance(code, str)
        }

    def _build_column(self, name: Any) -> Column:
        raw, entry = self.read_raw_column(name), self.get_entry(name)
        is_asked = np.full(len(raw), not entry.role)  # a design variable is never imputed
        if entry.not_applicable_codes:
            is_asked &= ~match_values(raw, entry.not_applicable_codes, self.decimal)
        cleaned = self.clean_column(name, raw, entry)
        reason = (
            f"it is the {entry.role}" if entry.role in _UNIT_ROLES else cleaned.exclusion_reason
        )
        return Column(name, raw, cleaned.values, is_asked, is_asked, entry, reason)

    def clean_column(self, name: Any, cells: pd.Series, entry: Entry) -> CleanedColumn:
        """Parse `cells`, the selected rows of column `name`, as `entry` declares."""

        def locate_row(subject_index: int) -> str:
            row_number = self._list_row_indices()[subject_index] + 1
            return f"{self.source.display_name}, column {name!r}, data row {row_number}"

        if not self.detects_missing_codes:
            entry = replace(entry, missing_codes=(*entry.missing_codes, NO_CODES))
        metadata = self.source.get_column_metadata(name)
        return parse_column(name, cells, entry, metadata, self.decimal, locate_row)

    def to_frame(self) -> pd.DataFrame:
        """Return the cleaned columns with their not-applicable codes, indexed by the ID."""
        source = self.source
        cell_count = sum(map(self.is_selected, source.names)) * len(self.index)
        require_memory(_MEGABYTES_PER_CELL * cell_count, f"A frame of {source.display_name}")
        columns = {column.name: _build_frame_column(column) for column in self.read_columns()}
        frame = pd.DataFrame(columns, copy=False).set_axis(self.index)
        metadata = self._build_frame_metadata(frame)
        register_frame(frame, metadata, source.display_name, source.names_by_string)
        frame.attrs = metadata.to_attrs()
        return frame

    def _build_frame_metadata(self, frame: pd.DataFrame) -> FrameMetadata:
        entries = {
            name: replace(entry, role="") if name in self.excluded_names else entry
            for name, entry in self.dictionary.items()
        }
        value_labels = {
            name: labels
            for name in filter(self.is_selected, self.source.names)
            if (labels := self.source.get_column_metadata(name).value_labels)
        }
        summaries = {
            name: ValueSummary.from_cells(frame[name], list(labels))
            for name, labels in value_labels.items()
        }
        carried = self.frame_origin.metadata
        if self.frame_origin.design_error:  # the frame must report the absent design variables too
            entries = carried.dictionary | entries
        for name in self.frame_origin.stale_label_names:
            value_labels[name] = carried.value_labels[name]
            summaries[name] = carried.value_summaries[name]
        row_count, design = carried.row_count or self.source.row_count, carried.design
        if row_count == self.source.row_count:  # else the source is a subset of the whole sample
            has_groups = self.list_role_columns("stratum") or list_unit_names(self)
            design = summarize_design(self) if has_groups else None
        return FrameMetadata(
            entries, value_labels, self.missing_codes, row_count, design, summaries
        )


def _open_sources(
    path: PathLike | Sequence[PathLike],
    id: str | None,
    include: Sequence[str],
    exclude: Sequence[str],
    dialect: dict[str, Any],
) -> tuple[Source, FrameMetadata]:
    """Open each `path`, and join them on `id`. An empty `include` selects every column.

    The metadata is that of a frame from `read_table` that pandas stored in a Parquet file.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if len(paths) > 1 and not id:
        raise InputError(f"{len(paths)} files are joined on a column: set `id`.")
    if unknown_options := dialect.keys() - vars(Dialect()):
        raise InputError(
            f"There is no reading option {min(unknown_options)!r}. A file's layout is set by "
            "separator, decimal, encoding, header_row and sheet."
        )
    sources = [open_source(file_path, Dialect(**dialect), id) for file_path in paths]
    stored = [FrameMetadata.from_attrs(s.format_metadata.get("attrs", {})) for s in sources]
    if not id or len(sources) == 1:
        return sources[0], stored[0]
    joined = join_sources(
        sources, id, lambda name: name in (include or [name]) and name not in exclude
    )
    # The first file with a design describes the sample. Every file adds its columns' settings.
    metadata = next((metadata for metadata in stored if metadata.design), stored[0])
    for other in stored:
        metadata = replace(
            metadata,
            dictionary=other.dictionary | metadata.dictionary,
            value_labels=other.value_labels | metadata.value_labels,
            value_summaries=other.value_summaries | metadata.value_summaries,
        )
    return joined, metadata


def _build_frame_column(column: Column) -> pd.Series:
    """Return the values and not-applicable codes, copied since a reader's may be read-only."""
    if not column.entry.not_applicable_codes:
        return column.values.copy()
    return column.values.astype(object).where(column.is_asked, column.raw).infer_objects()
