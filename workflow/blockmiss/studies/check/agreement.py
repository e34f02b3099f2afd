"""Test whether the synthetic datasets predict each method's error on the real dataset.

In these tables the column `real` is the real dataset, and `twin` is the synthetic datasets.
"""

import pandas as pd

from blockmiss.studies.simulation.summary import BASELINE_METHOD, CANDIDATE_KEYS

_MIN_MASKED_CELLS = 30  # a variable's MSE from fewer cells is too noisy to compare
_MIN_GAIN = -1.0  # gains are clipped here, so that a few outliers cannot dominate a correlation
_HARM_THRESHOLD = 1.2  # a larger scaled MSE is clearly worse than mean imputation

# The pass criteria, which the caption in workflow/report/trust.rst also states.
_MAX_GAP = 0.05  # the median errors agree to 5% of mean imputation's MSE
_MAX_REGRET = 0.02  # the selected candidate is within 2% of that MSE of the best on real data
_MIN_CORRELATION = 0.8  # the datasets largely agree on which variables are predictable


def compute_scaled_errors(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each variable's MSE divided by that of mean imputation on the same cells.

    The index is (mechanism, method, setting, variable), without mean imputation itself. The columns
    are `real` and `twin`.
    """
    rows = scores[(scores["cells"] == "all") & scores["mse"].notna()]
    keys = ["table", "mechanism", *CANDIDATE_KEYS, "variable"]
    totals = (
        rows.assign(squared_error=rows["mse"] * rows["n"])
        .groupby(keys, sort=False)[["squared_error", "n"]]
        .sum()
        .reset_index()
    )
    baseline = totals[
        (totals["method"] == BASELINE_METHOD)
        & (totals["n"] >= _MIN_MASKED_CELLS)
        & (totals["squared_error"] > 0)
    ]
    join_keys = [key for key in keys if key not in CANDIDATE_KEYS]
    paired = totals.merge(
        baseline[[*join_keys, "squared_error"]], on=join_keys, suffixes=("", "_baseline")
    ).set_index(keys)
    ratios = paired["squared_error"] / paired["squared_error_baseline"]
    scaled_errors = ratios.unstack("table").reindex(columns=["real", "twin"]).astype(float)
    return scaled_errors.query(f"method != {BASELINE_METHOD!r}")


def summarize_scaled_errors(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each candidate's median scaled MSE, and its fraction above `_HARM_THRESHOLD`."""
    scaled_errors = compute_scaled_errors(scores)
    keys = ["mechanism", *CANDIDATE_KEYS]
    is_harmed = (scaled_errors > _HARM_THRESHOLD).where(scaled_errors.notna()).astype(float)
    harmed_fractions = is_harmed.groupby(keys).mean().add_suffix(f"_share_over_{_HARM_THRESHOLD}")
    summary = scaled_errors.groupby(keys).median().join(harmed_fractions).reset_index()
    return summary.sort_values(["mechanism", "real"]).rename(columns={"mechanism": "hiding"})


def compute_gains(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the fraction of mean imputation's MSE that each candidate removes, by variable."""
    return (1 - compute_scaled_errors(scores)).clip(_MIN_GAIN)


def compute_validation_results(scores: pd.DataFrame) -> pd.DataFrame:
    """Return three test statistics for each masking scheme, and whether all three pass.

    `gap` is the mean absolute difference between the real and synthetic medians. `regret` is the
    excess error, on the real dataset, of the candidate that is best on the synthetic datasets.
    `correlation` is between the real and synthetic gains of the variables.
    """
    gains = compute_gains(scores)
    summary = summarize_scaled_errors(scores).dropna(subset=["real", "twin"])
    rows = []
    for scheme, medians in summary.groupby("hiding"):
        gap = (medians["real"] - medians["twin"]).abs().mean()
        regret = medians.loc[medians["twin"].idxmin(), "real"] - medians["real"].min()
        correlation = gains.loc[scheme].corr(min_periods=3).iloc[0, 1]
        passes = gap <= _MAX_GAP and regret <= _MAX_REGRET and correlation >= _MIN_CORRELATION
        rows.append((scheme, gap, regret, correlation, passes))
    return pd.DataFrame(rows, columns=["hiding", "gap", "regret", "correlation", "passes"])
