"""Fingerprints that change when a rule's code or input files do."""

import re
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from blockmiss.errors import InputError
from blockmiss.imputation import METHODS
from blockmiss.numerics.digests import compute_digest, get_module_path

# Every Snakemake process computes the fingerprints, so larger inputs are not hashed.
_MAX_HASHED_BYTES = 20_000_000
# The file system raises an error for a longer name, such as an inline program.
_MAX_FILE_NAME_LENGTH = 255


def find_method_files(method: Any) -> list[Path]:
    """Return the source files that implement `method`, a result of `get_method_spec`."""
    if isinstance(method, str):
        return [get_module_path(METHODS[method])] if method in METHODS else []
    if "python" in method:
        user_files = _find_package_files(method)
    else:
        user_files = [
            Path(argument)
            for argument in method["command"]
            if len(argument) <= _MAX_FILE_NAME_LENGTH and Path(argument).is_file()
        ]
    return [get_module_path("blockmiss.imputation.single.external"), *user_files]


def _find_package_files(method: Mapping[str, Any]) -> list[Path]:
    """Return the top-level module of `method["python"]`, and its submodules unless installed."""
    package = re.split(r"[.:]", method["python"])[0]
    spec = PathFinder.find_spec(package, [*sys.path, str(Path.cwd())])
    if spec is None:
        raise InputError(
            f"Config `imputers.{method['name']}`: no module {package!r} is installed "
            "or in the working directory."
        )
    files = [Path(spec.origin)] if spec.origin else []
    for directory in map(Path, spec.submodule_search_locations or []):
        if "site-packages" not in directory.parts:
            files += directory.rglob("*.py")
    return files


def list_data_files(path: Path) -> list[Path]:
    """Return the file `path`, or the files in the directory `path`, sorted.

    As in Arrow's datasets, names that start with `.` or `_` are not data.
    """
    if not path.is_dir():
        return [path] if path.is_file() else []
    return sorted(
        file
        for file in path.rglob("*", recurse_symlinks=True)
        if file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    )


def compute_file_fingerprints(paths: Iterable[str]) -> list[str]:
    """Return a fingerprint for each file or Parquet directory in `paths`.

    It depends on the content of a small input, and on the sizes and modification times of a large
    one, so that replacing a file with an older one also changes it.
    """
    return [_compute_fingerprint(Path(path)) for path in paths]


def _compute_fingerprint(path: Path) -> str:
    files = list_data_files(path)
    if not files:
        location = f"in the directory {path}" if path.is_dir() else path
        raise InputError(f"There is no file {location}. Check the path in the config.")
    statuses = [file.stat() for file in files]
    if sum(status.st_size for status in statuses) < _MAX_HASHED_BYTES:
        fingerprints = [compute_digest(file.read_bytes()) for file in files]
    else:
        fingerprints = [f"{status.st_size}@{status.st_mtime_ns}" for status in statuses]
    if path.is_file():
        return fingerprints[0]
    # The relative paths are data too: they hold the partitions' values and set the row order.
    relative_paths = [file.relative_to(path).as_posix() for file in files]
    return compute_digest(repr([relative_paths, fingerprints]).encode())
