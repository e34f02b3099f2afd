"""The log of automatic decisions and fallbacks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# The reason that every method logs when it falls back to the marginal distribution.
NO_PREDICTOR = "no usable predictor: imputed from its marginal distribution"
# Names in one message: about two lines of a terminal.
_MAX_LISTED_NAMES = 12


@dataclass(frozen=True)
class LogEntry:
    """An automatic decision about `variable`, which leaves `cells_left` missing cells empty.

    The fields are the columns of the published event table.
    """

    variable: str
    reason: str
    cells_left: int = 0


def build_event_table(events: Iterable[LogEntry]) -> pd.DataFrame:
    """Return one row for each distinct entry, in order."""
    import pandas as pd

    columns = [field.name for field in fields(LogEntry)]
    return pd.DataFrame([vars(event) for event in dict.fromkeys(events)], columns=columns)


def format_events(events: pd.DataFrame) -> Iterator[str]:
    """Yield one message for each reason in an event table."""
    for reason, rows in events.groupby("reason", sort=False):
        names, empty_count = format_names(rows["variable"].tolist()), rows["cells_left"].sum()
        message = f"{names}: {reason}" if names else str(reason)
        yield f"{message}; {empty_count:,} cells left empty." if empty_count else f"{message}."


def format_names(names: list[str]) -> str:
    """Join `names` with commas, and abbreviate a long list."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix
