"""The outer join of several tables on their ID column."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

import numpy as np
import pandas as pd

from blockmiss.errors import InputError
from blockmiss.formats.source import Source
from blockmiss.formats.value_text import format_value

# An integer with no leading zero that fits int64.
_CANONICAL_INTEGER = r"0|[1-9]\d{0,17}"


def read_ids(source: Source, id: str, allow_duplicates: bool = False) -> pd.Index:
    """Return the column `id`: as integers if that is lossless, and otherwise as strings."""
    source.require_column(id, "`id`")
    ids = pd.Index(source.read_column(id), name=id)
    if ids.dtype.kind == "O":
        if ids.dtype == object:
            ids = ids.map(format_value, na_action="ignore")
        ids = ids.astype("str").str.strip()
        ids = ids.where(ids != "")
    if ids.hasnans:
        row_number = ids.isna().argmax() + 1
        raise InputError(
            f"{source.display_name}, data row {row_number}: {id!r} is empty. "
            "Enter an ID, or remove the row."
        )
    if ids.dtype.kind == "O" and ids.str.fullmatch(_CANONICAL_INTEGER).all():
        ids = ids.astype("int64[pyarrow]").astype("int64")
    elif ids.dtype.kind == "f" and (ids % 1 == 0).all():
        ids = ids.astype("int64")
    if not (allow_duplicates or ids.is_unique):
        duplicate = ids[ids.duplicated()][0]
        first_row, second_row = np.flatnonzero(ids == duplicate)[:2] + 1
        raise InputError(
            f"{source.display_name}, data rows {first_row} and {second_row}: {id!r} repeats the "
            f"value "
            f"{duplicate}. Use one row per subject, or give it the role `cluster` in the "
            "dictionary (`init` writes one if you omit --id)."
        )
    return ids


def join_sources(sources: list[Source], id: str, is_selected: Callable[[str], bool]) -> Source:
    """Return the subjects of all `sources`, in order of first appearance.

    A column of several sources is merged if `is_selected(name)`, and its values must then agree.
    """
    ids_by_source = [read_ids(source, id) for source in sources]
    if len({ids.dtype.kind for ids in ids_by_source}) > 1:
        ids_by_source = [ids.astype("str") for ids in ids_by_source]
    _validate_id_overlap(sources, ids_by_source, id)
    all_ids = reduce(lambda union, ids: union.append(ids[~ids.isin(union)]), ids_by_source)
    row_indices = [ids.get_indexer(all_ids) for ids in ids_by_source]
    source_indices: dict[str, list[int]] = defaultdict(list)
    for index, source in enumerate(sources):
        for name in source.names:
            source_indices[name].append(index)

    def read_column(name: str) -> pd.Series:
        if name == id:
            return pd.Series(all_ids)
        first_index, *other_indices = source_indices[name]
        merged = _select_rows(sources[first_index].read_column(name), row_indices[first_index])
        for index in other_indices if is_selected(name) else ():
            values = _select_rows(sources[index].read_column(name), row_indices[index])
            is_conflict = merged.notna() & values.notna() & (merged != values)
            if is_conflict.any():
                raise InputError(
                    f"{name!r} differs between {sources[first_index].display_name} and "
                    f"{sources[index].display_name} at {id} {all_ids[is_conflict.argmax()]}. "
                    "Omit one file, or `exclude` the column."
                )
            merged = merged.where(merged.notna(), values)
        return merged

    return Source(
        f"{sources[0].display_name} and {len(sources) - 1} more",
        list(source_indices),
        len(all_ids),
        read_column,
        dialect=sources[0].dialect,
        column_metadata={
            name: metadata
            for source in sources
            for name, metadata in source.column_metadata.items()
        },
        notes=tuple(note for source in sources for note in source.notes),
    )


def _validate_id_overlap(sources: list[Source], ids_by_source: list[pd.Index], id: str) -> None:
    """Raise InputError for a source that adds other columns but has no ID in common."""
    for source, ids in zip(sources[1:], ids_by_source[1:], strict=True):
        is_disjoint = not any(ids.isin(other).any() for other in ids_by_source if other is not ids)
        if is_disjoint and set(source.names) != set(sources[0].names):
            raise InputError(
                f"{source.display_name} shares no {id!r} with the other files (it has {ids[0]}, "
                f"and the "
                f"first has {ids_by_source[0][0]}). Use the same ID format, or omit the file."
            )


def _select_rows(values: pd.Series, row_indices: np.ndarray) -> pd.Series:
    """Return `values` at `row_indices`, of shape (subject_count,), where -1 gives a null."""
    if values.dtype.kind in "iub" and (row_indices < 0).any():
        values = values.convert_dtypes()
    return pd.Series(values.array.take(row_indices, allow_fill=True))
