"""The report's recommendation: a method, the evidence for it, and the command that applies it."""

import json
import shlex
from typing import Any, NamedTuple

import pandas as pd

from blockmiss.imputation import DEFAULT_SINGLE
from blockmiss.studies.method_comparison.labels import LABELS
from blockmiss.studies.method_comparison.mice_options import MICE_OPTIONS
from blockmiss.studies.method_comparison.ranking import rank_methods
from blockmiss.studies.simulation.best_methods import compute_regrets, find_best_methods
from blockmiss.studies.simulation.labels import format_candidate_label

ResultTables = dict[str, pd.DataFrame]  # keyed by the stem of the CSV file

_MIN_REPLICATE_COUNT = 100  # estimates a coverage of 95% to within 4 percentage points
_TIE_TOLERANCE = 0.01  # the scaled MSE on real cells varies this much between random masks


class Recommendation(NamedTuple):
    """The recommended `method`, with its text. report.html unpacks the fields in this order.

    Attributes:
        method: The method's name.
        advice: One sentence that says which method to use.
        evidence: The results that support `advice`.
        command: The shell command that applies `method`, or "" if the run has no input file.
        warning: A limitation that is shown before `advice`, or "".
    """

    method: str
    advice: str
    evidence: str
    command: str
    warning: str = ""

    def __str__(self) -> str:
        lines = [self.warning] if self.warning else []
        lines.append(f"{self.advice} {self.evidence}")
        if self.command:
            lines.append(f"    {self.command}")
        return "\n".join(lines)


def build_recommendation(tables: ResultTables, config: dict[str, Any]) -> Recommendation:
    """Recommend a method for the run's regression if it has one, or else for single imputation."""
    return (
        select_regression_method(tables)
        if "trial" in tables
        else select_single_imputation_method(tables, config)
    )


def get_comparison_label(method: str) -> str:
    """Return the display name of `method` in the method comparison."""
    return LABELS.get(method, method)


def select_regression_method(tables: ResultTables) -> Recommendation:
    """Recommend the top-ranked method of the method comparison, `tables["trial"]`."""
    ranked = rank_methods(tables["trial"])
    best, alternatives = ranked.iloc[0], ranked.iloc[1:]
    evidence = (
        f"Over {best['replicates']} twins, its 95% intervals covered each coefficient at least "
        f"{best['worst_coverage']:.1%} of the time, and its bias was at most "
        f"{best['worst_bias']:.2f} SD."
    )
    has_enough_replicates = best["replicates"] >= _MIN_REPLICATE_COUNT
    if not has_enough_replicates:
        evidence += " So few twins measure coverage only roughly."
    failed_methods = alternatives.loc[~alternatives["valid"], "method"]
    if len(failed_methods):
        evidence += f" These failed: {'; '.join(map(get_comparison_label, failed_methods))}."

    tied_methods = ranked.loc[ranked["level"], "method"].iloc[1:]
    warning = ""
    if not best["valid"]:
        warning = "No method passed the trial, so treat every interval here with care."
    elif len(tied_methods):
        warning = (
            "The choice matters little here."
            if has_enough_replicates
            else "The twins are too few to choose."
        )
        evidence += f" These did as well: {'; '.join(map(get_comparison_label, tied_methods))}."
    advice, command = _describe_usage(best["method"], tables["missing_counts"]["variable"])
    return Recommendation(best["method"], advice, evidence, command, warning)


def _describe_usage(method: str, variable_names: pd.Series) -> tuple[str, str]:
    """Return the advice and the shell command for `method`, which imputes `variable_names`."""
    match method:
        case "default":
            return "Use blockmiss's multiple imputation.", "blockmiss regress"
        case "complete_cases":
            return (
                "Use the complete cases, which are printed beside the imputed estimates.",
                "blockmiss regress",
            )
        case "mean":
            return "Filling in the mean was enough.", "blockmiss impute -o filled.csv --method mean"
        case "single":
            return "One filled table was enough.", "blockmiss impute -o filled.csv"
        case "pmm" | "cart":
            options = " ".join(
                f"{name}={json.dumps(value)}" for name, value in MICE_OPTIONS.items()
            )
            quoted_names = shlex.join(map(str, variable_names))
            return (
                f"Use multiple imputation by {method}, and pool model-based standard errors.",
                f"blockmiss impute -o long.csv -m 20 --method {method} --set {options} "
                f"--include {quoted_names}",
            )
        case _:
            return (
                f"Use your imputer {method}, with a new seed for each imputation.",
                f"blockmiss impute -o filled.csv --method {shlex.quote(method)} --seed 1",
            )


def select_single_imputation_method(tables: ResultTables, config: dict[str, Any]) -> Recommendation:
    """Recommend a method and setting for single imputation.

    The ranking comes from the synthetic datasets, unless they failed the real-data check. In that
    case it comes from the masked cells of the real dataset.
    """
    if "trust" in tables and not tables["trust"]["passes"].all():
        real_errors = tables["check"].groupby(["method", "setting"])["real"].mean().sort_values()
        method, setting = _select_candidate(real_errors)
        evidence, warning = _describe_real_evidence(real_errors, method, setting)
    else:
        method, setting = _select_candidate(compute_regrets(tables["summary"]))
        evidence, warning = _describe_synthetic_evidence(
            tables["summary"], config["replicates"], format_candidate_label(method, setting)
        )
    arguments = ["blockmiss", "impute", "-o", "filled.csv", "--method", method]
    if setting:
        arguments += ["--set", *setting.split(",")]
    command = shlex.join(arguments) if config["cohort"]["path"] else ""
    advice = f"To fill one table, use {format_candidate_label(method, setting)}."
    return Recommendation(method, advice, evidence, command, warning)


def _describe_real_evidence(real_errors: pd.Series, method: str, setting: str) -> tuple[str, str]:
    """Return the evidence and the warning. `real_errors` is the scaled MSE by (method, setting)."""
    evidence = f"Its squared error there was {real_errors[method, setting]:.2f} of the mean's."
    warning = (
        "The twins failed their check, so this answer rests on hidden cells of the real table."
    )
    tie_count = len(_find_tied_candidates(real_errors)) - 1
    if tie_count:
        warning += f" {tie_count} other setting{'s' if tie_count > 1 else ''} did as well."
    return evidence, warning


def _describe_synthetic_evidence(
    summary: pd.DataFrame, replicate_count: int, candidate_label: str
) -> tuple[str, str]:
    """Return the evidence and the warning for the candidate that has `candidate_label`."""
    best_methods = find_best_methods(summary, replicate_count)
    variable_count = sum(best.variable_count for best in best_methods)
    win_count = sum(
        best.variable_count
        for best in best_methods
        if candidate_label in (best.label, *best.tied_labels)
    )
    if win_count:
        evidence = (
            "On the twins it was best, or level with the best, "
            f"for {win_count:,} of {variable_count:,} variables."
        )
    else:
        evidence = "It won no cluster of the twins, but trailed the winners least."
    if any(best.outperforms_mean for best in best_methods):
        return evidence, ""
    return evidence, "On these twins no method clearly beats the mean."


def _select_candidate(losses: pd.Series) -> tuple[str, str]:
    """Return the (method, setting) that minimizes `losses`. The default method wins a tie."""
    default_candidate = (DEFAULT_SINGLE, "")
    if default_candidate in _find_tied_candidates(losses):
        return default_candidate
    return losses.idxmin()


def _find_tied_candidates(losses: pd.Series) -> pd.Index:
    """Return the index entries whose loss is within `_TIE_TOLERANCE` of the minimum."""
    return losses.index[losses <= losses.min() + _TIE_TOLERANCE]
