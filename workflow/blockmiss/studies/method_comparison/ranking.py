"""Scoring and ranking the methods of a method comparison."""

import numpy as np
import pandas as pd

from blockmiss.studies.method_comparison.labels import FULL_DATA
from blockmiss.studies.performance import compute_coverage_mcse, compute_performance

# The confidence level of every method's intervals.
_NOMINAL_COVERAGE = 0.95
# In standard deviations of the estimate. At this bias a 95% interval still has 92% coverage.
_MAX_RELATIVE_BIAS = 0.5
# The loss of coverage that `_MAX_RELATIVE_BIAS` causes.
_MAX_COVERAGE_LOSS = 0.03
# A method with no estimate in a larger fraction of the replicates is scored on a biased subset.
_MAX_FAILURE_FRACTION = 0.05
# Interval widths within this fraction are tied: the seed alone changes them by about as much.
_WIDTH_TOLERANCE = 0.05
# A measure fails only if it exceeds its limit by this many Monte Carlo standard errors.
_MCSE_MARGIN = 2
# These treat imputed values as observed, so their narrow intervals must not rank them first.
_SINGLE_IMPUTATION_METHODS = ("mean", "single")
# The columns of trial.csv, in order.
_SCORE_COLUMNS = [
    *("method", "term", "truth", "replicates", "bias", "bias_mcse", "sd"),
    *("coverage", "coverage_mcse", "width", "width_mcse"),
]


def score_methods(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the performance of each method and term, from the replicates' `estimates`.

    The truth is the mean full-data estimate. The bias is computed from paired differences with
    each replicate's full-data estimate, which reduces its Monte Carlo error.
    """
    has_failed = estimates[["estimate", "lower", "upper"]].isna().any(axis=1)
    # If the full-data fit fails, as when a rare level has no event, no method is scored.
    excluded_replicates = estimates.loc[
        has_failed & (estimates["method"] == FULL_DATA), "replicate"
    ]
    scored = estimates[~has_failed & ~estimates["replicate"].isin(excluded_replicates)]
    full_data = scored.loc[scored["method"] == FULL_DATA, ["replicate", "term", "estimate"]]
    full_data = full_data.rename(columns={"estimate": "full_data_estimate"})
    paired = scored.merge(full_data, on=["replicate", "term"])
    paired["truth"] = paired["term"].map(full_data.groupby("term")["full_data_estimate"].mean())
    performance = compute_performance(paired, ["method", "term"], "full_data_estimate")
    return performance[_SCORE_COLUMNS]


def select_ranked_terms(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `scores` without the intercept, which is seldom of interest, unless it is alone."""
    without_intercept = scores[scores["term"] != "Intercept"]
    return without_intercept if len(without_intercept) else scores


def rank_methods(scores: pd.DataFrame) -> pd.DataFrame:
    """Return one row per method, best first, from the `scores` that `score_methods` returns.

    Valid methods come first, ordered by interval width, and the rest follow by coverage. The
    column `level` marks valid methods that are tied with the narrowest. If `default` is one of
    them it ranks first, because it produced the user's estimate.
    """
    methods = _summarize_methods(select_ranked_terms(scores))
    is_valid = methods["valid"]
    is_single_imputation = methods.index.isin(_SINGLE_IMPUTATION_METHODS) & is_valid
    min_width = methods.loc[is_valid & ~is_single_imputation, "width"].min()
    methods["level"] = is_valid & (methods["width"] <= (1 + _WIDTH_TOLERANCE) * min_width)
    is_tied_default = methods["level"] & (methods.index == "default")
    width_or_coverage = methods["width"].where(is_valid, -methods["worst_coverage"])
    # The last key is the primary one.
    order = np.lexsort((width_or_coverage, is_single_imputation, ~is_tied_default, ~is_valid))
    return methods.iloc[order].reset_index()


def _summarize_methods(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each method's validity, worst bias and coverage, and mean relative width."""
    full_data = scores[scores["method"] == FULL_DATA].set_index("term")
    reference = full_data.loc[scores["term"]].set_axis(scores.index)
    terms = scores.assign(
        relative_bias=scores["bias"].abs() / scores["sd"],
        relative_width=scores["width"] / reference["width"],
        valid=_is_valid(scores, reference),
    )
    return (
        terms[terms["method"] != FULL_DATA]
        .groupby("method", sort=False)
        .agg(
            valid=("valid", "all"),
            worst_bias=("relative_bias", "max"),
            worst_coverage=("coverage", "min"),
            width=("relative_width", "mean"),
            replicates=("replicates", "min"),
        )
    )


def _is_valid(scores: pd.DataFrame, reference: pd.DataFrame) -> pd.Series:
    """Test each row of `scores`. `reference` has the full-data scores of the same row's term."""
    # Undercoverage with full data, from misspecification or a small sample, is not the method's.
    attainable_coverage = reference["coverage"].clip(upper=_NOMINAL_COVERAGE)
    coverage_mcse = compute_coverage_mcse(_NOMINAL_COVERAGE, scores["replicates"])
    min_bias = scores["bias"].abs() - _MCSE_MARGIN * scores["bias_mcse"]
    max_coverage = scores["coverage"] + _MCSE_MARGIN * coverage_mcse
    return (
        (min_bias <= _MAX_RELATIVE_BIAS * scores["sd"])
        & (max_coverage >= attainable_coverage - _MAX_COVERAGE_LOSS)
        & (scores["replicates"] >= (1 - _MAX_FAILURE_FRACTION) * reference["replicates"])
    )
