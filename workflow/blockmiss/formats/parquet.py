"""Parquet files and directories. Columns are read in batches, on demand."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from blockmiss.formats.output import Output, RowWriter, coerce_mixed_types, verify_row_count
from blockmiss.formats.parquet_dataset import (
    UNNAMED_INDEX_PREFIX,
    DatasetFile,
    list_files,
    merge_schemas,
)
from blockmiss.formats.source import ColumnMetadata, Dialect, Source
from blockmiss.numerics.threads import map_in_parallel

# About 64 MB of doubles: enough to amortize the cost of one read.
_CELLS_PER_BATCH = 8_000_000


def read_source(path: Path, dialect: Dialect, id: str | None) -> Source:
    files = list_files(path)
    schema = merge_schemas(files)
    total_row_count = sum(file.row_count for file in files)
    row_count = min(total_row_count, dialect.first_rows or total_row_count)
    batch_width = max(_CELLS_PER_BATCH // max(total_row_count, 1), 1)
    fields = list(schema)
    batch_starts = {field.name: index - index % batch_width for index, field in enumerate(fields)}

    @lru_cache(1)
    def read_batch(start: int) -> pa.Table:
        return _read_columns(files, pa.schema(fields[start : start + batch_width]), row_count)

    def read_column(name: str) -> pd.Series:
        return _to_pandas(read_batch(batch_starts[name])[name])

    def read_chunks(chunk_size: int, start: int, stop: int) -> Iterator[Source]:
        for table in _read_chunks(files, schema, chunk_size, start, stop):
            yield source.replace_rows(len(table), partial(_get_column, table))

    index_names = {
        level if isinstance(level, str) else level["name"]
        for file in files
        for level in file.index_descriptors
        if isinstance(level, str) or level["name"] in file.index_ranges
    }
    metadata = {
        field.name: ColumnMetadata(
            is_index=field.name in index_names, format_metadata={"type": field.type}
        )
        for field in fields
    }
    source = Source(
        path.name,
        schema.names,
        row_count,
        read_column,
        "parquet",
        dialect,
        metadata,
        format_metadata={"attrs": _read_attrs(files[0]) if files else {}},
        read_chunks=read_chunks,
    )
    return source


def _read_attrs(file: DatasetFile) -> dict[str, object]:
    """Return the `attrs` of the frame that pandas stored in `file`."""
    return json.loads((file.fragment.physical_schema.metadata or {}).get(b"PANDAS_ATTRS", "{}"))


def _locate_files(files: list[DatasetFile], stop: int) -> list[tuple[DatasetFile, int]]:
    """Return each nonempty file that starts before row `stop`, and the index of its first row."""
    offsets = accumulate((file.row_count for file in files), initial=0)
    return [
        (file, offset)
        for file, offset in zip(files, offsets, strict=False)
        if file.row_count and offset < stop
    ]


def _read_columns(files: list[DatasetFile], schema: pa.Schema, row_count: int) -> pa.Table:
    def read_file(location: tuple[DatasetFile, int]) -> pa.Table:
        file, offset = location
        return file.read_columns(schema, row_count - offset)

    return pa.concat_tables(map_in_parallel(read_file, _locate_files(files, row_count)))


def _read_chunks(
    files: list[DatasetFile], schema: pa.Schema, chunk_size: int, start: int, stop: int
) -> Iterator[pa.Table]:
    """Yield the rows from `start` up to `stop`, at least `chunk_size` at a time until the last."""
    batches = []
    for file, offset in _locate_files(files, stop):
        for batch in file.read_batches(schema, chunk_size, start - offset, stop - offset):
            batches.append(batch)
            if sum(map(len, batches)) >= chunk_size:
                yield pa.concat_tables(batches)
                batches = []
    if batches:
        yield pa.concat_tables(batches)


def _get_column(table: pa.Table, name: str) -> pd.Series:
    return _to_pandas(table[name])


def _to_pandas(values: pa.ChunkedArray) -> pd.Series:
    """Convert to the default pandas dtype if that is lossless, else to a nullable or object one."""
    data_type = values.type
    if pa.types.is_nested(data_type):  # NumPy would convert nested integers to floats
        return pd.Series(values.to_pylist(), dtype=object)
    if pa.types.is_integer(data_type) and values.null_count:
        prefix = "UInt" if pa.types.is_unsigned_integer(data_type) else "Int"
        dtype = pd.api.types.pandas_dtype(f"{prefix}{data_type.bit_width}")
        return values.to_pandas(types_mapper=lambda _: dtype)
    return values.to_pandas()


def prepare_output(output: Output, names: list[str], row_count: int) -> None:
    output.drop_value_labels(names)


@contextmanager
def open_writer(output: Output, path: Path) -> Iterator[RowWriter]:
    """Write rows as they arrive. The first frame determines the schema."""
    writer: pyarrow.parquet.ParquetWriter | None = None
    row_count = 0

    def append_rows(frame: pd.DataFrame) -> None:
        nonlocal writer, row_count
        table = _to_arrow(frame, output)
        if writer is None:
            # Dictionary encoding of floats would take most of the time.
            encoded_names = [
                field.name for field in table.schema if not pa.types.is_floating(field.type)
            ]
            writer = pyarrow.parquet.ParquetWriter(path, table.schema, use_dictionary=encoded_names)
        writer.write_table(table if table.schema == writer.schema else table.cast(writer.schema))
        row_count += len(table)

    try:
        yield append_rows
    except BaseException:
        if writer:
            with suppress(OSError):  # a second failure must not hide the first
                writer.close()
        raise
    if writer:
        writer.close()
    verify_row_count(pyarrow.parquet.read_metadata(path).num_rows, row_count)


def _to_arrow(frame: pd.DataFrame, output: Output) -> pa.Table:
    """Convert `frame`, restoring the column types and the index of a Parquet source."""
    columns = {name: coerce_mixed_types(values) for name, values in frame.items()}
    frame = pd.DataFrame(columns, copy=False)
    metadata = {name: output.get_column_metadata(name) for name in frame if output.is_verbatim}
    if index_names := [name for name in metadata if metadata[name].is_index]:
        frame = frame.set_index(index_names)
        frame.index.names = [
            None if name.startswith(UNNAMED_INDEX_PREFIX) else name for name in index_names
        ]
    table = pa.Table.from_pandas(frame, preserve_index=bool(index_names))

    def restore_type(field: pa.Field) -> pa.Field:
        source_type = metadata.get(field.name, ColumnMetadata()).format_metadata.get(
            "type", field.type
        )
        if pa.types.is_null(source_type) or pa.types.is_dictionary(source_type):
            return field
        return field.with_type(source_type)

    schema = pa.schema(map(restore_type, table.schema), table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)
