"""CPU time measurement that excludes kernel compilation."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from numba.core.event import TimingListener, install_listener


@dataclass
class CpuTime:
    seconds: float = 0.0


def _get_cpu_seconds() -> float:
    """Return the CPU time of this process and of its terminated child processes."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@contextmanager
def measure_cpu_time() -> Iterator[CpuTime]:
    """Yield a result whose `seconds` is set on exit.

    It includes child processes, such as a user's imputer, and excludes the time that numba takes
    to compile or load kernels.
    """
    cpu_time, compiler_timer = CpuTime(), TimingListener()
    start_seconds = _get_cpu_seconds()
    with install_listener("numba:compiler_lock", compiler_timer):
        yield cpu_time
    compiler_seconds = compiler_timer.duration if compiler_timer.done else 0
    cpu_time.seconds = max(_get_cpu_seconds() - start_seconds - compiler_seconds, 0)
