"""Read and write a table in the format that its suffix selects.

Each format's module has `read_source`, `prepare_output` and `open_writer`. A writer verifies its
file by reading it back.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from blockmiss.errors import InputError
from blockmiss.formats.files import PathLike, write_atomically
from blockmiss.formats.output import Output, RowWriter
from blockmiss.formats.source import Dialect, Source
from blockmiss.numerics.memory import require_memory

_DELIMITED_FORMATS = dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), "delimited")
_WRITABLE_FORMATS = _DELIMITED_FORMATS | {
    ".parquet": "parquet",
    ".xlsx": "workbook",
    ".dta": "stata",
    ".sav": "spss",
    ".xpt": "sas",
}
_READABLE_FORMATS = _WRITABLE_FORMATS | {
    ".xlsm": "workbook",
    ".xls": "workbook",
    ".ods": "workbook",
    ".zsav": "spss",
    ".sas7bdat": "sas",
}
# Peak memory while reading, as a multiple of the file size: bytes, text, strings and numbers.
_READ_MEMORY_FACTOR = 4
# Some libraries quote a whole row or schema in their messages.
_MAX_ERROR_LENGTH = 200


def get_suffix(path: PathLike) -> str:
    """Return the lowercase suffix, ignoring `.gz`. A directory is a Parquet dataset."""
    if Path(path).is_dir():
        return ".parquet"
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def get_format(path: PathLike) -> str | None:
    return _READABLE_FORMATS.get(get_suffix(path))


def _import_format_module(format: str) -> ModuleType:
    """Import on first use, because each format's libraries are slow to import."""
    if format == "delimited":
        from blockmiss.formats import delimited

        return delimited
    if format == "parquet":
        from blockmiss.formats import parquet

        return parquet
    if format == "workbook":
        from blockmiss.formats import workbook

        return workbook
    from blockmiss.formats import statistical

    return statistical


def open_source(path: PathLike, dialect: Dialect, id: str | None = None) -> Source:
    """Open the table at `path`. In a text file, the column `id` is read as strings."""
    path, format = Path(path), get_format(path)
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    if not format:
        raise InputError(
            f"{path.name}: unknown format {get_suffix(path)!r}. "
            f"Save it as one of {' '.join(_READABLE_FORMATS)}."
        )
    if format != "parquet" and not dialect.first_rows:
        require_memory(_READ_MEMORY_FACTOR * path.stat().st_size / 1e6, f"Reading {path.name}")
    try:
        return _import_format_module(format).read_source(path, dialect, id)
    except InputError, MemoryError:
        raise
    except Exception as error:  # each library has its own exception types for a corrupt file
        raise InputError(
            f"{path.name} cannot be read as {get_suffix(path)} ({_summarize_error(error)}). "
            "If it is truncated or corrupt, save or download it again."
        ) from error


def validate_output_paths(
    table_paths: Iterable[PathLike],
    other_paths: Iterable[PathLike],
    input_paths: Sequence[PathLike],
) -> None:
    """Raise InputError for an output path that is invalid, repeated, or one of `input_paths`.

    `table_paths` must also have the suffix of a writable format; `other_paths` may have any.
    """
    output_paths = [Path(path) for path in table_paths]
    for path in output_paths:
        # Only delimited text can be written with gzip compression.
        if get_suffix(path) in _DELIMITED_FORMATS or path.suffix.lower() in _WRITABLE_FORMATS:
            continue
        if not path.is_dir():
            raise InputError(f"Cannot write {path.name}. Use one of {' '.join(_WRITABLE_FORMATS)}.")
    output_paths += map(Path, other_paths)
    for path in output_paths:
        if path.is_dir():
            raise InputError(f"The output {path} is a directory. Specify a file.")
        if parent_file := next(filter(Path.is_file, path.parents), None):
            raise InputError(f"Cannot write {path}: {parent_file} is a file, not a directory.")
        if sum(path.resolve() == other.resolve() for other in output_paths) > 1:
            raise InputError(f"The output {path} is named twice. Use a distinct path for each.")
        for input_path in filter(Path.exists, map(Path, input_paths)):
            is_same_file = path.exists() and path.samefile(input_path)
            if is_same_file or input_path.resolve() in path.resolve().parents:
                raise InputError(f"The output {path} is also an input. Choose another path.")


def prepare_table_output(
    path: PathLike, source: Source, names: Sequence[Any], row_count: int
) -> Output:
    """Validate that the columns `names` can be written to `path`, and plan the required changes."""
    suffix = get_suffix(path)
    output = Output(Path(path), suffix, _WRITABLE_FORMATS[suffix], source)
    try:
        _import_format_module(output.format).prepare_output(
            output, list(map(str, names)), row_count
        )
    except InputError as error:
        raise _create_write_error(output, error) from None
    return output


@contextmanager
def open_table_writer(output: Output | None) -> Iterator[RowWriter]:
    """Yield a function that appends rows to `output`, or discards them if `output` is None.

    The destination is replaced only if the block succeeds and the new file passes verification.
    """
    if output is None:
        yield lambda _: None
        return
    module = _import_format_module(output.format)
    with ExitStack() as stack:
        with _translate_write_errors(output):
            temporary_path = stack.enter_context(write_atomically(output.path))
            append_rows = stack.enter_context(module.open_writer(output, temporary_path))

        def write_rows(frame: pd.DataFrame) -> None:
            with _translate_write_errors(output):
                append_rows(frame if output.is_verbatim else _normalize_columns(frame, output))

        yield write_rows
        with _translate_write_errors(output):
            stack.close()


def write_table(frame: pd.DataFrame, path: PathLike, template: Source | None = None) -> list[str]:
    """Write `frame` with the labels of `template`. Return notes on any required changes."""
    output = prepare_table_output(
        path, template or Source.from_frame("", frame), list(frame), len(frame)
    )
    with open_table_writer(output) as write_rows:
        write_rows(frame)
    return output.notes


def _normalize_columns(frame: pd.DataFrame, output: Output) -> pd.DataFrame:
    """Convert numeric categories to floats, and the source's missing-value codes to NaN.

    Another format would treat those codes as observed values.
    """
    columns = {}
    for name, values in frame.items():
        is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
        if is_categorical and values.cat.categories.dtype.kind in "iuf":
            values = values.astype(float)
        columns[name] = output.source.get_column_metadata(name).mask_missing_codes(values)
    return pd.DataFrame(columns, copy=False)


@contextmanager
def _translate_write_errors(output: Output) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library has its own exception types
        raise _create_write_error(output, error) from error


def _create_write_error(output: Output, error: Exception) -> InputError:
    if isinstance(error, OSError):
        hint = "Check the free disk space, quota and permissions. Any existing file is unchanged."
    else:
        hint = "Parquet and CSV can store any table."
    return InputError(f"Cannot write {output.path}: {_summarize_error(error)}. {hint}")


def _summarize_error(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0].removesuffix(".")
    return first_line if isinstance(error, InputError) else first_line[:_MAX_ERROR_LENGTH]
