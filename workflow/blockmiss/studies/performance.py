"""Performance measures of simulation studies, each with its Monte Carlo standard error (MCSE).

The formulas are those of Morris, White and Crowther (2019).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

# The factors that identify a design cell of the SIIMS studies and the validation study.
DESIGN_COLUMNS = ["scenario", "subjects", "method"]
# The measures in those studies' performance.csv, in column order.
_TABULATED_MEASURES = ["bias", "rmse", "variance", "coverage", "seconds"]


def compute_performance(
    estimates: pd.DataFrame, group_columns: Sequence[str], bias_reference: str = "truth"
) -> pd.DataFrame:
    """Return the performance measures of each group of replicates.

    Args:
        estimates: One row per replicate and group, with the columns `estimate`, `lower`, `upper`
            and `truth`, and optionally `seconds`.
        group_columns: The columns that identify a group, such as the method and the term.
        bias_reference: The column that is subtracted from `estimate` to compute the bias. A paired
            unbiased estimate from the same replicate gives a smaller MCSE than `truth` does.

    Returns:
        One row per group, in order of appearance: `group_columns`, `truth`, `replicates` (their
        count), and the measures `bias`, `sd` (the empirical standard error), `variance`, `rmse`,
        `coverage`, `width` and, if given, `seconds`. Each measure is followed by `<measure>_mcse`.
        The MCSEs of `sd` and `variance` assume normally distributed estimates.
    """
    groups = estimates.assign(
        error=estimates["estimate"] - estimates[bias_reference],
        squared_error=(estimates["estimate"] - estimates["truth"]) ** 2,
        is_covered=1.0 * estimates["truth"].between(estimates["lower"], estimates["upper"]),
        width=estimates["upper"] - estimates["lower"],
    ).groupby(list(group_columns), sort=False)
    replicate_count = groups.size()
    empirical_se = groups["estimate"].std()
    variance = groups["estimate"].var()
    rmse = np.sqrt(groups["squared_error"].mean())
    coverage = groups["is_covered"].mean()
    columns = {
        "truth": groups["truth"].first(),
        "replicates": replicate_count,
        "bias": groups["error"].mean(),
        "bias_mcse": groups["error"].sem(),
        "sd": empirical_se,
        "sd_mcse": empirical_se / np.sqrt(2 * (replicate_count - 1)),
        "variance": variance,
        "variance_mcse": variance * np.sqrt(2 / (replicate_count - 1)),
        "rmse": rmse,
        "rmse_mcse": groups["squared_error"].sem() / (2 * rmse),  # by the delta method
        "coverage": coverage,
        "coverage_mcse": compute_coverage_mcse(coverage, replicate_count),
        "width": groups["width"].mean(),
        "width_mcse": groups["width"].sem(),
    }
    if "seconds" in estimates:
        columns |= {"seconds": groups["seconds"].mean(), "seconds_mcse": groups["seconds"].sem()}
    return pd.DataFrame(columns).reset_index()


def compute_coverage_mcse(coverage: pd.Series | float, replicate_count: pd.Series) -> pd.Series:
    """Return the binomial standard error of `coverage` over `replicate_count` replicates."""
    return np.sqrt(coverage * (1 - coverage) / replicate_count)


def tabulate_performance(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return performance.csv of a SIIMS or validation study: a row per design cell and term."""
    group_columns = [*DESIGN_COLUMNS, "term"]
    measure_columns = [name + suffix for name in _TABULATED_MEASURES for suffix in ("", "_mcse")]
    performance = compute_performance(estimates, group_columns)
    return performance[[*group_columns, "truth", "replicates", *measure_columns]]
