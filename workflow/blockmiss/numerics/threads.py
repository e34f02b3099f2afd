"""One level of parallelism: BLAS threads for large products, or a thread pool for small tasks."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController, threadpool_limits

from blockmiss.errors import InputError
from blockmiss.numerics.memory import limit_thread_count

_thread_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def count_available_cores() -> int:
    """Return the number of cores allowed by the CPU affinity, a cgroup's quota and `ulimit -v`."""
    from joblib import cpu_count  # imported here, because jobs with a thread limit never need it

    return limit_thread_count(cpu_count())


def get_thread_count() -> int:
    """Return the limit set by `use_threads`, or else the number of available cores."""
    return _thread_limit.get() or count_available_cores()


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Limit BLAS and `map_in_parallel` to `count` threads.

    None keeps the enclosing limit, or without one selects the number of available cores.
    """
    if count is not None and count < 1:
        raise InputError(f"threads must be at least 1, not {count}.")
    count = count and limit_thread_count(count)
    token = _thread_limit.set(count or _thread_limit.get())
    try:
        with threadpool_limits(count) if count else _limit_native_pools_to_quota():
            yield
    finally:
        _thread_limit.reset(token)


def _limit_native_pools_to_quota() -> AbstractContextManager[object]:
    """Shrink the BLAS and OpenMP pools, which size themselves by CPU affinity and not by quota."""
    if _thread_limit.get() or count_available_cores() == os.process_cpu_count():
        return nullcontext()
    controller, core_count = ThreadpoolController(), count_available_cores()
    oversized_pools = [
        pool["filepath"] for pool in controller.info() if pool["num_threads"] > core_count
    ]
    return controller.select(filepath=oversized_pools).limit(limits=core_count)


def map_in_parallel[Item, Result](
    task: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `task(item)` for each of `items`, in order.

    `task` should release the GIL. Each call is limited to one thread.
    """
    items = list(items)
    if len(items) < 2 or get_thread_count() == 1:
        return [task(item) for item in items]
    pool = ThreadPoolExecutor(get_thread_count(), initializer=_thread_limit.set, initargs=(1,))
    with threadpool_limits(1), pool:
        return list(pool.map(task, items))


def split_range(length: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` elements that cover `range(length)`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
