"""Result CSV files, in which users' text is escaped so that spreadsheets do not evaluate it."""

import re
from typing import TYPE_CHECKING

from blockmiss.formats.files import PathLike, write_text

if TYPE_CHECKING:
    import pandas as pd

# The start of a formula, after any apostrophes. A signed number is not a formula.
_FORMULA_PREFIX = re.compile(r"'*(?![+-]\d+(\.\d+)?$)[=+\-@\t\r]")
# The result columns that hold names, which are strings even if they are `NA` or `007`.
_STRING_COLUMNS = ("variable", "method", "setting", "left_out", "type", "term")


def escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA_PREFIX.match(value) else value


def remove_formula_escape(text: str) -> str:
    """Invert `escape_formula`."""
    return text[1:] if text.startswith("'") and _FORMULA_PREFIX.match(text) else text


def write_csv(table: pd.DataFrame, path: PathLike, digits: int | None = 6) -> None:
    """Write `table` with `digits` significant digits, or at full precision if that is None."""
    escaped = table.map(escape_formula).rename(columns=escape_formula)
    float_format = f"%.{digits}g" if digits else None
    write_text(path, escaped.to_csv(index=False, float_format=float_format, lineterminator="\n"))


def read_csv(path: PathLike) -> pd.DataFrame:
    """Read a file that `write_csv` wrote."""
    import pandas as pd

    table = pd.read_csv(
        path, dtype=dict.fromkeys(_STRING_COLUMNS, str), keep_default_na=False, na_values=[""]
    )
    return table.assign(
        **{
            name: table[name].fillna("").map(remove_formula_escape)
            for name in _STRING_COLUMNS
            if name in table
        }
    )
