"""Writing imputed values into a column, in that column's own dtype."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from blockmiss.data.dates import convert_from_days
from blockmiss.formats.value_text import format_values
from blockmiss.numerics.arrays import IntArray


def replace_cells(
    raw: pd.Series, row_indices: IntArray, new_values: np.ndarray, decimal: str
) -> Any:
    """Return a copy of `raw`'s array with `new_values` at `row_indices`, both of shape (count,).

    Numbers that go into a column of dates or durations are days. `decimal` is the decimal mark of
    a text column.
    """
    is_numeric = new_values.dtype.kind == "f" and len(new_values) > 0
    dates = convert_from_days(new_values, raw) if is_numeric else None
    if dates is not None:
        new_values = dates
    if raw.dtype.kind == "O" and pd.api.types.infer_dtype(raw) == "decimal":
        template = raw.dropna().iloc[0]
        new_values = np.array([Decimal(value).quantize(template) for value in new_values.tolist()])
    elif raw.dtype.kind in "iuf" and new_values.dtype.kind not in "iuf":
        raw = raw.astype(object)  # an empty text column is read as numeric
    elif raw.dtype.kind in "iu":
        limits = np.iinfo(f"{raw.dtype.kind}{raw.dtype.itemsize}")
        new_values = np.rint(new_values).clip(limits.min, limits.max).astype(limits.dtype)
    elif raw.dtype.kind == "f":
        new_values = new_values.astype(f"f{raw.dtype.itemsize}")
    elif isinstance(raw.dtype, pd.CategoricalDtype):
        new_levels = [value for value in pd.unique(new_values) if value not in raw.cat.categories]
        raw = raw.cat.add_categories(new_levels)
    elif raw.dtype != object and pd.api.types.is_string_dtype(raw.dtype):
        new_values = format_values(new_values, decimal)
    result = raw.to_numpy(copy=True) if isinstance(raw.dtype, np.dtype) else raw.array.copy()
    result[row_indices] = new_values
    return pd.Series(result, dtype=object) if raw.dtype == object else result
