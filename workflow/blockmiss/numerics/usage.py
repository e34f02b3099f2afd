"""The memory usage of this process."""

import atexit
import gc
import sys


def get_peak_megabytes() -> float:
    """Return the peak resident size, including mapped files."""
    import resource  # imported here, so that the command line can report that Windows lacks it

    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return max_rss * bytes_per_unit / 1e6


def disable_final_collection() -> None:
    """Skip garbage collection at exit. Traversing numba takes a third of a short job's time."""
    atexit.register(gc.freeze)
