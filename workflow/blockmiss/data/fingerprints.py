"""Recognition of frames that derive from a `read_table` result, but have lost its metadata.

pandas drops attrs in `join`, `merge` and `concat`, and leaves no other trace of an operand. So this
process remembers hashes of the frames that it read with metadata. A match only ever raises an
error: no estimate depends on it.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from blockmiss.data.frame_metadata import FrameMetadata
from blockmiss.numerics.arrays import IntArray

type Columns = Mapping[str, pd.Series]

# With 4 bytes a hashed cell, a fingerprint of 500,000 rows takes about 20 MB.
_MAX_FINGERPRINT_COUNT = 32
# Beside the design variables and the ID. A few varied columns tell any two samples apart.
_HASHED_COLUMN_COUNT = 6
# The columns with the most distinct values are selected in a block of this many rows and columns.
_PREVIEW_SIZE = 200
# The bound on the probability that an independent sample's rows all match.
_MAX_CHANCE_PROBABILITY = 1e-6
# The floor on that probability for one row, since a row's ID may match by construction.
_MIN_ROW_MATCH_PROBABILITY = 0.5
# With fewer distinct rows, two independent samples may have equal frequencies by chance.
_MIN_DISTINCT_ROW_COUNT = 10
# An odd 64-bit constant (the golden ratio), which mixes the hashes of a row's cells.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """One frame that `read_table` returned.

    Attributes:
        display_name: The file's name in messages.
        metadata: What the frame carried.
        file_names: All columns of the file.
        cell_hashes: The hashes of a few columns, each of shape (row_count,), with 0 for a null.
        label_names: The ID, stratum, PSU and cluster columns, which unrelated samples may share.
        weight_names: The weight columns that are in no order, and so identify a sample alone.
        checksums: The sum of the hashes of each column with a condition or not-applicable codes.
    """

    display_name: str
    metadata: FrameMetadata
    file_names: frozenset[str]
    cell_hashes: dict[str, np.ndarray]
    label_names: frozenset[str]
    weight_names: frozenset[str]
    checksums: dict[str, int]


_fingerprints: deque[Fingerprint] = deque(maxlen=_MAX_FINGERPRINT_COUNT)


def register_frame(
    frame: pd.DataFrame, metadata: FrameMetadata, display_name: str, file_names: Iterable[str]
) -> None:
    """Remember `frame`, if the loss of its `metadata` could change a result."""
    entries = metadata.dictionary
    roles = {name: entry.role for name, entry in entries.items() if entry.role}
    rule_names = [n for n, entry in entries.items() if entry.rule or entry.not_applicable_codes]
    if not (roles or rule_names or metadata.value_labels):
        return
    columns = {str(name): column for name, column in frame.items()}
    label_names = {name for name, role in roles.items() if role != "weight"}
    if frame.index.name is not None:
        columns[str(frame.index.name)] = frame.index.to_series()
        label_names.add(str(frame.index.name))
    candidates = [name for name in columns if name not in {*label_names, *roles}][:_PREVIEW_SIZE]
    candidates.sort(key=lambda name: -columns[name].iloc[:_PREVIEW_SIZE].astype("str").nunique())
    hashed_names = columns.keys() & {*label_names, *roles, *candidates[:_HASHED_COLUMN_COUNT]}
    weight_names = [
        name
        for name in hashed_names
        if roles.get(name) == "weight"
        and not (columns[name].is_monotonic_increasing or columns[name].is_monotonic_decreasing)
    ]
    _fingerprints.appendleft(
        Fingerprint(
            display_name,
            metadata,
            frozenset(file_names),
            {name: _hash_cells(columns[name]) for name in hashed_names},
            frozenset(label_names),
            frozenset(weight_names),
            {name: _compute_checksum(columns[name]) for name in rule_names if name in columns},
        )
    )


def find_source_frame(columns: Columns, row_count: int) -> tuple[Fingerprint, bool] | None:
    """Return the latest frame from which `columns` evidently derive, and whether they lack rows.

    A frame with all the rows of a file and no other column is an independent copy of that file.
    """
    for fingerprint in tuple(_fingerprints):
        file_row_count = fingerprint.metadata.row_count
        if row_count == file_row_count and columns.keys() <= fingerprint.file_names:
            continue
        names = columns.keys() & fingerprint.cell_hashes.keys()
        weight_names = names & fingerprint.weight_names
        measurement_names = fingerprint.cell_hashes.keys() - fingerprint.label_names
        has_most_columns = 2 * len(names & measurement_names) > len(measurement_names)
        if (
            has_most_columns
            and _has_same_rows(*_hash_rows(fingerprint, columns, names), compare_frequencies=True)
        ) or (weight_names and _has_same_rows(*_hash_rows(fingerprint, columns, weight_names))):
            read_keys, keys = _hash_rows(fingerprint, columns, weight_names or names)
            return fingerprint, row_count < file_row_count or not np.isin(read_keys, keys).all()
    return None


def find_renamed_columns(columns: Columns, absent_names: Iterable[str]) -> dict[str, str]:
    """Map each of `absent_names` to the new name of its column, if one of `columns` equals it."""
    new_names, absent_names = {}, set(absent_names)
    for fingerprint in tuple(_fingerprints):
        if old_names := absent_names & fingerprint.checksums.keys():
            names_by_checksum = {fingerprint.checksums[name]: name for name in old_names}
            for name in columns.keys() - fingerprint.file_names:
                if old_name := names_by_checksum.get(_compute_checksum(columns[name])):
                    new_names[old_name] = name
    return new_names


def _has_same_rows(read_keys: IntArray, keys: IntArray, compare_frequencies: bool = False) -> bool:
    """Test whether the rows of one frame are all in the other, beyond what chance explains."""
    distinct_read_keys, read_counts = np.unique(read_keys, return_counts=True)
    distinct_keys = np.unique(keys)
    match_count = np.isin(distinct_keys, distinct_read_keys).sum()
    if match_count < max(min(len(distinct_keys), len(distinct_read_keys)), _MIN_DISTINCT_ROW_COUNT):
        return False
    if compare_frequencies and np.array_equal(np.sort(read_keys), np.sort(keys)):
        return True
    # Good and Turing's estimate of the probability that an independent row matches.
    probability = max(1 - (read_counts == 1).sum() / len(read_keys), _MIN_ROW_MATCH_PROBABILITY)
    return bool(probability**match_count < _MAX_CHANCE_PROBABILITY)


def _hash_rows(
    fingerprint: Fingerprint, columns: Columns, names: set[str]
) -> tuple[IntArray, IntArray]:
    """Hash the cells in `names` of each row of the `fingerprint`, and of `columns`.

    Rows with nothing but labels are omitted, since an outer join adds such rows.
    """
    sorted_names = sorted(names)
    is_measurement = [name not in fingerprint.label_names for name in sorted_names]

    def combine_hashes(cell_hashes: list[np.ndarray]) -> IntArray:
        hashes = np.array(cell_hashes, np.uint64)
        keys = np.zeros(hashes.shape[1], np.uint64)
        for column_hashes in hashes:
            keys = keys * _HASH_MULTIPLIER + column_hashes
        return keys[hashes[is_measurement].any(axis=0)].view(np.int64)

    return (
        combine_hashes([fingerprint.cell_hashes[name] for name in sorted_names]),
        combine_hashes([_hash_cells(columns[name]) for name in sorted_names]),
    )


def _hash_cells(cells: pd.Series) -> np.ndarray:
    """Return uint32 hashes, which do not change with the dtype as it may in a join."""
    if cells.dtype.kind == "O":
        cells = cells.astype(object).infer_objects()
    cells = cells.astype(float if cells.dtype.kind in "biuf" else "str")
    hashes = pd.util.hash_pandas_object(cells, index=False).to_numpy().astype(np.uint32)
    return np.where(cells.isna(), 0, hashes | 1)


def _compute_checksum(cells: pd.Series) -> int:
    return int(_hash_cells(cells).sum(dtype=np.uint64))
