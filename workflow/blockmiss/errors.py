"""The exception for invalid input, which is reported without a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message says why, and what to do.

    Example:
        >>> try:
        ...     bm.impute(frame, "iterative", k=0)
        ... except bm.InputError as error:
        ...     print(error)
        k must be a whole number of at least 1, not 0.
    """


@contextmanager
def handle_input_errors() -> Iterator[None]:
    """On `InputError`, print its message and exit before Snakemake can add a traceback."""
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)
