"""Kernel compilation with numba, and the location of its on-disk cache."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numba.extending
import platformdirs
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features

from blockmiss.numerics.digests import compute_code_digest, compute_digest

# Reassociated sums let loops vectorise. NaN and infinity keep their IEEE semantics.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}
# numba creates its settings at import time, so a type checker cannot see them.
_numba_config: Any = numba.config


@cache
def _get_cpu_identifier() -> str:
    """Return the model of the CPU that numba compiles for, and a digest of its features."""
    model = _numba_config.CPU_NAME or get_host_cpu_name()
    features = _numba_config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
    return f"{model}-{compute_digest(features.encode())}"


def _iterate_cache_roots(source_path: Path) -> Iterator[Path]:
    """Yield the candidate root directories of the cache, in order of preference."""
    if _numba_config.CACHE_DIR:
        yield Path(_numba_config.CACHE_DIR)
    yield source_path.parent / "__pycache__"
    yield platformdirs.user_cache_path("blockmiss")
    with suppress(OSError):
        temporary_root = Path(tempfile.gettempdir(), f"blockmiss-{os.getuid()}")
        temporary_root.mkdir(mode=0o700, exist_ok=True)
        # The cache holds executable code, so no other user may own or write this directory.
        status = temporary_root.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            yield temporary_root


@cache
def _find_cache_directory(source_path: Path) -> Path | None:
    """Return a writable cache directory for the kernels of `source_path`, or None.

    The path contains the CPU, because numba numbers its cache files without a lock and nodes
    with different CPUs would overwrite each other's code. It contains a digest of the imported
    modules, because numba checks only the file that defines a kernel.
    """
    for root in _iterate_cache_roots(source_path):
        directory = root / _get_cpu_identifier() / compute_code_digest(source_path)
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return directory
    return None


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and cache it if a directory is writable."""
    cache_directory = _find_cache_directory(Path(function.__code__.co_filename))
    decorator = numba.njit(
        cache=cache_directory is not None,
        nogil=True,
        fastmath=_FAST_MATH_FLAGS,
        error_model="numpy",
    )
    configured_directory = _numba_config.CACHE_DIR
    _numba_config.CACHE_DIR = str(cache_directory or "")
    try:
        return cast(Function, decorator(function))
    finally:
        _numba_config.CACHE_DIR = configured_directory


def define_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Apply numba's `intrinsic`. The result is called without `definition`'s first argument."""
    return numba.extending.intrinsic(definition)
