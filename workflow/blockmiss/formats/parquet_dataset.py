"""One Parquet file, or a directory of them, as a single table with a unified schema."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from blockmiss.errors import InputError
from blockmiss.formats.source import validate_unique_names

# The prefix that pandas gives to the stored column of an index that has no name.
UNNAMED_INDEX_PREFIX = "__index_level_"
# Hive's directory name for a missing partition value.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# An integer that fits int32, and whose text is unchanged by parsing and formatting it.
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,8}")
# Each column has one read buffer, so a small one bounds the memory for a wide table.
_BUFFER_BYTES = 1 << 15


@dataclass(frozen=True)
class DatasetFile:
    """One file of a dataset.

    Attributes:
        display_name: Its path in messages.
        fragment: Arrow's handle, which caches the file's footer.
        partition_values: The `key=value` pairs of its directories below the dataset's root.
    """

    display_name: str
    fragment: pyarrow.dataset.ParquetFileFragment
    partition_values: dict[str, str | None]

    @cached_property
    def row_count(self) -> int:
        return self.fragment.metadata.num_rows

    @cached_property
    def stored_types(self) -> dict[str, pa.DataType]:
        schema = self.fragment.physical_schema
        validate_unique_names(self.display_name, schema.names)
        return dict(zip(schema.names, schema.types, strict=True))

    @cached_property
    def index_descriptors(self) -> list[str | dict]:
        """For each level of the pandas index, a column name or the bounds of a RangeIndex."""
        return (self.fragment.physical_schema.pandas_metadata or {}).get("index_columns", [])

    @cached_property
    def index_ranges(self) -> dict[str, range]:
        """The values of each named RangeIndex, for which pandas stores no column."""
        ranges = {
            level["name"]: range(level["start"], level["stop"], level["step"])
            for level in self.index_descriptors
            if isinstance(level, dict) and level["name"] and level["name"] not in self.stored_types
        }
        return {name: values for name, values in ranges.items() if len(values) == self.row_count}

    def has_observed_values(self, name: str) -> bool:
        if name in self.index_ranges:
            return True
        values = self.fragment.to_table(columns={name: pyarrow.dataset.field(name)})[name]
        return values.null_count < len(values)

    def read_columns(self, schema: pa.Schema, row_limit: int) -> pa.Table:
        """Return the columns of `schema`, for at most the first `row_limit` rows."""
        columns = {
            name: pyarrow.dataset.field(name) for name in schema.names if name in self.stored_types
        }
        if row_limit < self.row_count:
            return self._apply_schema(self.fragment.head(row_limit, columns=columns), schema, 0)
        return self._apply_schema(self.fragment.to_table(columns=columns), schema, 0)

    def read_batches(
        self, schema: pa.Schema, batch_size: int, start: int, stop: int
    ) -> Iterator[pa.Table]:
        """Yield this file's rows from `start` up to `stop`, at most `batch_size` at a time.

        Arrow's dataset scanner is not used, because it reads ahead by entire row groups.
        """
        with pyarrow.parquet.ParquetFile(
            self.fragment.path, buffer_size=_BUFFER_BYTES, pre_buffer=False
        ) as file:
            group_stop = 0
            for group_index in range(file.num_row_groups):
                offset = group_stop
                group_stop += file.metadata.row_group(group_index).num_rows
                if group_stop <= start or offset >= stop:
                    continue
                for batch in file.iter_batches(batch_size, [group_index]):
                    selected = batch[max(start - offset, 0) : max(stop - offset, 0)]
                    if len(selected):
                        yield self._apply_schema(pa.table(selected), schema, max(start, offset))
                    offset += len(batch)

    def _apply_schema(self, table: pa.Table, schema: pa.Schema, start: int) -> pa.Table:
        """Cast `table`, whose first row has index `start`, and add the columns that it omits."""
        columns = []
        for field in schema:
            if field.name in self.stored_types:
                values = table[field.name]
            elif field.name in self.index_ranges:
                bounds = self.index_ranges[field.name][start : start + len(table)]
                values = pa.array(np.arange(bounds.start, bounds.stop, bounds.step))
            else:
                value = pa.scalar(self.partition_values.get(field.name), pa.string())
                values = pa.repeat(value, len(table))
            columns.append(
                values if values.type == field.type else self._cast_column(values, field)
            )
        return pa.table(columns, schema=schema)

    def _cast_column(self, values: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
        if values.null_count == len(values):
            return pa.nulls(len(values), field.type)
        try:
            return values.cast(field.type)
        except pa.ArrowException as error:
            raise InputError(
                f"{self.display_name}: column {field.name!r} cannot be converted from "
                f"{values.type} to {field.type}, its type in the other files ({error}). "
                "Save it with one type in all files."
            ) from error


def list_files(path: Path) -> list[DatasetFile]:
    """Return the files of the dataset `path` in path order, except those starting `.` or `_`."""
    root = path.resolve() if path.is_dir() else path
    files = []
    for fragment in pyarrow.dataset.dataset(root, pa.schema([]), "parquet").get_fragments():
        relative_path = Path(fragment.path).relative_to(root) if root.is_dir() else Path()
        pairs = (part.split("=", 1) for part in relative_path.parent.parts if "=" in part)
        partition_values = {
            unquote(key): None if value == _NULL_PARTITION else unquote(value)
            for key, value in pairs
        }
        files.append(DatasetFile(str(path.name / relative_path), fragment, partition_values))
    return files


def merge_schemas(files: list[DatasetFile]) -> pa.Schema:
    """Return all columns of `files`: range indexes, then stored columns, then partition keys."""
    types_by_name: dict[str, dict[pa.DataType, list[DatasetFile]]] = defaultdict(dict)
    for file in files:
        for name in file.index_ranges:
            types_by_name[name].setdefault(pa.int64(), []).append(file)
    for file in files:
        for name, data_type in file.stored_types.items():
            types_by_name[name].setdefault(data_type, []).append(file)
    types = {
        name: _merge_types(name, files_by_type)
        for name, files_by_type in types_by_name.items()
        # pandas stores unnamed row numbers only in the files where they are not consecutive.
        if not name.startswith(UNNAMED_INDEX_PREFIX)
        or sum(map(len, files_by_type.values())) == len(files)
    }
    for key in dict.fromkeys(key for file in files for key in file.partition_values):
        values = {file.partition_values.get(key) for file in files}
        types.setdefault(key, _infer_partition_type(values))
    return pa.schema(types)


def _merge_types(name: str, files_by_type: dict[pa.DataType, list[DatasetFile]]) -> pa.DataType:
    """Return the type that holds the column `name` of every file."""
    first_type = next(iter(files_by_type))
    if len(files_by_type) == 1:
        return first_type
    # The type of an all-null column is arbitrary: pandas writes null or double.
    examples = {
        data_type: example
        for data_type, files in files_by_type.items()
        if (example := next((file for file in files if file.has_observed_values(name)), None))
    }
    types = list(examples) or [first_type]
    if not all(map(pa.types.is_dictionary, types)):
        types = [
            data_type.value_type if pa.types.is_dictionary(data_type) else data_type
            for data_type in types
        ]
    try:
        schemas = [pa.schema({name: data_type}) for data_type in types]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        conflict = " and ".join(
            f"{data_type} in {file.display_name}" for data_type, file in examples.items()
        )
        raise InputError(
            f"Column {name!r} has the types {conflict}. Save it with one type in all files."
        ) from None


def _infer_partition_type(values: set[str | None]) -> pa.DataType:
    """Return int32 if that loses nothing. Other digit strings, such as 007, are category codes."""
    observed_values = [value for value in values if value is not None]
    if all(map(_CANONICAL_INTEGER.fullmatch, observed_values)):
        return pa.int32()
    if all(map(str.isdigit, observed_values)):
        return pa.dictionary(pa.int32(), pa.string())
    return pa.string()
