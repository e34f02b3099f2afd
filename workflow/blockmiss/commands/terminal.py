"""Terminal output that the commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from blockmiss.numerics import progress

LOCAL_CONFIG = "blockmiss.yaml"


def print_messages(*lines: str) -> None:
    """Print `lines` to standard error, which keeps standard output for results."""
    if lines:
        print(*lines, sep="\n", file=sys.stderr, flush=True)


@contextmanager
def render_progress_bar() -> Iterator[None]:
    """Display the progress and the remaining time, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress as rich_progress
    from rich.console import Console

    with rich_progress.Progress(
        rich_progress.TextColumn("{task.description}"),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task_id = bar.add_task("Working", total=None)

        def update_bar(description: str, completed_count: int, total: int) -> None:
            bar.update(task_id, description=description, completed=completed_count, total=total)

        token = progress.listener.set(update_bar)
        try:
            yield
        finally:
            progress.listener.reset(token)
