"""A table of estimates, formatted for reading."""

import numpy as np
import pandas as pd

_MAX_DECIMALS = 8  # beyond this, scientific notation is shorter
_MAX_FIXED_POINT = 1e9  # and so it is beyond this magnitude


def get_effect_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of the effect and its interval, such as `odds_ratio`, or `estimate`."""
    for column in table.columns:
        if f"{column}_lower" in table:
            return [column, f"{column}_lower", f"{column}_upper"]
    return ["estimate", "lower", "upper"]


def format_summary(pooled: pd.DataFrame, complete_cases: pd.DataFrame) -> pd.DataFrame:
    """Return the text of both analyses, side by side."""
    columns = get_effect_columns(pooled)

    def format_intervals(table: pd.DataFrame) -> list[str]:
        return [_format_interval(*row) for row in table[columns].to_numpy(float)]

    formatted = {
        f"{columns[0].replace('_', ' ')} (95% CI)": format_intervals(pooled),
        "p": [f"{p:.2g}" if p >= 1e-4 else "<0.0001" for p in pooled["p_value"]],
        "fmi": pooled["fmi"].map("{:.2f}".format),
        "complete cases": format_intervals(complete_cases),
    }
    return pd.DataFrame(formatted, pooled.index)


def _format_interval(estimate: float, lower: float, upper: float) -> str:
    """Use the same decimals for all three: enough for three digits of the interval's width."""
    if not np.isfinite(estimate):
        return "no estimate"
    # A ratio's interval can be vast, and its estimate must still show its leading digits.
    width = min(upper - lower, 10 * abs(estimate) if lower > 0 else np.inf)
    decimals = max(2 - int(np.floor(np.log10(width))), 0) if 0 < width < np.inf else 4
    is_fixed_point = decimals <= _MAX_DECIMALS and abs(upper) < _MAX_FIXED_POINT
    number_format = f".{decimals}f" if is_fixed_point else ".3g"
    return f"{estimate:{number_format}} ({lower:{number_format}}, {upper:{number_format}})"
