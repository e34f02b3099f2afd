"""The best method for each cluster and measure, with the uncertainty of that ranking."""

from dataclasses import dataclass

import pandas as pd
from scipy.special import stdtrit

from blockmiss.studies.simulation.labels import format_candidate_label
from blockmiss.studies.simulation.summary import CANDIDATE_KEYS, ORACLE_METHOD

_MIN_RELEVANT_GAIN = 0.005  # a smaller gain in MSE or balanced accuracy has no practical effect


@dataclass(frozen=True)
class BestMethod:
    """The top-ranked candidate for one cluster and measure. report.html reads these attributes.

    A margin is the half-width of a 95% Monte Carlo interval, and is NaN with one replicate. A value
    that needs a method which was not run is NaN too.

    Attributes:
        cluster: The index of the variable cluster.
        measure: `mse` or `balanced_accuracy`.
        variable_count: The number of variables that have this cluster and measure.
        label: The candidate's display name.
        score: The median of `measure` over the variables, averaged over the replicates.
        gain: The improvement of `score` over mean imputation.
        gain_margin: The margin of `gain`.
        outperforms_mean: False if `gain` is negligible or within `gain_margin`.
        tied_labels: The display names of the candidates that are not significantly worse.
        runner_up_difference: The improvement of `score` over the second-ranked candidate.
        runner_up_margin: The margin of `runner_up_difference`.
        oracle_score: The oracle's score.
        core_seconds: The median CPU time of one imputation.
        megabytes: The median peak memory of one imputation.
    """

    cluster: int
    measure: str
    variable_count: int
    label: str
    score: float
    gain: float
    gain_margin: float
    outperforms_mean: bool
    tied_labels: list[str]
    runner_up_difference: float
    runner_up_margin: float
    oracle_score: float
    core_seconds: float
    megabytes: float


def find_best_methods(summary: pd.DataFrame, replicate_count: int) -> list[BestMethod]:
    """Return the best candidate of each cluster and measure, under structured missingness."""
    critical_value = float(stdtrit(replicate_count - 1, 0.975))
    comparisons = _select_structured_rows(summary).groupby(["cluster", "measure"], sort=False)
    return [_find_best_method(ranked, critical_value) for _, ranked in comparisons]


def _find_best_method(ranked: pd.DataFrame, critical_value: float) -> BestMethod:
    """`ranked` is one comparison, best first. `critical_value` is the 97.5% quantile of t."""
    is_oracle = ranked["method"] == ORACLE_METHOD
    candidates = ranked[~is_oracle]
    best, alternatives = candidates.iloc[0], candidates.iloc[1:]
    # With one replicate the standard errors are NaN, so no alternative is significantly worse.
    is_worse = alternatives["behind_best"] > critical_value * alternatives["behind_best_mcse"]
    tied = alternatives[~is_worse]
    gain = best["gain_over_mean"]
    gain_margin = critical_value * best["gain_over_mean_mcse"]
    runner_up = alternatives.head(1)  # if it is empty, its means are NaN
    return BestMethod(
        cluster=best["cluster"],
        measure=best["measure"],
        variable_count=best["variables"],
        label=format_candidate_label(best["method"], best["setting"]),
        score=best["score"],
        gain=gain,
        gain_margin=gain_margin,
        outperforms_mean=not (gain < _MIN_RELEVANT_GAIN or gain <= gain_margin),
        tied_labels=list(map(format_candidate_label, tied["method"], tied["setting"], strict=True)),
        runner_up_difference=runner_up["behind_best"].mean(),
        runner_up_margin=critical_value * runner_up["behind_best_mcse"].mean(),
        oracle_score=ranked.loc[is_oracle, "score"].mean(),
        core_seconds=best["core_seconds"],
        megabytes=best["megabytes"],
    )


def compute_regrets(summary: pd.DataFrame) -> pd.Series:
    """Return each (method, setting)'s mean loss against the best, weighted by variable count."""
    rows = _select_structured_rows(summary)
    rows = rows[rows["method"] != ORACLE_METHOD]
    rows = rows.assign(weighted_regret=rows["behind_best"] * rows["variables"])
    totals = rows.groupby(CANDIDATE_KEYS, sort=False)[["weighted_regret", "variables"]].sum()
    return totals["weighted_regret"] / totals["variables"]


def _select_structured_rows(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `summary` for all missing cells under structured missingness."""
    return summary[(summary["mechanism"] == "structured") & (summary["cells"] == "all")]
