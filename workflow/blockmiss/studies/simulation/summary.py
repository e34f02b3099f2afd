"""Rank the methods, with paired differences and Monte Carlo standard errors."""

import numpy as np
import pandas as pd

from blockmiss.errors import InputError

COMPARISON_KEYS = ["mechanism", "cluster", "measure", "cells"]  # identify one ranking
CANDIDATE_KEYS = ["method", "setting"]  # identify one entry of a ranking
ORACLE_METHOD = "oracle"  # uses the true distribution, so it is reported but not ranked
BASELINE_METHOD = "mean"  # gains are relative to this method


def assign_measures(scores: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `measure` and `value`: MSE if continuous, and else balanced accuracy."""
    is_continuous = scores["mse"].notna()
    measure_codes = (~is_continuous).astype(int)
    return scores.assign(
        measure=pd.Categorical.from_codes(measure_codes, ["mse", "balanced_accuracy"]),
        value=scores["mse"].where(is_continuous, scores["balanced_accuracy"]),
    )


def summarize_scores(scores: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each comparison and candidate, best first within a comparison.

    `score` is the median over variables, averaged over replicates. All candidates impute the same
    datasets, so differences are paired within a replicate. Standard errors need two replicates.
    """
    scores = assign_measures(scores).assign(unscored=lambda rows: rows["value"].isna())
    keys = COMPARISON_KEYS + CANDIDATE_KEYS
    replicate_medians = scores.groupby([*keys, "replicate"], sort=False)["value"].median().dropna()
    if replicate_medians.empty:
        raise InputError("The twins have no missing cell, so there is no method to compare.")
    pooled = scores.groupby(keys, sort=False).agg(
        pooled_median=("value", "median"),
        pooled_mean=("value", "mean"),
        variables=("variable", "nunique"),
        unscored=("unscored", "sum"),
    )
    comparisons = replicate_medians.to_frame().groupby(COMPARISON_KEYS, sort=False)
    rankings = [
        _rank_candidates(
            medians["value"].unstack("replicate"),
            pooled["pooled_mean"],
            lower_is_better=measure == "mse",
        )
        for (_, _, measure, _), medians in comparisons
    ]
    cost_keys = ["mechanism", *CANDIDATE_KEYS]
    median_costs = costs.groupby(cost_keys)[["core_seconds", "megabytes"]].median()
    summary = pd.concat(rankings).join(pooled.drop(columns="pooled_mean")).reset_index()
    summary = summary.join(median_costs, on=cost_keys)
    # Descending order of mechanism puts `structured` first.
    return summary.sort_values(
        COMPARISON_KEYS, ascending=[False, True, True, True], kind="stable", ignore_index=True
    )


def _rank_candidates(
    medians: pd.DataFrame, pooled_means: pd.Series, lower_is_better: bool
) -> pd.DataFrame:
    """Rank the candidates of one comparison. The oracle comes last and has no rank.

    `medians` has shape (candidate_count, replicate_count). `pooled_means` breaks ties.
    """
    sign = 1 if lower_is_better else -1
    methods = medians.index.get_level_values("method")
    tie_breakers = sign * pooled_means.loc[medians.index]
    order = np.lexsort((tie_breakers, sign * medians.mean(axis=1), methods == ORACLE_METHOD))
    medians, methods = medians.iloc[order], methods[order]
    losses = sign * medians
    baseline_losses = losses[methods == BASELINE_METHOD].mean()  # NaN if it was not run
    ranks = pd.Series(range(1, len(medians) + 1), medians.index, dtype="Int64")
    columns = {"rank": ranks.mask(methods == ORACLE_METHOD)}
    statistics = {
        "score": medians,
        "behind_best": losses - losses.iloc[0],
        "gain_over_mean": baseline_losses - losses,
    }
    for name, replicate_values in statistics.items():
        columns[name] = replicate_values.mean(axis=1)
        columns[f"{name}_mcse"] = replicate_values.sem(axis=1)
    return pd.DataFrame(columns)
