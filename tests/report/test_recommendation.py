import pandas as pd
import pytest

from blockmiss.report.recommendation import (
    select_regression_method,
    select_single_imputation_method,
)


def build_comparison_tables(**methods):
    """Each method has a (bias, coverage, width)."""
    rows = [
        {"method": name, "term": "x", "replicates": 200, "bias": bias, "bias_mcse": 0.01, "sd": 1.0}
        | {"coverage": coverage, "width": width}
        for name, (bias, coverage, width) in ({"full_data": (0, 0.95, 1)} | methods).items()
    ]
    return {"trial": pd.DataFrame(rows), "missing_counts": pd.DataFrame({"variable": ["x", "a b"]})}


def test_recommendation_follows_scores_and_starts_with_warning():
    clear_best = select_regression_method(
        build_comparison_tables(default=(0, 0.95, 1.5), pmm=(0, 0.95, 1.2), mean=(2, 0.5, 1))
    )
    assert (clear_best.method, clear_best.warning) == ("pmm", "")
    assert clear_best.command.endswith("--method pmm --set iterations=5 k=null --include x 'a b'")
    tied = select_regression_method(
        build_comparison_tables(default=(0, 0.95, 1.22), pmm=(0, 0.95, 1.2))
    )
    assert tied.method == "default" and str(tied).startswith("The choice matters little")
    narrow_single = select_regression_method(
        build_comparison_tables(default=(0, 0.95, 1.2), mean=(0.3, 0.94, 1))
    )
    assert narrow_single.method == "default"
    none_valid = select_regression_method(
        build_comparison_tables(default=(1, 0.8, 1.2), pmm=(3, 0.2, 1.1))
    )
    assert none_valid.method == "default" and str(none_valid).startswith("No method passed")


@pytest.mark.parametrize(
    ("passes", "real", "expected_method"),
    [(True, 0.7, "gaussian"), (False, 0.7, "iterative"), (False, 0.505, "iterative")],
)
def test_real_errors_decide_if_synthetic_datasets_fail_check(passes, real, expected_method):
    settings = {"method": ["gaussian", "iterative"], "setting": ["", "k=5,selection=mixed"]}
    summary = pd.DataFrame(settings | {"score": [0.4, 0.6], "behind_best": [0, 0.2]}).assign(
        mechanism="structured", cells="all", cluster=0, measure="mse", variables=9
    )
    summary[["behind_best_mcse", "gain_over_mean_mcse", "core_seconds", "megabytes"]] = 0.01
    tables = {
        "summary": summary.assign(gain_over_mean=1 - summary["score"]),
        "trust": pd.DataFrame({"passes": [True, passes]}),
        "check": pd.DataFrame(settings | {"real": [real, 0.5]}),
    }
    recommendation = select_single_imputation_method(
        tables, {"replicates": 5, "cohort": {"path": "cohort.csv"}}
    )
    assert (
        recommendation.method == expected_method
        and f"--method {expected_method}" in recommendation.command
    )
    assert recommendation.warning.startswith("The twins failed") != passes
    assert recommendation.warning.endswith("1 other setting did as well.") == (real < 0.51)


@pytest.mark.parametrize(("regret", "expected_method"), [(0.003, "auto"), (0.03, "gaussian")])
def test_default_is_recommended_only_if_tied_with_best(regret, expected_method):
    summary = pd.DataFrame({"method": ["gaussian", "auto"], "behind_best": [0, regret]}).assign(
        setting="", mechanism="structured", cells="all", cluster=0, measure="mse", variables=9
    )
    summary[["score", "gain_over_mean", "core_seconds", "megabytes"]] = 0.5
    summary[["behind_best_mcse", "gain_over_mean_mcse"]] = 0.01
    config = {"replicates": 5, "cohort": {"path": "cohort.csv"}}
    assert select_single_imputation_method({"summary": summary}, config).method == expected_method
