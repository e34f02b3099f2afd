"""Progress reporting for long operations. Nothing is displayed unless a listener is set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The arguments are the description, the completed count and the total count.
Listener = Callable[[str, int, int], None]

listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


@contextmanager
def track_task(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that any thread can call with the completed count, out of `total`."""
    active_listener = listener.get()

    def update_progress(completed_count: int) -> None:
        if active_listener:
            active_listener(description, completed_count, total)

    yield update_progress
