"""Memory limits and estimates, to reject an operation that cannot fit before it starts."""

import ctypes
import os
import platform
import resource
from pathlib import Path

import psutil

from blockmiss.errors import InputError

_CGROUPS = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS = Path("/proc/self/cgroup")
# Resident size of the interpreter, the libraries and the compiler, with a margin.
_BASE_MEGABYTES = 500
# With one thread, the libraries map 750 MB before they process any data.
_MIN_ADDRESS_SPACE_MEGABYTES = 900
# A thread maps stacks and BLAS buffers of up to 200 MB. This leaves four fifths for the data.
_ADDRESS_SPACE_MEGABYTES_PER_THREAD = 1000
# The parameter number of M_ARENA_MAX in glibc's malloc.h.
_M_ARENA_MAX = -8


def get_address_space_limit() -> int | None:
    """Return the limit of `ulimit -v` in megabytes, or None if there is none."""
    soft_limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if soft_limit == resource.RLIM_INFINITY else soft_limit // 10**6


def limit_thread_count(count: int) -> int:
    """Return `count`, reduced to the number of threads that `ulimit -v` can hold."""
    limit = get_address_space_limit()
    if limit is None:
        return count
    return max(1, min(count, limit // _ADDRESS_SPACE_MEGABYTES_PER_THREAD))


def configure_allocators() -> None:
    """Under `ulimit -v`, stop native libraries from reserving address space that they never use.

    Call this before NumPy and Arrow are imported. By default Arrow reserves 1 GB, glibc 64 MB
    per thread and OpenBLAS a buffer per core, and OpenBLAS aborts if its reservation fails.
    """
    limit = get_address_space_limit()
    if limit is None:
        return
    if limit < _MIN_ADDRESS_SPACE_MEGABYTES:
        raise InputError(
            f"blockmiss needs at least {_MIN_ADDRESS_SPACE_MEGABYTES / 1000:.1f} GB of address "
            f"space, but `ulimit -v` allows {limit / 1000:.2f} GB. Raise that limit."
        )
    max_thread_count = limit_thread_count(os.process_cpu_count() or 1)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        value = os.environ.get(name, "")
        if not value.isdecimal() or int(value) > max_thread_count:
            os.environ[name] = str(max_thread_count)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ["MALLOC_ARENA_MAX"] = "1"  # for child processes: glibc reads it only at startup
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def get_memory_limit_megabytes() -> int:
    """Return the minimum of the physical memory, the cgroup limits and `ulimit -v`."""
    limit = min([psutil.virtual_memory().total, *_read_cgroup_limits()]) // 10**6
    return min(limit, get_address_space_limit() or limit)


def _read_cgroup_limits() -> list[int]:
    """Return the limits in bytes of this process's cgroups and their ancestors, in v2 and v1."""
    if not _PROCESS_CGROUPS.exists():
        return []
    limit_files = []
    for line in _PROCESS_CGROUPS.read_text().splitlines():
        process_cgroup = Path(line.split(":", 2)[2].lstrip("/"))
        for cgroup in (process_cgroup, *process_cgroup.parents):
            limit_files += [
                _CGROUPS / cgroup / "memory.max",
                _CGROUPS / "memory" / cgroup / "memory.limit_in_bytes",
            ]
    values = (file.read_text().strip() for file in limit_files if os.access(file, os.R_OK))
    return [int(value) for value in values if value != "max"]


def require_memory(megabytes: float, operation: str) -> None:
    """Raise `InputError` if a resident size of `megabytes` for `operation` exceeds a limit."""
    available_megabytes = get_memory_limit_megabytes()
    advice = "Use fewer columns or rows, or ask for more memory."
    if (address_space_limit := get_address_space_limit()) is not None:
        # `ulimit -v` also counts the pages that are mapped but not resident.
        usage = psutil.Process().memory_info()
        usable_megabytes = max(address_space_limit - (usage.vms - usage.rss) // 10**6, 0)
        if usable_megabytes < available_megabytes:
            available_megabytes = usable_megabytes
            advice = (
                "Use fewer columns or rows, or raise `ulimit -v`: its "
                f"{address_space_limit / 1000:.1f} GB include the libraries' address space."
            )
    if megabytes > available_megabytes:
        raise InputError(
            f"{operation} needs about {megabytes / 1000:.1f} GB, and may use only "
            f"{available_megabytes / 1000:.1f} GB here. {advice}"
        )


def describe_memory_error(error: MemoryError) -> str:
    """Return the message for an allocation that failed although no estimate rejected it."""
    limit_source = " under `ulimit -v`" if get_address_space_limit() else ""
    detail = f" ({error})" if str(error) else ""
    return (
        f"Out of memory{detail}. The limit is {get_memory_limit_megabytes() / 1000:.1f} "
        f"GB{limit_source}. "
        "Use fewer columns or rows, or ask for more memory."
    )


def estimate_megabytes(subjects: int, variables: int, *, copies: float, squares: float) -> int:
    """Estimate the peak resident size of a process that holds float32 arrays.

    There are `copies` arrays of shape (variables, subjects), and `squares` arrays of shape
    (variables, variables).
    """
    element_count = copies * subjects * variables + squares * variables**2
    return _BASE_MEGABYTES + int(4 * element_count) // 10**6
